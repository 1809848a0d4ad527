#include "lower/precision.h"

#include <algorithm>
#include <unordered_map>

#include "ir/builder.h"
#include "ir/inference.h"
#include "lower/kept.h"
#include "lower/ops.h"
#include "lower/quantized.h"

namespace treadle::core::lower {
namespace {

using ValueSet = std::unordered_set<const Value*>;

// What a value's readers would have it be. Of several readers, the greatest counts.
enum class Want : uint8_t { either, narrow, wide };

// Ops whose output has the dtype of their float inputs, and values within the range of theirs.
bool moves_data(const Node& node) {
  return node.op().has(kView) ||
         node.is_any({op::Transpose, op::Slice, op::Concat, op::Expand, op::Tile, op::Pad, op::Gather, op::Resize,
                      FusedPool::kOp, op::MaxPool, op::AveragePool, op::ReduceMax, op::ReduceMin, op::GatherND,
                      op::GatherElements, op::ReverseSequence, op::ReduceMean});
}

bool is_float32_data(const Node& node, int input) {
  const Value* value = node.input(input);
  return value && value->dtype() == DType::f32 && !value->type.is_list && !node.op().is_size_input(input);
}

int input_count(const Node& node) { return static_cast<int>(node.inputs().size()); }

// Narrows one graph, leaving its ports and its regions alone. Each narrowed result is followed by a Cast back to
// float32, so the graph is valid throughout; readers that take the narrow form look through that Cast.
class Narrower {
 public:
  Narrower(Graph& graph, const PrecisionPolicy& policy, const ValueSet& exact, const NodeSet& exact_nodes)
      : graph_(graph),
        policy_(policy),
        exact_(exact),
        exact_nodes_(exact_nodes),
        narrow_(narrow_dtype(policy.precision)) {}

  void run() {
    const std::vector<Node*> nodes = graph_.nodes();
    for (const Value* result : graph_.results()) wants_[result] = Want::wide;
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      for (int i = 0; i < input_count(**node); ++i) {
        if (!is_float32_data(**node, i)) continue;
        Want& want = wants_[(*node)->input(i)];
        want = std::max(want, exact_.contains((*node)->input(i)) ? Want::wide : wanted_by(**node, i));
      }
    }
    for (Node* node : nodes) {
      if (const NarrowOp* op = narrow_op(*node)) {
        narrow_gemm(*node, *op);
      } else if (moves_data(*node)) {
        narrow_move(*node);
      } else if (node->op().has(kElementwise)) {
        narrow_elementwise(*node);
      }
    }
  }

 private:
  const NarrowOp* narrow_op(const Node& node) const {
    const NarrowOp* op = policy_.narrow_op(node.op().name);
    // A layer that gives bytes may still read a residual of floats.
    const bool can_narrow = node.output()->dtype() == DType::f32 || QuantizedGemm::is(node);
    return op && can_narrow && !exact_nodes_.contains(&node) ? op : nullptr;
  }

  static bool takes_narrow(const NarrowOp& op, int input) { return input < 32 && (op.inputs >> input & 1U) != 0; }

  Want wanted_by(const Node& node, int input) {
    if (node.op().has(kShapeOnly) || (node.is(op::Quantize) && !exact_nodes_.contains(&node))) return Want::either;
    if (const NarrowOp* op = narrow_op(node)) return takes_narrow(*op, input) ? Want::narrow : Want::wide;
    if (node.is(op::Cast) && node.output()->dtype() == narrow_) return Want::narrow;
    // A convolution's output is narrow for any other reader too. A Dense's may be a residual stream, which outgrows
    // fp16.
    if (node.is(op::LayerNorm) && input == 0 && node.input(0)->producer(FusedConv::kOp) &&
        !exact_nodes_.contains(&node))
      return Want::either;
    if (node.output()->dtype() != DType::f32 || wants_[node.output()] == Want::wide) return Want::wide;
    // The terms of a mean, such as squares, may overflow where the mean does not.
    if (node.op().has(kElementwise) || node.is(op::ReduceMean)) return Want::either;
    return moves_data(node) ? wants_[node.output()] : Want::wide;
  }

  // What `value` was widened from, or null.
  Value* narrow_source(const Value* value) const {
    const Node* cast = value->producer(op::Cast);
    return cast && cast->input(0)->dtype() == narrow_ ? cast->input(0) : nullptr;
  }

  static Value* cast(Builder& builder, Value* value, DType dtype) {
    return value->dtype() == dtype ? value : builder.op("Cast", {value}, {{"to", dtype}});
  }

  Value* narrowed(Builder& builder, Value* value) {
    if (Value* source = narrow_source(value)) return source;
    Value*& made = narrowed_[value];
    if (!made)
      made =
          value->constant() ? builder.constant(value->constant()->converted(narrow_)) : cast(builder, value, narrow_);
    return made;
  }

  // Puts a node on `inputs` in the place of `node`. Its first output is rounded to `stored`.
  void rebuild(Builder& builder, Node& node, const Values& inputs, DType stored = DType::f32) {
    const Node& made = builder.copy(node, inputs);
    for (int i = 0; i < node.output_count(); ++i) {
      Value* output = i == 0 && stored != DType::f32 ? cast(builder, made.output(), stored) : made.output(i);
      graph_.replace(node.output(i), cast(builder, output, node.output(i)->dtype()));
    }
  }

  void narrow_gemm(Node& node, const NarrowOp& op) {
    Builder builder(node);
    Values inputs = node.inputs();
    for (int i = 0; i < input_count(node); ++i) {
      if (!takes_narrow(op, i) || !is_float32_data(node, i)) continue;
      const bool as_it_is =
          !narrow_source(inputs[i]) && !narrowed_.contains(inputs[i]) && op.reads_float32 && op.reads_float32(node, i);
      if (!as_it_is) inputs[i] = narrowed(builder, inputs[i]);
    }
    if (node.attrs.find("to") && node.output()->dtype() == DType::f32)
      node.attrs.set({"to", wants_[node.output()] == Want::wide ? DType::f32 : narrow_});
    rebuild(builder, node, inputs);
  }

  void narrow_move(Node& node) {
    bool any = false, all = true;
    for (int i = 0; i < input_count(node); ++i) {
      if (!is_float32_data(node, i)) continue;
      const bool is_narrow = narrow_source(node.input(i)) != nullptr;
      any |= is_narrow;
      all &= is_narrow;
    }
    const Want want = wants_[node.output()];
    if (!any || want == Want::wide || (want == Want::either && !all)) return;
    Builder builder(node);
    Values inputs = node.inputs();
    for (int i = 0; i < input_count(node); ++i) {
      if (is_float32_data(node, i)) inputs[i] = narrowed(builder, inputs[i]);
    }
    rebuild(builder, node, inputs);
  }

  void narrow_elementwise(Node& node) {
    if (node.is(op::Cast) && is_float32_data(node, 0) && node.output()->dtype() == narrow_) {
      if (Value* source = narrow_source(node.input(0))) graph_.replace(node.output(), source);
      return;
    }
    Builder builder(node);
    // With a Cast of its own, no group has to store the float32 form for another.
    for (int i = 0; i < input_count(node); ++i) {
      Value* source = is_float32_data(node, i) ? narrow_source(node.input(i)) : nullptr;
      if (source) node.set_input(i, cast(builder, source, DType::f32));
    }
    if (wants_[node.output()] == Want::narrow && !narrow_source(node.output())) {
      rebuild(builder, node, node.inputs(), narrow_);
    }
  }

  Graph& graph_;
  const PrecisionPolicy& policy_;
  const ValueSet& exact_;
  const NodeSet& exact_nodes_;
  const DType narrow_;
  std::unordered_map<const Value*, Want> wants_;
  std::unordered_map<const Value*, Value*> narrowed_;
};

// Shapes can be read from the narrow form, so that the Cast is not kept for them.
void bypass_casts_for_shapes(Node& node) {
  for (int i = 0; i < input_count(node); ++i) {
    if (const Node* cast = node.input(i) ? node.input(i)->producer(op::Cast) : nullptr)
      node.set_input(i, cast->input(0));
  }
}

void apply(Graph& graph, const PrecisionPolicy& policy, const ValueSet& exact, NodeSet& exact_nodes) {
  for (Node* node : graph.nodes()) {
    if (std::ranges::any_of(node->outputs(), [&](const Value* output) { return exact.contains(output); })) {
      exact_nodes.insert(node);
    }
    if (!node->is(op::Loop) && !node->is(op::If)) continue;
    for (int r = 0; r < node->region_count(); ++r) apply(node->region(r), policy, exact, exact_nodes);
  }
  if (narrow_dtype(policy.precision) == DType::f32) return;
  Narrower(graph, policy, exact, exact_nodes).run();
  for (Node* node : graph.nodes()) {
    if (node->op().has(kShapeOnly)) bypass_casts_for_shapes(*node);
  }
}

}  // namespace

NodeSet apply_precision(Graph& graph, const PrecisionPolicy& policy) {
  if (policy.precision == Precision::fp32) return {};
  const Kept kept(graph, policy.keep_fp32, [&](const Node& node) { return policy.narrow_op(node.op().name); });
  NodeSet exact_nodes = kept.nodes;
  ValueSet exact = find_exact_values(graph);
  exact.insert(kept.values.begin(), kept.values.end());
  apply(graph, policy, exact, exact_nodes);
  graph.erase_dead();
  infer(graph);
  return exact_nodes;
}

}  // namespace treadle::core::lower
