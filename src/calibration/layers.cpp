#include "calibration/layers.h"

#include <algorithm>
#include <cmath>

#include "ops/recurrent.h"

namespace treadle::core::calibration {
namespace {

// A smaller table saves nothing worth its error.
constexpr int64_t kMinTableElements = 1 << 14, kMinTableColumns = 16;

bool is_weights(const Value* value) {
  const Tensor* weights = value ? value->constant() : nullptr;
  if (!weights || weights->dtype != DType::f32 || weights->count() == 0) return false;
  return std::all_of(weights->as<float>(), weights->as<float>() + weights->count(),
                     [](float x) { return std::isfinite(x); });
}

std::optional<Layer::Kind> kind_of(const Node& node, bool is_in_region) {
  if (is_recurrent(node)) {
    if (!is_weights(node.input(kRecurrentW)) || !is_weights(node.input(kRecurrentR))) return std::nullopt;
    return Layer::Kind::recurrence;
  }
  if (node.is(op::Gather)) {
    const Value* table = node.input(0);
    if (!is_weights(table) || table->rank() != 2 || node.attrs.integer("axis") != 0) return std::nullopt;
    const Shape& shape = table->constant()->shape;
    if (shape.count() < kMinTableElements || shape[1] < kMinTableColumns || node.attrs.integer("batch_dims") != 0)
      return std::nullopt;
    return Layer::Kind::table;
  }
  if (!node.is_any({op::Conv, op::ConvTranspose, op::MatMul}) || !is_weights(node.input(1))) return std::nullopt;
  if (node.is(op::MatMul) && node.input(1)->rank() != 2) return std::nullopt;
  // What lies inside a loop or a branch cannot be observed.
  const bool has_integer_form = !node.is(op::ConvTranspose) && node.input(1)->rank() <= 4;
  return has_integer_form && !is_in_region && node.input(0)->type.has_rank() ? Layer::Kind::gemm : Layer::Kind::weights;
}

}  // namespace

std::string Layer::name() const { return node->sources.empty() ? node->label() : node->sources.front(); }

std::vector<Layer> find_layers(const Model& model) {
  std::vector<Layer> layers;
  for_each_node(*model.graph, [&](Node& node) {
    if (std::ranges::find_first_of(node.sources, model.keep_fp32) != node.sources.end()) return;
    if (const auto kind = kind_of(node, &node.graph() != model.graph.get())) layers.push_back({&node, *kind});
  });
  return layers;
}

void Draft::expose(const Values& values) {
  model.graph->set_results(values);
  model.output_names.clear();
  for (const Value* value : values) model.output_names.push_back(value->name);
}

}  // namespace treadle::core::calibration
