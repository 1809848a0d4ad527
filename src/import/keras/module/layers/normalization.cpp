#include "import/keras/module/layers/normalization.h"

#include <algorithm>

#include "import/keras/module/call.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

// Not negative, and ascending.
Ints axes_of(const Call& call) {
  Ints axes = call["axis"] ? call["axis"].ints() : Ints();
  for (int64_t& axis : axes) axis = normalize_axis(axis, call.input()->rank());
  std::sort(axes.begin(), axes.end());
  require(std::adjacent_find(axes.begin(), axes.end()) == axes.end(), "the axes {} repeat", axes);
  return axes;
}

int64_t only_axis(const Call& call) {
  const Ints axes = axes_of(call);
  require(axes.size() == 1, "it must have one channel axis, not {}", axes);
  return axes[0];
}

WeightCount affine_weights(const Layer& layer) {
  return {(layer.config["scale"].flag(true) ? 1 : 0) + (layer.config["center"].flag(true) ? 1 : 0)};
}

WeightCount batch_norm_weights(const Layer& layer) { return {affine_weights(layer).trained, 2}; }

// Gamma and beta; either may be null.
std::pair<Value*, Value*> affine_of(const Call& call) {
  const bool scales = call["scale"].flag(true), centers = call["center"].flag(true);
  return {scales ? call.weight(0) : nullptr, centers ? call.weight(scales ? 1 : 0) : nullptr};
}

Flows batch_normalization(const Call& call) {
  const auto [gamma, beta] = affine_of(call);
  const size_t count = call.layer.weights.size();
  const NormStatistics statistics{gamma, beta, call.weight(count - 2), call.weight(count - 1), call["epsilon"].real()};
  return {{batch_norm(call.b, call.x(), only_axis(call), statistics)}};
}

// Over the layer's axes, which are moved to the end and back.
Value* normalize_over_axes(const Call& call, Value* gamma, Value* beta, bool rms) {
  const Ints axes = axes_of(call);
  require(!axes.empty(), "it has no axis to normalize over");
  const int rank = call.input()->rank();
  Ints order, inverse(rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (!std::binary_search(axes.begin(), axes.end(), axis)) order.push_back(axis);
  }
  const Attrs attrs{{"axis", order.size()}, {"epsilon", call["epsilon"].real()}, {"rms", rms}};
  order.insert(order.end(), axes.begin(), axes.end());
  for (int i = 0; i < rank; ++i) inverse[order[i]] = i;
  return transpose(call.b, call.b.op("LayerNorm", {transpose(call.b, call.x(), order), gamma, beta}, attrs), inverse);
}

Flows layer_normalization(const Call& call) {
  require(!call["rms_scaling"].flag(), "rms_scaling is not supported; use RMSNormalization, or export a SavedModel");
  const auto [gamma, beta] = affine_of(call);
  return {{normalize_over_axes(call, gamma, beta, false)}};
}

Flows rms_normalization(const Call& call) { return {{normalize_over_axes(call, call.weight(0), nullptr, true)}}; }

Flows group_normalization(const Call& call) {
  Builder& b = call.b;
  require(call.mask() == nullptr || call.version().major >= 3, "a masked input is not supported");
  const auto [gamma, beta] = affine_of(call);
  const int64_t axis = only_axis(call), groups = call["groups"].integer();
  Value* x = move_axis(b, call.x(), axis, 1);
  Value* y =
      group_norm(b, x, groups == -1 ? axis_size(b, x, 1) : b.integer(groups), gamma, beta, call["epsilon"].real());
  return {{move_axis(b, y, 1, axis)}};
}

Flows unit_normalization(const Call& call) {
  return {{l2_normalize(call.b, call.x(), axes_of(call), call.version().major >= 3 ? 1e-24 : 1e-12)}};
}

// Keras 3 passes masks through its preprocessing layers.
Flows preprocessed(const Call& call, Value* y) { return {{y, call.version().major >= 3 ? call.mask() : nullptr}}; }

// The mean, the variance and a count, unless the first two were given in the configuration.
WeightCount statistic_weights(const Layer& layer) { return {0, layer.config["mean"] ? 0 : 3}; }

Flows normalization(const Call& call) {
  Builder& b = call.b;
  Value* x = call.x();
  const Ints axes = axes_of(call);
  const auto statistic = [&](const std::string& key, size_t index) {
    Value* value = call[key] ? b.constant(call[key].tensor(call.dtype())) : call.weight(index);
    if (value->constant()->count() == 1) return reshape(b, value, Ints());
    Values sizes(x->rank(), b.integer(1));
    for (const int64_t axis : axes) sizes[axis] = axis_size(b, x, axis);
    return reshape(b, value, int_vector(b, sizes));
  };
  constexpr double kEpsilon = 1e-7;
  Value* mean = statistic("mean", 0);
  Value* deviation = b.op("Max", {b.op("Sqrt", {statistic("variance", 1)}), scalar_like(b, x, kEpsilon)});
  return preprocessed(call,
                      call["invert"].flag() ? add(b, mul(b, x, deviation), mean) : div(b, sub(b, x, mean), deviation));
}

Flows rescaling(const Call& call) {
  Builder& b = call.b;
  Value* y = mul(b, call.x(), b.constant(call["scale"].tensor(call.dtype())));
  return preprocessed(call, add(b, y, b.constant(call["offset"].tensor(call.dtype()))));
}

const LayerRegistration kLayers{
    {{"BatchNormalization", "BatchNormalizationV1", "SyncBatchNormalization"},
     batch_normalization,
     kKeepsMask | kRandom,
     batch_norm_weights},
    {{"LayerNormalization"}, layer_normalization, kKeepsMask, affine_weights, "axis"},
    {{"RMSNormalization"}, rms_normalization, 0, one_weight, "axis"},
    {{"GroupNormalization"}, group_normalization, kKeepsMask, affine_weights, "groups"},
    {{"UnitNormalization"}, unit_normalization, kKeepsMask},
    {{"Normalization"}, normalization, 0, statistic_weights},
    {{"Rescaling"}, rescaling},
};

}  // namespace

Value* l2_normalize(Builder& b, Value* x, const Ints& axes, double least) {
  Value* squares = reduce(b, "ReduceSum", mul(b, x, x), axes, true);
  return mul(b, x, b.op("Rsqrt", {b.op("Max", {squares, scalar_like(b, x, least)})}));
}

}  // namespace treadle::core::keras
