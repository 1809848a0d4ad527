// Moves Transposes down the graph until they meet and cancel.
#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "lower/quantized.h"
#include "lower/rewrite.h"
#include "lower/sink_rules.h"
#include "ops/compose.h"

namespace treadle::core::lower {
namespace {

Values laid_out_inputs(const Node& node) { return joins_inputs(node) ? node.inputs() : Values{node.input(0)}; }

class Sinker {
 public:
  explicit Sinker(Graph& graph) {
    const std::vector<Node*> nodes = graph.nodes();
    for (size_t i = nodes.size(); i-- > 0;) {
      const Node& node = *nodes[i];
      if (!node.is(op::Transpose) && !(find_sink_rule(node) && reaches_transpose_.contains(&node))) continue;
      for (const Value* input : laid_out_inputs(node)) reaches_transpose_.insert(input->producer());
    }
  }

  void visit(Node& node) {
    if (node.is_any({FusedConv::kOp, QuantizedGemm::kConv, FusedPool::kOp})) channels_last_.insert(node.output());
    if (node.is(op::Squeeze) && channels_last_.contains(node.input(0))) channels_last_.insert(node.output());
    if (node.is(op::Transpose)) {
      merge(node);
    } else if (node.is(op::Shape)) {
      permute_shape(node);
    } else if (node.is(op::Sizes)) {
      permute_sizes(node);
    } else if (const SinkRule rule = find_sink_rule(node)) {
      sink(node, rule);
    }
  }

 private:
  // Joins any Transpose that gives `value`, and shares an equal one that has been made already.
  Value* transposed(Builder& b, Value* value, Ints perm) {
    if (const auto first = permutation_of(value)) {
      for (int64_t& axis : perm) axis = (*first)[axis];
      value = value->producer()->input(0);
    }
    if (std::ranges::is_sorted(perm)) return value;
    if (Value* known = find_transpose(value, perm)) return known;
    Value* made = transpose(b, value, perm);
    made_.insert(made->producer());
    return made;
  }

  Value* find_transpose(const Value* value, const Ints& perm) const {
    for (const Node* user : value->users()) {
      if (made_.contains(user) && permutation_of(user->output()) == perm) return user->output();
    }
    return nullptr;
  }

  void merge(Node& node) {
    Builder b(node);
    if (const auto perm = permutation_of(node.output())) replace_node(node, transposed(b, node.input(0), *perm));
  }

  static void permute_shape(Node& node) {
    const auto perm = permutation_of(node.input(0));
    if (!perm) return;
    Builder b(node);
    replace_node(node, gather(b, shape_of(b, node.input(0)->producer()->input(0)), b.ints(*perm), 0));
  }

  static void permute_sizes(Node& node) {
    Ints axes = node.attrs.ints("axes");
    for (size_t i = 0; i < axes.size(); ++i) {
      const auto perm = permutation_of(node.input(i));
      if (!perm) continue;
      axes[i] = (*perm)[normalize_axis(axes[i], node.input(i)->rank())];
      node.set_input(i, node.input(i)->producer()->input(0));
    }
    node.attrs.set({"axes", axes});
  }

  Value* untransposed(Builder& b, Value* value, const Ints& perm) {
    if (value->rank() == 0) return value;
    Ints missing(perm.size() - value->rank());
    std::iota(missing.begin(), missing.end(), 0);
    return transposed(b, missing.empty() ? value : unsqueeze(b, value, missing), inverse(perm));
  }

  // Whether the operand can be had in the base's layout without a new copy.
  bool is_free(const Value* operand, const Ints& perm) const {
    if (operand->constant() || permutation_of(operand) || find_transpose(operand, inverse(perm))) return true;
    Dims dims = operand->dims();
    dims.insert(dims.begin(), perm.size() - dims.size(), 1);
    return keeps_order(dims, inverse(perm));
  }

  // The operand whose layout the node should take: one that a convolution gave, if there is one.
  const Value* leader(const Node& node) const {
    const Value* found = nullptr;
    for (const Value* operand : laid_out_inputs(node)) {
      if (!operand->type.has_rank()) return nullptr;
      if (!permutation_of(operand) || (joins_inputs(node) && operand->rank() != node.output()->rank())) continue;
      if (!found || (!is_from_convolution(found) && is_from_convolution(operand))) found = operand;
    }
    return found;
  }

  bool is_from_convolution(const Value* transposed) const {
    return channels_last_.contains(transposed->producer()->input(0));
  }

  // It pays if another Transpose lies ahead, and after a convolution if it costs nothing: epilogues can then fuse.
  void sink(Node& node, SinkRule rule) {
    const Value* lead = leader(node);
    if (!lead) return;
    const Ints perm = *permutation_of(lead);
    const bool from_convolution = is_from_convolution(lead);
    const auto free = [&](const Value* operand) { return is_free(operand, perm); };
    const bool costs_nothing = std::ranges::all_of(laid_out_inputs(node), free);
    const bool meets_another = reaches_transpose_.contains(&node);
    if (from_convolution ? !costs_nothing && !meets_another : !costs_nothing || !meets_another) return;

    Builder b(node);
    Sinking sinking{node,
                    b,
                    lead->producer()->input(0),
                    perm,
                    [&](Value* value) { return untransposed(b, value, perm); },
                    from_convolution && meets_another && data_uses(lead) == 1};
    Value* result = rule(sinking);
    if (!result) return;
    if (from_convolution) channels_last_.insert(result);
    replace_node(node, transposed(b, result, sinking.perm));
  }

  std::unordered_set<const Node*> reaches_transpose_;  // through nodes that have a rule
  std::unordered_set<const Node*> made_;               // Transposes, all before the node being visited
  std::unordered_set<const Value*> channels_last_;
};

}  // namespace

void sink_transposes(Graph& graph) {
  Sinker sinker(graph);
  for (Node* node : graph.nodes()) {
    if (!node->is_erased()) sinker.visit(*node);
  }
}

void transpose_to_view(Node& node) {
  const auto perm = node.is(op::Transpose) ? permutation_of(node.output()) : std::nullopt;
  if (!perm || !keeps_order(node.input(0)->dims(), *perm)) return;
  const auto unit_axes = [](const Value* value) {
    Ints axes;
    for (int axis = 0; axis < value->rank(); ++axis) {
      if (value->dims()[axis] == 1) axes.push_back(axis);
    }
    return axes;
  };
  Builder b(node);
  replace_node(node, unsqueeze(b, squeeze(b, node.input(0), unit_axes(node.input(0))), unit_axes(node.output())));
}

}  // namespace treadle::core::lower
