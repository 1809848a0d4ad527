#include "lower/projections.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "lower/attention.h"
#include "lower/quantized.h"
#include "lower/rewrite.h"
#include "ops/compose.h"

namespace treadle::core::lower {
namespace {

// Enough for the keys and values of two layers. More would all be held until the last of them is read.
constexpr size_t kMostMerged = 4;

bool is_read_in_place(const Value* value) {
  return !value->is_result() && std::ranges::all_of(value->users(), [&](const Node* user) {
    if (is_strided_move(*user)) return user->input(0) == value && is_read_in_place(user->output());
    return user->is_any({op::Attention, CachedAttention::kOp}) || (user->is(op::Rotary) && user->input(0) == value);
  });
}

bool is_projection(const Node& node) {
  return node.is_any({Dense::kOp, QuantizedGemm::kDense}) && !node.input(kGemmResidual) &&
         node.output()->type.has_rank() && node.output()->is_used() && is_read_in_place(node.output());
}

int64_t columns_of(const Node& dense) { return dense.output()->dims().back().value(); }

bool is_per_column(size_t input) {
  return input != kGemmX && input != kGemmDynamicScale && input != kGemmDynamicZeroPoint;
}

bool can_merge(const Node& a, const Node& b) {
  if (&a.op() != &b.op() || !(a.attrs == b.attrs) || a.input(kGemmWeights)->dtype() != b.input(kGemmWeights)->dtype())
    return false;
  for (size_t input = 0; input < kQuantizedInputCount; ++input) {
    if (is_per_column(input) ? input != kGemmBias && !a.input(input) != !b.input(input)
                             : a.input(input) != b.input(input))
      return false;
  }
  return a.input(kGemmWeights)->constant()->count() / columns_of(a) ==
         b.input(kGemmWeights)->constant()->count() / columns_of(b);
}

// The parts' constants side by side, with zeros for a bias that one lacks.
Tensor joined_constant(const std::vector<Node*>& parts, size_t input) {
  std::vector<Tensor> tensors;
  for (const Node* part : parts) {
    const Value* given = part->input(input);
    const Tensor tensor =
        given ? *given->constant() : Tensor::from_floats({columns_of(*part)}, std::vector<float>(columns_of(*part)));
    tensors.push_back(is_float(tensor.dtype) ? tensor.converted(DType::f32) : tensor);
  }
  const bool is_transposed =
      input == kGemmWeights && parts[0]->is(QuantizedGemm::kDense) && QuantizedGemm::of(*parts[0]).transposed;
  Shape shape = tensors[0].shape;
  const int axis = is_transposed ? 0 : shape.rank() - 1;
  shape[axis] = 0;
  for (const Tensor& tensor : tensors) shape[axis] += tensor.shape[axis];
  const Tensor joined(tensors[0].dtype, shape);
  char* next = joined.as<char>();
  for (int64_t row = 0, rows = shape.count(0, axis); row < rows; ++row) {
    for (const Tensor& tensor : tensors)
      next = std::copy_n(tensor.as<char>() + row * (tensor.bytes() / rows), tensor.bytes() / rows, next);
  }
  return joined;
}

// `parts[0]` comes first in the graph.
void merge(const std::vector<Node*>& parts) {
  Builder b(*parts[0]);
  Values inputs = parts[0]->inputs();
  inputs.resize(std::max<size_t>(inputs.size(), kGemmBias + 1));
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (is_per_column(input) && (inputs[input] || input == kGemmBias))
      inputs[input] = b.constant(joined_constant(parts, input));
  }
  Node& merged = b.copy(*parts[0], inputs);
  int64_t first = 0;
  for (const Node* part : parts) {
    merged.add_sources(*part);
    merged.graph().replace(part->output(), slice(b, merged.output(), -1, first, first + columns_of(*part)));
    first += columns_of(*part);
  }
}

}  // namespace

void merge_projections(Graph& graph) {
  std::unordered_map<const Value*, std::vector<Node*>> open;  // by what they project
  std::vector<std::vector<Node*>> groups;
  std::vector<Node*> projections = graph.nodes();
  std::erase_if(projections, [](const Node* node) { return !is_projection(*node); });
  for (Node* node : projections) {
    std::vector<Node*>& group = open[node->input(kGemmX)];
    if (!group.empty() && !can_merge(*group[0], *node)) continue;
    group.push_back(node);
    if (group.size() == kMostMerged) groups.push_back(std::exchange(group, {}));
  }
  for (const Node* node : projections) {
    std::vector<Node*>& group = open[node->input(kGemmX)];
    if (group.size() > 1) groups.push_back(std::exchange(group, {}));
  }
  for (const std::vector<Node*>& group : groups) merge(group);
}

}  // namespace treadle::core::lower
