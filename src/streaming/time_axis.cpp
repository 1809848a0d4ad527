#include "streaming/time_axis.h"

#include <algorithm>
#include <unordered_map>

#include "ops/compose.h"
#include "ops/control_flow.h"
#include "ops/recurrent.h"
#include "ops/window.h"
#include "passes/values.h"

namespace treadle::core::streaming {
namespace {

using passes::constant_ints;

// How a value depends on time.
struct Role {
  enum Kind : uint8_t {
    kStatic,
    kSeries,    // has steps, each of which is the same in any chunking
    kSoFar,     // what the whole run would give if it ended with this chunk
    kLength,    // computed from the chunk's length
    kPosition,  // steps counted from the chunk's start, which serve only to apply the chunk's lengths
  };
  Kind kind = kStatic;
  int axis = 0;
  Dim lead = 1;  // the factor before time, in an axis that merges it with others

  bool has_steps() const { return kind == kSeries || kind == kPosition; }
};

bool is_any(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op().name) > 0;
}

bool is_true(const Value* condition) { return !condition || passes::scalar_of(condition).value_or(0) != 0; }

class Analysis {
 public:
  Analysis(const Graph& graph, Dim time) : time_(std::move(time)) {
    for (const Value* input : graph.params()) {
      if (!has_time(input)) continue;
      require(time_axis(input).has_value(), "the input '{}' has time along two axes", input->name);
      roles_[input] = {Role::kSeries, *time_axis(input)};
    }
    for (Node* node : graph.nodes()) {
      try {
        visit(*node);
      } catch (const Error& error) {
        fail("{} {}", node->label(), error.what());
      }
    }
    for (const Value* result : graph.results())
      require(role(result).kind <= Role::kSoFar, "the output '{}' depends on the length of the whole", result->name);
  }

  std::vector<Carrier> carriers;

 private:
  Role role(const Value* value) const {
    const auto found = roles_.find(value);
    return found == roles_.end() ? Role() : found->second;
  }

  bool mentions_time(const Dim& dim) const {
    return !dim.is_constant() && std::ranges::count(dim.symbols(), time_) > 0;
  }
  bool mentions_time(const std::optional<Dims>& dims) const {
    return dims && std::ranges::any_of(*dims, [&](const Dim& dim) { return mentions_time(dim); });
  }
  bool has_time(const Value* value) const { return mentions_time(value->type.shape); }

  std::optional<int> time_axis(const Value* value) const {
    std::optional<int> found;
    for (int axis = 0; value->type.has_rank() && !value->type.is_list && axis < value->rank(); ++axis) {
      if (!mentions_time(value->dims()[axis])) continue;
      if (found) return std::nullopt;
      found = axis;
    }
    return found;
  }

  void set_all(const Node& node, const Role& shared) {
    for (const Value* output : node.outputs()) roles_[output] = shared;
  }

  void visit(Node& node) {
    if (node.op().has(kShapeOnly)) {
      const bool reads_time = node.output()->type.contents ? mentions_time(node.output()->type.contents)
                                                           : role(node.input(0)).kind != Role::kStatic;
      return set_all(node, {reads_time ? Role::kLength : Role::kStatic});
    }
    if (is_recurrent(node)) return visit_recurrent(node);
    if (node.is(op::Loop) && steps_through_time(node)) return visit_loop(node);
    if (node.is(op::Range) && has_time(node.output())) return set_all(node, {Role::kPosition});
    if (takes_last_step(node)) return set_all(node, {Role::kSoFar});

    Values stepped;
    bool so_far = false, length = false, position = false;
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      const Role input = role(node.input(i));
      // A size that mentions time shows in the output's shape, where it is checked.
      if (node.op().is_size_input(i) && input.kind == Role::kLength && (node.op().has(kView) || node.is(op::Expand)))
        continue;
      if (input.has_steps()) stepped.push_back(node.input(i));
      so_far |= input.kind == Role::kSoFar;
      length |= input.kind == Role::kLength;
      position |= input.kind == Role::kPosition;
    }
    if (stepped.empty()) return visit_stepless(node, so_far, length);
    require(!so_far, "looks ahead: it combines each step with a result of the whole sequence");
    const bool applies_lengths = is_any(node, {"Less", "LessOrEqual"}) && !node.input(0)->constant() &&
                                 !node.input(1)->constant() && position && stepped.size() == 1;
    require(!length || applies_lengths, "uses the length of the whole sequence");
    require(!position || applies_lengths || node.op().has(kView) || is_any(node, {"Cast", "Transpose", "Expand"}),
            "uses each step's position, which is not carried");
    visit_stepped(node, stepped, position && !applies_lengths ? Role::kPosition : Role::kSeries);
  }

  void visit_stepless(const Node& node, bool so_far, bool length) {
    require(!so_far || !length, "uses the length of the whole sequence");
    for (const Value* output : node.outputs()) {
      roles_[output] = {so_far ? Role::kSoFar : length ? Role::kLength : Role::kStatic};
      if (length || !has_time(output)) continue;
      require(!so_far, "looks ahead: it gives every step a result of the whole sequence");
      require(node.is(op::Expand) && time_axis(output), "uses the length of the whole sequence");
      roles_[output] = {Role::kSeries, *time_axis(output)};
    }
  }

  void visit_stepped(Node& node, const Values& stepped, Role::Kind kind) {
    const Value* first = stepped[0];
    const Role from = role(first);
    if (node.op().has(kView)) return visit_view(node, kind);
    for (const Value* input : stepped) {
      require(role(input).lead == from.lead, "mixes steps in different orders");
      require_step_by_step(node, input, role(input).axis);
    }
    for (const Value* output : node.outputs()) {
      const std::optional<int> axis = time_axis(output);
      require(axis && output->dims()[*axis] == first->dims()[from.axis],
              "changes the number of steps, or meets an input whose length is another dynamic dimension; if two sizes "
              "are the "
              "same, give them one name in the shapes");
      roles_[output] = {kind, *axis, from.lead};
    }
  }

  // Time must keep its place among the elements.
  void visit_view(const Node& node, Role::Kind kind) {
    const Value *x = node.input(0), *y = node.output();
    const Role from = role(x);
    const std::optional<int> axis = time_axis(y);
    require(axis.has_value(), "reshapes the steps into something else");
    const Dim before = product(std::span(x->dims()).first(from.axis)) * from.lead;
    const Dim outer = product(std::span(y->dims()).first(*axis));
    const Dim lead = outer == 0 ? Dim(1) : floor_div(before, outer), span = lead * time_;
    require(lead * outer == before && floor_div(y->dims()[*axis], span) * span == y->dims()[*axis],
            "reshapes the steps into something else");
    roles_[y] = {kind, *axis, lead};
  }

  // Throws unless each step of the output needs only that step of `x`, or the node can carry the rest.
  void require_step_by_step(Node& node, const Value* x, int axis) {
    if (node.op().has(kElementwise) || is_any(node, {"Transpose", "Expand", "Tile", "Resize", "BitCast"})) return;
    if (is_any(node, {"Conv", "MaxPool", "AveragePool", "ConvTranspose", "LRN"}) && x == node.input(0))
      return require_causal_window(node, axis);
    const auto listed = [&](const Value* axes) {
      const std::optional<Ints> list = axes ? constant_ints(axes) : std::nullopt;
      return !list || std::ranges::any_of(*list, [&](int64_t each) { return normalize_axis(each, x->rank()) == axis; });
    };
    const auto own_axis = [&] { return normalize_axis(node.attrs.integer("axis"), node.input(0)->rank()); };
    if (node.op().name.starts_with("Reduce")) return require(!listed(node.input(1)), "reduces over time");
    bool is_apart = false;
    if (node.is(op::MatMul)) {
      is_apart =
          (x != node.input(0) || axis != x->rank() - 1) && (x != node.input(1) || axis != std::max(x->rank() - 2, 0));
    } else if (is_any(node, {"Softmax", "LogSoftmax", "ArgMax", "ArgMin", "TopK", "Concat"})) {
      is_apart = axis != own_axis();
    } else if (node.is(op::Gather)) {
      is_apart = x == node.input(1) || axis != own_axis();
    } else if (node.is(op::LayerNorm)) {
      is_apart = x == node.input(0) && axis < own_axis();
    } else if (is_any(node, {"CumSum", "CumProd"})) {
      is_apart = !listed(node.input(1));
    } else if (node.is(op::Slice)) {
      // The output's length is checked, so what remains is to rule out a reversal.
      const std::optional<Ints> steps = node.input(4) ? constant_ints(node.input(4)) : Ints();
      is_apart = !listed(node.input(3)) || (steps && std::ranges::all_of(*steps, [](int64_t s) { return s > 0; }));
    } else if (node.is(op::Pad)) {
      const std::optional<Ints> pads = constant_ints(node.input(1));
      is_apart = pads && (*pads)[axis] == 0 && (*pads)[axis + x->rank()] == 0;
    }
    require(is_apart, "works across time in a way that is not carried");
  }

  void require_causal_window(Node& node, int axis) {
    if (axis == 0) return;
    const bool is_conv = node.is(op::Conv);
    require(axis >= 2 && (is_conv || node.attrs.find("size")), "works across time in a way that is not carried");
    const std::optional<Ints> sizes =
        is_conv ? to_ints({node.input(1)->dims().begin() + 2, node.input(1)->dims().end()}) : node.attrs.ints("size");
    require(sizes.has_value(), "has a window whose size is not fixed");
    const WindowAxis window = window_of(node.attrs, *sizes)[axis - 2];
    require(window.stride == 1, "strides over time, so its steps depend on where a chunk ends");
    if (window.extent() == 1) return;
    require(is_conv, "pools over time, which is not carried");
    require(window.padding == WindowAxis::Padding::given && window.pad_begin == window.extent() - 1 &&
                window.pad_end == 0 && node.input(0)->dims()[axis] == time_,
            "convolves over time and looks ahead; only a causal convolution, padded at the start alone, is carried");
    carriers.push_back({&node, axis});
  }

  bool takes_last_step(const Node& node) const {
    if (!node.is(op::Gather) && !node.is(op::Slice)) return false;
    const Value* x = node.input(0);
    const Role from = role(x);
    if (from.kind != Role::kSeries || x->dims()[from.axis] != time_) return false;
    const std::optional<Dim> first = passes::contents_of(node.input(1));
    if (!first || (*first != -1 && *first != time_ - 1)) return false;
    if (node.is(op::Gather)) return normalize_axis(node.attrs.integer("axis"), x->rank()) == from.axis;
    const std::optional<Dim> end = passes::contents_of(node.input(2));
    const std::optional<Ints> axes = node.input(3) ? constant_ints(node.input(3)) : Ints{0};
    return axes && normalize_axis(axes->at(0), x->rank()) == from.axis && end &&
           (!node.input(4) || constant_ints(node.input(4)) == Ints{1}) &&
           (*end == time_ || end->lower_bound() >= kMaxDimension);
  }

  void require_static(const Value* value) const {
    require(role(value).kind == Role::kStatic, "starts from, or is steered by, a result of the whole sequence");
  }

  void visit_recurrent(Node& node) {
    const Value* x = node.input(kRecurrentX);
    const Role from = role(x);
    if (from.kind == Role::kSeries && from.axis == 1) {  // every step of time is a row of its own
      for (const Value* output : node.outputs()) roles_[output] = {Role::kSeries, 1, from.lead};
      return;
    }
    if (x->dims()[0].is_constant() && !from.has_steps()) return visit_stepless(node, from.kind == Role::kSoFar, false);
    require(from.kind == Role::kSeries && from.axis == 0 && x->dims()[0] == time_,
            "steps through something other than the stream's time");
    const Cell cell = Cell::of(node);
    require(cell.direction == Cell::Direction::forward, "looks ahead: it also runs backwards through time");
    for (int i = kRecurrentW; i < std::ssize(node.inputs()); ++i) {
      const Role::Kind kind = role(node.input(i)).kind;
      const bool is_of_the_chunk =
          i == kRecurrentLengths ? kind == Role::kLength : i == kRecurrentMask && kind == Role::kSeries;
      if (!is_of_the_chunk) require_static(node.input(i));
    }
    const Value* initial = node.input(kRecurrentH0);
    const bool skips = node.input(kRecurrentLengths) || node.input(kRecurrentMask);
    require(!skips || cell.skipped != Cell::Skipped::repeat || !initial || passes::splat_of(initial) == 0.0,
            "repeats its last output at masked steps and also has an initial state, so that output is not carried");
    set_all(node, {Role::kSoFar});
    roles_[node.output()] = {Role::kSeries};
    carriers.push_back({&node});
  }

  bool steps_through_time(const Node& loop) const {
    return std::ranges::any_of(LoopPorts::of(loop).sliced, [&](const LoopPorts::Sliced& port) {
      return role(port.value).has_steps() && role(port.value).axis == 0;
    });
  }

  void visit_loop(Node& node) {
    const LoopPorts ports = LoopPorts::of(node);
    const Graph& body = node.region();
    const auto is_all_steps = [&](const Value* count) { return !count || passes::contents_of(count) == time_; };
    require(is_all_steps(ports.count) && is_true(ports.condition) && is_true(body.results()[0]),
            "may stop before the end of the sequence");
    require(!body.param(0)->is_used(), "uses each step's position, which is not carried");
    for (const LoopPorts::Sliced& port : ports.sliced) {
      require(!port.reversed, "looks ahead: it runs backwards through time");
      require(role(port.value).kind == Role::kSeries && port.value->dims()[0] == time_,
              "steps through something other than the stream's time");
    }
    for (const Value* value : ports.invariant) require_static(value);
    for (size_t i = 0; i < ports.carried.size(); ++i) {
      require_static(ports.carried[i]);
      require(!node.output(i)->type.is_list && node.output(i)->type.has_rank(),
              "carries a list, which is not streamed");
      roles_[node.output(i)] = {Role::kSoFar};
    }
    for (size_t i = 0; i < ports.stacked.size(); ++i) {
      require(!ports.stacked[i].reversed && is_all_steps(ports.stacked[i].length), "gives its steps out of order");
      roles_[node.output(ports.stacked_output(i))] = {Role::kSeries};
    }
    carriers.push_back({&node});
  }

  Dim time_;
  std::unordered_map<const Value*, Role> roles_;
};

std::optional<Dim> input_symbol(const Graph& graph, const Dim& size) {
  for (const Dim& symbol : size.symbols())
    for (const Value* input : graph.params())
      if (input->type.has_rank() && std::ranges::count(input->dims(), symbol) > 0) return symbol;
  return std::nullopt;
}

}  // namespace

std::optional<Dim> find_time(const Graph& graph) {
  std::optional<Dim> convolved;
  for (const Node* node : graph.nodes()) {
    const Value* x = is_recurrent(*node) || node->is(op::Conv) ? node->input(0) : nullptr;
    if (node->is(op::Loop) && !LoopPorts::of(*node).sliced.empty()) x = LoopPorts::of(*node).sliced[0].value;
    if (!x || !x->type.has_rank()) continue;
    if (!node->is(op::Conv)) {
      if (const std::optional<Dim> symbol = input_symbol(graph, x->dims()[0])) return symbol;
    } else if (!convolved) {
      Dims free(x->dims().begin() + 2, x->dims().end());
      std::erase_if(free, [](const Dim& dim) { return dim.is_constant(); });
      if (free.size() == 1) convolved = input_symbol(graph, free[0]);
    }
  }
  return convolved;
}

std::vector<Carrier> find_carriers(const Graph& graph, const Dim& time) { return Analysis(graph, time).carriers; }

}  // namespace treadle::core::streaming
