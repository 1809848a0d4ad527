#include "lower/projections.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "lower/attention.h"
#include "lower/ops.h"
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
  return node.is(Dense::kOp) && !node.input(kGemmResidual) && Dense::of(node).activation.is_identity() &&
         node.output()->type.has_rank() && node.output()->is_used() && is_read_in_place(node.output());
}

int64_t columns_of(const Node& dense) { return dense.input(kGemmWeights)->constant()->shape[1]; }

// `parts[0]` comes first in the graph.
void merge(const std::vector<Node*>& parts) {
  const int64_t depth = parts[0]->input(kGemmWeights)->constant()->shape[0];
  int64_t columns = 0;
  for (const Node* part : parts) columns += columns_of(*part);
  const Tensor weights(DType::f32, {depth, columns});
  std::vector<float> biases;
  for (const Node* part : parts) {
    const Tensor own = part->input(kGemmWeights)->constant()->converted(DType::f32);
    const int64_t width = own.shape[1];
    for (int64_t row = 0; row < depth; ++row)
      std::copy_n(own.as<float>() + row * width, width, weights.as<float>() + row * columns + biases.size());
    const Value* bias = part->input(kGemmBias);
    const std::vector<float> added = bias ? bias->constant()->floats() : std::vector<float>(width);
    biases.insert(biases.end(), added.begin(), added.end());
  }
  Builder b(*parts[0]);
  const Values inputs{parts[0]->input(kGemmX), b.constant(weights), b.constant(Tensor::from_floats({columns}, biases))};
  Node& merged = Dense::of(*parts[0]).add(b, inputs);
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
    const auto depth = [](const Node* dense) { return dense->input(kGemmWeights)->dims()[0]; };
    if (!group.empty() && depth(group[0]) != depth(node)) continue;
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
