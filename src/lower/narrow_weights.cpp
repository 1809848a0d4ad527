#include "lower/narrow_weights.h"

#include <algorithm>
#include <cmath>

#include "lower/rewrite.h"
#include "ops/quantize.h"
#include "ops/strided.h"

namespace treadle::core::lower {
namespace {

Tensor read_strided(const Tensor& tensor, const Shape& shape, const Shape& strides) {
  Tensor result(tensor.dtype, shape);
  copy_strided(tensor, {strides}, result);
  return result;
}

Tensor first_elements(const Tensor& tensor, const Shape& shape) {
  return shape == tensor.shape ? tensor : read_strided(tensor, shape, tensor.shape.broadcast_strides(shape.rank()));
}

Shape permuted(const Shape& shape, const Ints& perm) {
  Shape result;
  for (const int64_t axis : perm) result.push_back(shape[static_cast<int>(axis)]);
  return result;
}

// Whether a Slice keeps the first elements along every axis.
bool trims_ends(const Node& node) {
  if (!node.is(op::Slice)) return false;
  const auto all_are = [](const Value* value, int64_t number) {
    return value->constant() && std::ranges::count(value->constant()->ints(), number) == value->constant()->count();
  };
  return all_are(node.input(1), 0) && (!node.input(4) || all_are(node.input(4), 1));
}

// The integers behind a constant that may be packed.
Tensor integers_of(const Value* value, int64_t& bits) {
  if (value->constant()) return *value->constant();
  const Node* node = value->producer();
  const std::optional<Shape> shape = value->type.fixed_shape();
  if (!node || !shape) return {};
  if (node->is(op::Unpack)) {
    bits = node->attrs.integer("bits");
    const auto results = evaluate(*node);
    return results ? results->front() : Tensor();
  }
  const bool is_view = node->op().has(kView);
  const Tensor source = is_view || trims_ends(*node) ? integers_of(node->input(0), bits) : Tensor();
  if (!source) return {};
  return is_view ? source.reshaped(*shape) : first_elements(source, *shape);
}

std::optional<NarrowWeights> of_dequantize(const Node& node, const Shape& shape) {
  NarrowWeights weights{.fp8 = node.attrs.flag("fp8")};
  int64_t zero_point_bits = 0;
  weights.values = integers_of(node.input(kQuantizeX), weights.bits);
  const Tensor zero_point = integers_of(node.input(kQuantizeZeroPoint), zero_point_bits);
  const Tensor* scale = node.input(kQuantizeScale)->constant();
  if (!weights.values || !zero_point || !scale || weights.values.shape != shape || size_of(zero_point.dtype) != 1)
    return std::nullopt;
  if (!std::ranges::all_of(scale->floats(), [](float number) { return std::isfinite(number); })) return std::nullopt;
  const Shape scale_strides = scale->shape.broadcast_strides(shape.rank());
  const Shape zero_point_strides = zero_point.shape.broadcast_strides(shape.rank());
  Shape common;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool varies = scale_strides[axis] != 0 || zero_point_strides[axis] != 0;
    common.push_back(varies ? shape[axis] : 1);
    weights.block.push_back(varies ? 1 : shape[axis]);
  }
  weights.scale = read_strided(scale->converted(DType::f32), common, scale_strides);
  weights.zero_point = weights.fp8 ? Tensor(DType::f32, common)
                                   : read_strided(zero_point.converted(DType::f32), common, zero_point_strides);
  return weights;
}

// Axes may merge if the parameters vary along the first of them alone.
std::optional<NarrowWeights> reshaped(NarrowWeights weights, const Shape& to) {
  const Shape from = weights.values.shape;
  Shape parameters, block;
  int next = 0;
  for (const int64_t size : to) {
    parameters.push_back(1);
    block.push_back(weights.scale.count() == 1 ? size : 1);
    const int axis = block.rank() - 1;
    for (int64_t covered = 1; weights.scale.count() > 1 && covered != size; covered *= from[next++]) {
      if (covered > size || (covered > 1 && weights.scale.shape[next] > 1)) return std::nullopt;
      parameters[axis] *= weights.scale.shape[next];
      block[axis] *= covered == 1 ? weights.block[next] : from[next];
    }
  }
  weights.values = weights.values.reshaped(to);
  weights.scale = weights.scale.reshaped(parameters);
  weights.zero_point = weights.zero_point.reshaped(parameters);
  weights.block = block;
  return weights;
}

NarrowWeights trimmed(NarrowWeights weights, const Shape& to) {
  Shape parameters;
  for (int axis = 0; axis < to.rank(); ++axis) parameters.push_back((to[axis] - 1) / weights.block[axis] + 1);
  weights.values = first_elements(weights.values, to);
  weights.scale = first_elements(weights.scale, parameters);
  weights.zero_point = first_elements(weights.zero_point, parameters);
  return weights;
}

}  // namespace

Tensor transposed(const Tensor& tensor, const Ints& perm) {
  return read_strided(tensor, permuted(tensor.shape, perm),
                      permuted(tensor.shape.broadcast_strides(tensor.rank()), perm));
}

std::optional<NarrowWeights> NarrowWeights::of(const Value* value) {
  const Node* node = value->producer();
  const std::optional<Shape> shape = value->type.fixed_shape();
  if (!node || !shape || shape->count() == 0 || value->dtype() != DType::f32) return std::nullopt;
  if (node->is(op::Dequantize)) return of_dequantize(*node, *shape);
  const std::optional<Ints> perm = permutation_of(value);
  auto weights = perm || node->op().has(kView) || trims_ends(*node) ? of(node->input(0)) : std::nullopt;
  if (!weights) return std::nullopt;
  if (node->op().has(kView)) return reshaped(*weights, *shape);
  if (!perm) return trimmed(*weights, *shape);
  for (Tensor* tensor : {&weights->values, &weights->scale, &weights->zero_point}) *tensor = transposed(*tensor, *perm);
  weights->block = permuted(weights->block, *perm);
  return weights;
}

bool NarrowWeights::is_per_channel(int axis) const { return scale.count() == scale.shape[axis]; }

std::vector<float> NarrowWeights::per_channel(const Tensor& parameter, int axis) const {
  std::vector<float> numbers(values.shape[axis]);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = parameter.as<float>()[i / block[axis]];
  return numbers;
}

}  // namespace treadle::core::lower
