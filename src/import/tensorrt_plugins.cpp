#include "import/tensorrt_plugins.h"

#include <cmath>
#include <map>

#include "ops/compose.h"

namespace treadle::core::tensorrt {
namespace {

Value* vector_field(Builder& b, const PluginNode& node, const std::string& field) {
  const Floats values = node.reals(field);
  return b.constant(Tensor::from_doubles(node.in(0)->dtype(), {std::ssize(values)}, values));
}

Values instance_normalization(Builder& b, const PluginNode& node) {
  Value* x = node.in(0);
  Value* y = group_norm(b, x, axis_size(b, x, 1), vector_field(b, node, "scales"), vector_field(b, node, "bias"),
                        node.real("epsilon", 1e-5));
  return {node.flag("relu") ? b.op("LeakyRelu", {y}, {{"alpha", node.real("alpha", 0)}}) : y};
}

Values leaky_relu(Builder& b, const PluginNode& node) {
  return {b.op("LeakyRelu", {node.in(0)}, {{"alpha", node.real("negSlope")}})};
}

// Gives four axes, with the joined elements along the one that the node names.
Values flatten_concat(Builder& b, const PluginNode& node) {
  const int64_t axis = node.integer("axis", 1);
  require(axis >= 1 && axis <= 3, "the axis is {}, but must be 1, 2 or 3", axis);
  Values rows{flatten(b, node.in(0), 1)};
  for (size_t i = 1; i < node.inputs.size(); ++i) rows.push_back(flatten(b, node.inputs[i], 1));
  Ints added{1, 2, 3};
  std::erase(added, axis);
  return {unsqueeze(b, concat(b, rows, 1), added)};
}

// The width and the height of each anchor of a cell, as SSD has them.
Floats anchor_sizes(const PluginNode& node, int64_t layer, int64_t layers) {
  const Floats ratios = node.reals("aspectRatios");
  require(ratios.size() >= 3, "there must be at least 3 aspect ratios");
  const auto scale_of = [&](int64_t index) {
    const double fraction = static_cast<double>(index) / static_cast<double>(std::max<int64_t>(layers - 1, 1));
    return index == layers ? 1 : std::lerp(node.real("minSize", 0.2), node.real("maxSize", 0.95), fraction);
  };
  Floats sizes;
  const auto add_anchor = [&](double scale, double ratio) {
    sizes.insert(sizes.end(), {scale * std::sqrt(ratio), scale / std::sqrt(ratio)});
  };
  if (layer == 0) {
    for (const size_t i : {0, 1, 2}) add_anchor(i == 0 ? 0.1 : scale_of(0), ratios[i]);
    return sizes;
  }
  for (const double ratio : ratios) add_anchor(scale_of(layer), ratio);
  add_anchor(std::sqrt(scale_of(layer) * scale_of(layer + 1)), 1);
  return sizes;
}

// For each layer [1, 2, 4 * anchors, 1]: the corners as x, y, x, y, and then their variances.
Values grid_anchor(Builder& b, const PluginNode& node) {
  const int64_t layers = node.integer("numLayers", 6), per_layer = node.name == "GridAnchorRect_TRT" ? 2 : 1;
  const Floats sides = node.reals("featureMapShapes"), variance = node.reals("variance");
  require(layers > 0 && std::ssize(sides) == layers * per_layer, "featureMapShapes does not fit {} layers", layers);
  const auto centers_along = [&](double side) {
    require(side >= 1 && side <= kMaxDimension, "a feature map has a side of {}", side);
    return div(b, add(b, iota(b, b.scalar(DType::f32, side)), 0.5), side);
  };
  Values outputs;
  for (int64_t layer = 0; layer < layers; ++layer) {
    Value* y = unsqueeze(b, centers_along(sides[layer * per_layer]), {1});
    Value* x = centers_along(sides[(layer + 1) * per_layer - 1]);
    Value* centers = unsqueeze(b, stack(b, {expand(b, x, shape_of(b, y)), expand(b, y, shape_of(b, x))}, 2), {2});
    const Floats sizes = anchor_sizes(node, layer, layers);
    Value* half = mul(b, b.constant(Tensor::from_doubles(DType::f32, {std::ssize(sizes) / 2, 2}, sizes)), 0.5);
    Value* corners = concat(b, {sub(b, centers, half), add(b, centers, half)}, -1);
    Value* variances = b.constant(Tensor::from_doubles(DType::f32, {std::ssize(variance)}, variance));
    outputs.push_back(
        reshape(b, stack(b, {corners, expand(b, variances, shape_of(b, corners))}, 0), Ints{1, 2, -1, 1}));
  }
  return outputs;
}

}  // namespace

Value* PluginNode::in(int64_t index) const {
  require(index >= 0 && index < std::ssize(inputs), "it has no input {}", index);
  return inputs[index];
}

Floats PluginNode::reals(const std::string& field) const {
  const std::optional<Floats> values = find(field);
  require(values.has_value(), "the field '{}' is missing", field);
  return *values;
}

double PluginNode::real(const std::string& field, std::optional<double> fallback) const {
  if (fallback && !find(field)) return *fallback;
  const Floats values = reals(field);
  require(values.size() == 1, "the field '{}' must be one number", field);
  return values[0];
}

int64_t PluginNode::integer(const std::string& field, std::optional<double> fallback) const {
  const double value = real(field, fallback);
  require(std::abs(value) <= kMaxDimension && value == std::floor(value), "the field '{}' must be a 32-bit integer",
          field);
  return static_cast<int64_t>(value);
}

Plugin find_plugin(std::string_view name) {
  static const std::map<std::string_view, Plugin> kPlugins{
      {"BatchedNMSDynamic_TRT", batched_nms},
      {"BatchedNMS_TRT", batched_nms},
      {"EfficientNMS_TRT", efficient_nms},
      {"FlattenConcat_TRT", flatten_concat},
      {"GridAnchorRect_TRT", grid_anchor},
      {"GridAnchor_TRT", grid_anchor},
      {"InstanceNormalization_TRT", instance_normalization},
      {"LReLU_TRT", leaky_relu},
      {"NMSDynamic_TRT", detection_output},
      {"NMS_TRT", detection_output},
  };
  const auto found = kPlugins.find(name);
  return found == kPlugins.end() ? nullptr : found->second;
}

}  // namespace treadle::core::tensorrt
