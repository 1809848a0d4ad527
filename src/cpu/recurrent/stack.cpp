#include "cpu/recurrent/stack.h"

#include <unordered_set>

#include "cpu/arithmetic.h"
#include "ir/inference.h"
#include "lower/rewrite.h"
#include "ops/recurrent.h"

namespace treadle::core::cpu {
namespace {

void infer_stack(Inference& stack) {
  const OpDef& cell = *find_op(Cell::of(stack.node()).op_name());
  Type x = stack.in(kRecurrentX);
  for (int first = 0; first < stack.input_count(); first += kRecurrentInputCount) {
    std::vector<const Type*> inputs{&x};
    for (int i = first + 1; i < first + kRecurrentInputCount; ++i)
      inputs.push_back(stack.has(i) ? &stack.in(i) : nullptr);
    Inference layer(stack.node(), inputs);
    cell.infer(layer);
    stack.checks().insert(stack.checks().end(), layer.checks().begin(), layer.checks().end());
    stack.outputs().insert(stack.outputs().end(), layer.outputs().begin(), layer.outputs().end());
    const Type& y = layer.outputs()[0];
    x = Type(y.dtype, {y.dim(0), y.dim(1), y.dim(3)});
  }
}

const OpDef& stack_op(Cell::Kind kind) {
  const auto define = [](Cell::Kind of) {
    return OpDef{.name = kRecurrentStack,
                 .max_inputs = kMaxStackLayers * kRecurrentInputCount,
                 .attrs = Cell{.kind = of}.attrs(),
                 .infer = infer_stack,
                 .code = static_cast<int>(of)};
  };
  static const OpDef ops[] = {define(Cell::Kind::LSTM), define(Cell::Kind::GRU), define(Cell::Kind::RNN)};
  return ops[static_cast<int>(kind)];
}

bool depends_on(Values pending, const Node& source) {
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = pending.back() ? pending.back()->producer() : nullptr;
    pending.pop_back();
    if (node == &source) return true;
    if (node && seen.insert(node).second) pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
  }
  return false;
}

// The layer or stack that `layer` can go on top of.
Node* find_base(const Node& layer) {
  const Value *x = layer.input(kRecurrentX), *y = x;
  while (y->producer() != nullptr && y->producer()->op().has(kView)) y = y->producer()->input(0);
  Node* base = y->producer();
  if (base == nullptr || base->is_dynamic || !(is_recurrent(*base) || base->is(kRecurrentStack))) return nullptr;
  const int64_t layers = divide_up(std::ssize(base->inputs()), kRecurrentInputCount);
  const bool is_top_y = y->index() == base->output_count() - layer.output_count();
  if (!is_top_y || layers == kMaxStackLayers || Cell::of(*base) != Cell::of(layer)) return nullptr;
  if (x->dims() != Dims{y->type.dim(0), y->type.dim(1), y->type.dim(3)}) return nullptr;
  return depends_on({layer.inputs().begin() + 1, layer.inputs().end()}, *base) ? nullptr : base;
}

void stack_layer(Node& layer) {
  if (!is_recurrent(layer) || layer.is_dynamic || layer.output()->dtype() != DType::f32) return;
  const Cell cell = Cell::of(layer);
  Node* base = cell.directions() == 1 ? find_base(layer) : nullptr;
  if (base == nullptr) return;
  Values inputs = base->inputs();
  inputs.resize(round_up(std::ssize(inputs), kRecurrentInputCount) + 1);
  inputs.insert(inputs.end(), layer.inputs().begin() + 1, layer.inputs().end());
  Builder builder(layer);
  builder.sources = base->sources;
  Node& stack = builder.node(stack_op(cell.kind), inputs, layer.attrs);
  stack.add_sources(layer);
  Graph& graph = layer.graph();
  int next = 0;
  for (Node* part : {base, &layer}) {
    for (Value* output : part->outputs()) graph.replace(output, stack.output(next++));
    graph.erase(*part);
  }
  graph.sort();
}

}  // namespace

void stack_layers(Graph& graph) { lower::rewrite_nodes(graph, stack_layer); }

}  // namespace treadle::core::cpu
