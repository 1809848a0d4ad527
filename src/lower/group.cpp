// Gathers elementwise nodes into Elementwise groups.
#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "lower/lower.h"
#include "lower/ops.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {
namespace {

using Step = Elementwise::Step;
using Accepts = std::function<bool(const Node&)>;
using NodeSet = std::unordered_set<const Node*>;

// These bound the registers and the arguments that a kernel needs.
constexpr size_t kMaxMembers = 32, kMaxOutputs = 4;

// Members are listed last first. The group runs where its last member did.
struct Group {
  std::vector<Node*> members;
  Values outputs;
};

bool is_small(const Value* value) {
  const auto shape = value->type.is_list ? std::nullopt : value->type.fixed_shape();
  return shape && shape->count() <= kSmallTensor;
}

// The nodes that compute a few numbers from sizes, counters and constants alone.
NodeSet find_bookkeeping(const Graph& graph) {
  NodeSet found;
  const auto is_bookkeeping = [&](const Value* value) {
    return !value ||
           (is_small(value) && (!is_float(value->dtype()) || value->constant() || found.contains(value->producer())));
  };
  for (const Node* node : graph.nodes()) {
    if (std::ranges::all_of(node->inputs(), is_bookkeeping) && std::ranges::all_of(node->outputs(), is_small)) {
      found.insert(node);
    }
  }
  return found;
}

bool is_elementwise(const Node& node) {
  return (as_unary(node) || as_binary(node) || node.is(op::Where) || node.is(op::Cast)) &&
         node.output()->type.has_rank();
}

// Whether computing `value` for each element of `larger` is sure to repeat work.
bool is_repeated(const Value* value, const Value* larger) {
  const int missing = larger->rank() - value->rank();
  for (int axis = 0; axis < larger->rank(); ++axis) {
    if (larger->dims()[axis] != 1 && (axis < missing || value->dims()[axis - missing] == 1)) return true;
  }
  return false;
}

// Walks backwards, so that a node's users are placed before it is. It joins the first of them to run.
std::vector<Group> find_groups(const Graph& graph, const Accepts& accepts) {
  const std::vector<Node*> nodes = graph.nodes();
  const NodeSet bookkeeping = find_bookkeeping(graph);
  std::vector<Group> groups;
  std::unordered_map<const Node*, size_t> runs_at;
  std::unordered_map<size_t, size_t> group_at;
  for (size_t position = nodes.size(); position-- > 0;) {
    Node* node = nodes[position];
    runs_at[node] = position;
    if (!is_elementwise(*node) || bookkeeping.contains(node) || !accepts(*node)) continue;
    Value* value = node->output();
    size_t first = nodes.size(), last = value->is_result() ? nodes.size() : 0;
    for (const Node* user : value->users()) {
      first = std::min(first, runs_at.at(user));
      last = std::max(last, runs_at.at(user));
    }
    const bool escapes = last != first;
    Group* group = group_at.contains(first) ? &groups[group_at[first]] : nullptr;
    if (group && group->members.size() < kMaxMembers &&
        (escapes ? group->outputs.size() < kMaxOutputs && same_shape(value, group->outputs[0])
                 : node->is(op::Cast) || !is_repeated(value, group->outputs[0]))) {
      group->members.push_back(node);
      if (escapes) group->outputs.push_back(value);
      runs_at[node] = first;
    } else {
      group_at[position] = groups.size();
      groups.push_back({{node}, {value}});
    }
  }
  return groups;
}

// The range of the last axis that a Slice takes, if that is all it does.
std::optional<std::pair<int64_t, int64_t>> last_axis_range(const Node& slice) {
  const Value *x = slice.input(0), *y = slice.output();
  const auto starts = constant_ints(slice.input(1)), steps = constant_ints(slice.input(4));
  if (!x->type.has_rank() || x->rank() == 0 || !starts || starts->size() != 1) return std::nullopt;
  const auto axes = slice.input(3) ? constant_ints(slice.input(3)) : Ints{0};
  if (!axes || normalize_axis(axes->front(), x->rank()) != x->rank() - 1) return std::nullopt;
  const Dim &size = x->dims().back(), &length = y->dims().back();
  if ((slice.input(4) && steps != Ints{1}) || !size.is_constant() || !length.is_constant() || length == 0)
    return std::nullopt;
  const int64_t start = starts->front();
  return std::pair{start < 0 ? std::max<int64_t>(0, start + size.value()) : start, length.value()};
}

class ProgramWriter {
 public:
  explicit ProgramWriter(const NodeSet& grouped) : grouped_(grouped) {}

  void add(const Node& node) {
    Step step{.kind = node.is(op::Where) ? Step::Kind::where : Step::Kind::cast, .dtype = node.output()->dtype()};
    if (const auto unary = as_unary(node)) {
      step.kind = Step::Kind::unary;
      step.unary = *unary;
    } else if (const auto binary = as_binary(node)) {
      step.kind = Step::Kind::binary;
      step.binary = *binary;
    }
    int loaded_rank = -1;
    for (const Value* input : node.inputs())
      loaded_rank = std::max(loaded_rank, input->constant() ? -1 : input->rank());
    for (size_t i = 0; i < node.inputs().size(); ++i) step.operands[i] = operand(node.input(i), loaded_rank);
    steps_[node.output()] = append(step);
  }

  Node& finish(Builder& builder, const Values& outputs) {
    for (const Value* output : outputs) program_.outputs.push_back(steps_.at(output));
    return program_.add(builder, inputs_);
  }

 private:
  int append(const Step& step) {
    program_.steps.push_back(step);
    return static_cast<int>(program_.steps.size()) - 1;
  }

  // A constant is written into the program if a double holds it and it adds nothing to the result's rank.
  int operand(Value* value, int loaded_rank) {
    const Tensor* constant = value->constant();
    if (constant && constant->count() == 1 && constant->rank() <= loaded_rank &&
        (is_float(constant->dtype) || std::abs(constant->get(0)) < 0x1p53)) {
      return append({.kind = Step::Kind::constant, .dtype = value->dtype(), .value = constant->get(0)});
    }
    if (!steps_.contains(value)) steps_[value] = append(load(value));
    return steps_[value];
  }

  Step load(Value* value) {
    Step step{.kind = Step::Kind::load, .dtype = value->dtype()};
    const Node* slice = value->producer(op::Slice);
    if (const auto range = slice && is_only_loaded(value) ? last_axis_range(*slice) : std::nullopt) {
      std::tie(step.begin, step.length) = *range;
      value = slice->input(0);
    }
    step.input = static_cast<int>(std::ranges::find(inputs_, value) - inputs_.begin());
    if (step.input == std::ssize(inputs_)) inputs_.push_back(value);
    return step;
  }

  bool is_only_loaded(const Value* value) const {
    return !value->is_result() &&
           std::ranges::all_of(value->users(), [&](const Node* user) { return grouped_.contains(user); });
  }

  const NodeSet& grouped_;
  Elementwise program_;
  Values inputs_;
  std::map<const Value*, int> steps_;
};

void group_graph(Graph& graph, const Accepts& accepts) {
  const std::vector<Group> groups = find_groups(graph, accepts);
  NodeSet grouped;
  for (const Group& group : groups) grouped.insert(group.members.begin(), group.members.end());
  for (const Group& group : groups) {
    ProgramWriter writer(grouped);
    for (size_t i = group.members.size(); i-- > 0;) writer.add(*group.members[i]);
    Builder builder(*group.members.front());
    Node& fused = writer.finish(builder, group.outputs);
    for (const Node* member : group.members) fused.add_sources(*member);
    for (size_t i = 0; i < group.outputs.size(); ++i) graph.replace(group.outputs[i], fused.output(i));
    for (Node* member : group.members) graph.erase(*member);
  }
}

}  // namespace

void group_elementwise(Graph& graph, const Accepts& accepts) {
  rewrite_graphs(graph, [&](Graph& part) { group_graph(part, accepts); });
}

}  // namespace treadle::core::lower
