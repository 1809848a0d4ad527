// Turns LSTM, GRU and RNN nodes into one large product for their inputs and a persistent op for their steps.

#include <algorithm>
#include <cmath>

#include "cuda/recurrent/cell_op.h"
#include "cuda/recurrent/cell_plan.h"
#include "cuda/registry.h"
#include "ir/inference.h"
#include "lower/rewrite.h"
#include "ops/compose.h"

namespace treadle::core::cuda::recurrent {
namespace {

void infer_persistent(Inference& inference) {
  const Node& node = inference.node();
  const CellSizes sizes = CellSizes::of(node, layer_count(node));
  const Dims x = inference.dims(kRecurrentX, 3);
  const Dim &steps = x[0], &rows = x[1], directions = sizes.cell.directions();
  const auto check = [&](int input, std::string_view name, const Dims& expected) {
    if (!inference.has(input)) return;
    const Dims found = inference.dims(input, static_cast<int>(expected.size()));
    for (size_t axis = 0; axis < found.size(); ++axis) {
      inference.require_equal(found[axis], expected[axis], "the shape of {} is {}; expected {}", name, found, expected);
    }
  };
  check(kRecurrentLengths, "the lengths", {rows});
  check(kRecurrentMask, "the mask", {steps, rows});

  int output = 0;
  inference.set(output++, Type(inference.attrs().dtype("to"), {steps, rows, directions, sizes.state}));
  for (int layer = 0; layer < sizes.layers; ++layer) {
    const Dims h{directions, rows, sizes.state}, c{directions, rows, sizes.hidden};
    check(layer_input(layer, kRecurrentH0), "the initial state", h);
    check(layer_input(layer, kRecurrentC0), "the initial cell state", c);
    inference.set(output++, Type(DType::f32, h));
    if (state_count(sizes.cell) == 2) inference.set(output++, Type(DType::f32, c));
  }
}

Attrs persistent_attrs(const Cell& cell) { return cell.attrs().set({"to", DType::f32}); }

bool has_constant_weights(const Node& node) {
  return node.input(kRecurrentX)->dtype() == DType::f32 && std::ranges::all_of(kWeightInputs, [&](int input) {
           const Value* weights = node.input(input);
           return weights == nullptr || (weights->constant() != nullptr && weights->constant()->count() > 0);
         });
}

bool moves_nothing(const Node& node) {
  const auto permutation = lower::permutation_of(node.output());
  return node.op().has(kView) || (permutation && lower::keeps_order(node.input(0)->dims(), *permutation));
}

// The recurrent node that reads this one's y as its x, through views alone, if nothing else reads any of them.
Node* reader_of(const Node& node) {
  const Value* value = node.output();
  while (value->only_user() != nullptr && moves_nothing(*value->only_user())) value = value->only_user()->output();
  Node* reader = value->only_user();
  if (reader == nullptr || !is_recurrent(*reader) || reader->input(kRecurrentX) != value) return nullptr;
  if (!has_constant_weights(*reader) || !value->type.has_rank()) return nullptr;
  const Dims &y = node.output()->dims(), &x = value->dims();
  return x[0] == y[0] && x[1] == y[1] && x[2] == y[3] ? reader : nullptr;
}

// Whether anything up to `upper` reads the final state of `lower`, which a stack has only when both have ended.
bool state_is_read_early(const Node& lower, const Node& upper) {
  for (const Node* node : lower.graph().nodes()) {
    for (const Value* input : node->inputs()) {
      if (input != nullptr && input->producer() == &lower && input->index() > 0) return true;
    }
    if (node == &upper) break;
  }
  return false;
}

bool can_stack(const std::vector<Node*>& stack, const Node& upper) {
  const Node& first = *stack.front();
  const CellSizes below = CellSizes::of(first, 1), above = CellSizes::of(upper, 1);
  return stack.size() < kMaxLayers && below.cell == above.cell && below.cell.directions() == 1 &&
         below.hidden == above.hidden && below.state == above.state && below.projects == above.projects &&
         first.input(kRecurrentLengths) == upper.input(kRecurrentLengths) &&
         first.input(kRecurrentMask) == upper.input(kRecurrentMask) &&
         std::ranges::none_of(stack, [&](const Node* lower) { return state_is_read_early(*lower, upper); });
}

// The geometric mean, over likely batch sizes, of how many times longer a step takes with the top one of this many
// layers inside the stack than after it.
double stacking_ratio(const Node& node, int layers, const Target& target) {
  const Gpu& gpu = target.gpu();
  const auto candidates = [&](int count) {
    return cell_candidates(CellSizes::of(node, count), target.precision(), gpu);
  };
  const std::vector<Candidate> all = candidates(layers), below = candidates(layers - 1), top = candidates(1);
  if (all.empty()) return INFINITY;
  // A layer apart also needs a matmul for its inputs, at about this many multiplications a cycle.
  const double rate = gpu.multiprocessors * (target.precision() == Precision::fp32 ? 64.0 : 1024.0);
  const double feeding = static_cast<double>(node.input(kRecurrentR)->constant()->count()) / rate;
  const auto ratio = [&](int64_t rows) {
    const auto cost = [&](const std::vector<Candidate>& among) { return cheapest(among, rows, gpu).cost(rows, gpu); };
    return cost(all) / (cost(below) + cost(top) + feeding * static_cast<double>(rows));
  };
  const Dim& rows = node.output()->dims()[1];
  return rows.is_constant() ? ratio(std::max<int64_t>(rows.value(), 1)) : std::cbrt(ratio(1) * ratio(8) * ratio(64));
}

// The layers from `first` up that are faster together; none if the kernel cannot run it at all.
std::vector<Node*> stack_from(Node& first, const Target& target) {
  if (cell_candidates(CellSizes::of(first, 1), target.precision(), target.gpu()).empty()) return {};
  std::vector<Node*> stack{&first};
  for (Node* upper = reader_of(first); upper != nullptr && can_stack(stack, *upper); upper = reader_of(*upper)) {
    if (stacking_ratio(first, static_cast<int>(stack.size()) + 1, target) >= 1) break;
    stack.push_back(upper);
  }
  return stack;
}

// [D, G * H, K] as [K, D * H * G], so that the gates of a unit lie side by side. A bias has no K.
Value* gates_last(Builder& builder, const Tensor& weights, int64_t gates) {
  const int64_t columns = weights.shape.count(0, 2), depth = weights.count() / columns;
  const int64_t per_direction = weights.shape[1], hidden = per_direction / gates;
  const Tensor result(DType::f32, weights.rank() == 3 ? Shape{depth, columns} : Shape{columns});
  for (int64_t from = 0; from < columns; ++from) {
    const int64_t row = from % per_direction, to = from - row + row % hidden * gates + row / hidden;
    for (int64_t k = 0; k < depth; ++k) result.as<float>()[k * columns + to] = weights.as<float>()[from * depth + k];
  }
  return builder.constant(result);
}

Value* project_input(Node& node) {
  Builder builder(node);
  const int gates = Cell::of(node).gates();
  Value* weights = gates_last(builder, *node.input(kRecurrentW)->constant(), gates);
  Value* x = node.input(kRecurrentX);
  if (!x->type.has_rank()) {
    x = reshape(builder, x,
                int_vector(builder, {axis_size(builder, x, 0), axis_size(builder, x, 1), axis_size(builder, x, 2)}));
  }
  Value* product = builder.op("MatMul", {x, weights});
  const Value* bias = node.input(kRecurrentBias);
  return bias == nullptr ? product : builder.op("Add", {product, gates_last(builder, *bias->constant(), gates)});
}

void replace_stack(const std::vector<Node*>& stack) {
  Values inputs;
  for (const Node* layer : stack) {
    inputs.push_back(nullptr);
    for (int input = kRecurrentW; input < kRecurrentInputCount; ++input) inputs.push_back(layer->input(input));
  }
  inputs[kRecurrentX] = project_input(*stack.front());
  inputs[kRecurrentW] = inputs[kRecurrentBias] = nullptr;

  Node& top = *stack.back();
  const Cell cell = Cell::of(top);
  Node& persistent = Builder(top).node(persistent_op(cell.kind), inputs, persistent_attrs(cell));
  top.graph().replace(top.output(), persistent.output());
  int output = 1;
  for (Node* layer : stack) {
    persistent.add_sources(*layer);
    for (int state = 1; state <= state_count(cell); ++state) {
      top.graph().replace(layer->output(state), persistent.output(output++));
    }
  }
}

void lower_cells(Graph& graph, Target& target) {
  std::vector<Node*> done;
  lower::rewrite_nodes(graph, [&](Node& node) {
    if (!is_recurrent(node) || !has_constant_weights(node) || std::ranges::count(done, &node) > 0) return;
    const std::vector<Node*> stack = stack_from(node, target);
    if (!stack.empty()) replace_stack(stack);
    done.insert(done.end(), stack.begin(), stack.end());
  });
}

const LoweringRegistration kLowering(LoweringPhase::cells, lower_cells);

}  // namespace

const OpDef& persistent_op(Cell::Kind kind) {
  const auto define = [](std::string_view name, Cell::Kind of) {
    return OpDef{.name = name,
                 .min_inputs = 1,
                 .max_inputs = kMaxLayers * kRecurrentInputCount,
                 .attrs = persistent_attrs({.kind = of}),
                 .infer = infer_persistent,
                 .code = static_cast<int>(of)};
  };
  static const OpDef kOps[] = {define(kPersistentOps[0], Cell::Kind::LSTM), define(kPersistentOps[1], Cell::Kind::GRU),
                               define(kPersistentOps[2], Cell::Kind::RNN)};
  return kOps[static_cast<int>(kind)];
}

}  // namespace treadle::core::cuda::recurrent
