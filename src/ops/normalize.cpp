#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/lanes.h"

namespace treadle::core {
namespace {

void infer_along_axis(Inference& inference) {
  inference.require_float(0);
  const Type& x = inference.in(0);
  if (x.has_rank()) normalize_axis(inference.attrs().integer("axis"), x.rank());
  inference.set(x.without_value());
}

std::vector<double> log_probabilities(const Operands& operands) {
  std::vector<double> values = operands.in(0).doubles();
  const Lanes lanes(operands.in(0).shape, operands.attrs().integer("axis"));
  for (int64_t lane = 0; lane < lanes.count; ++lane) {
    double* first = &values[lanes.offset(lane, 0)];
    double largest = -HUGE_VAL, sum = 0;
    for (int64_t i = 0; i < lanes.size; ++i) largest = std::max(largest, first[i * lanes.stride]);
    for (int64_t i = 0; i < lanes.size; ++i) sum += std::exp(first[i * lanes.stride] -= largest);
    const double log_sum = std::log(sum);
    for (int64_t i = 0; i < lanes.size; ++i) first[i * lanes.stride] -= log_sum;
  }
  return values;
}

void log_softmax(Operands& operands) { operands.out().assign(log_probabilities(operands)); }

void softmax(Operands& operands) {
  std::vector<double> values = log_probabilities(operands);
  for (double& value : values) value = std::exp(value);
  operands.out().assign(values);
}

void infer_layer_norm(Inference& inference) {
  infer_along_axis(inference);
  const Type& x = inference.in(0);
  for (const int input : {1, 2}) {
    inference.require_same_dtype(0, input);
    if (!inference.has(input) || !inference.ranks_known()) continue;
    const Dims& own = inference.in(input).dims();
    const char* name = input == 1 ? "scale" : "bias";
    require(own.size() <= x.dims().size(), "the {} has more axes than the input", name);
    const Dims both = inference.broadcast(x.dims(), own);
    for (int axis = 0; axis < x.rank(); ++axis) {
      inference.require_equal(both[axis], x.dim(axis), "the {}'s shape {} does not broadcast to {}", name, own,
                              x.dims());
    }
  }
}

void standardize(std::span<double> values, double epsilon, bool subtract_mean) {
  const auto count = static_cast<double>(values.size());
  double sum = 0, squares = 0;
  for (const double value : values) sum += value;
  for (double& value : values) {
    if (subtract_mean) value -= sum / count;
    squares += value * value;
  }
  const double deviation = std::sqrt(squares / count + epsilon);
  for (double& value : values) value /= deviation;
}

// The element of `view` that broadcasts to `index`.
double broadcast_element(const View& view, const Shape& index) {
  int64_t offset = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    offset = offset * view.shape[axis] + (view.shape[axis] == 1 ? 0 : index[index.rank() - view.rank() + axis]);
  }
  return view.get(offset);
}

void layer_norm(Operands& operands) {
  const View& x = operands.in(0);
  const Attrs& attrs = operands.attrs();
  const int64_t size = x.shape.count(normalize_axis(attrs.integer("axis"), x.rank()), x.rank());
  std::vector<double> values = x.doubles();
  for (int64_t first = 0; first < x.count(); first += size) {
    standardize(std::span(values).subspan(first, size), attrs.real("epsilon"), !attrs.flag("rms"));
  }
  Shape index(Ints(x.rank()));
  for (double& value : values) {
    if (operands.has(1)) value *= broadcast_element(operands.in(1), index);
    if (operands.has(2)) value += broadcast_element(operands.in(2), index);
    advance(index, x.shape);
  }
  operands.out().assign(values);
}

void infer_lrn(Inference& inference) {
  inference.require_float(0);
  const Type& x = inference.in(0);
  const int64_t size = inference.attrs().integer("size");
  require(size >= 1 && size <= kMaxDimension, "size is {}; it must be from 1 to {}", size, kMaxDimension);
  require(!x.has_rank() || x.rank() >= 2, "the input needs a batch axis and a channel axis");
  inference.set(x.without_value());
}

void lrn(Operands& operands) {
  const Attrs& attrs = operands.attrs();
  const int64_t size = attrs.integer("size");
  const double factor = attrs.real("alpha") / static_cast<double>(size);
  const double beta = attrs.real("beta"), bias = attrs.real("bias");
  const std::vector<double> xs = operands.in(0).doubles();
  const Lanes lanes(operands.in(0).shape, 1);
  for (int64_t lane = 0; lane < lanes.count; ++lane) {
    for (int64_t c = 0; c < lanes.size; ++c) {
      const int64_t end = std::min(lanes.size, c + size / 2 + 1);
      double squares = 0;
      for (int64_t i = std::max<int64_t>(0, c - (size - 1) / 2); i < end; ++i) {
        const double value = xs[lanes.offset(lane, i)];
        squares += value * value;
      }
      const int64_t at = lanes.offset(lane, c);
      operands.out().set(at, xs[at] / std::pow(bias + factor * squares, beta));
    }
  }
}

void map_softmax_axes(AxisMapping& mapping) {
  mapping.pass_except({mapping.axis_attribute("axis")}, {.neutral = -HUGE_VAL});
  mapping.layouts = AxisMapping::Layouts::any;
}

void map_layer_norm_axes(AxisMapping& mapping) {
  const int first = mapping.axis_attribute("axis"), normalized = mapping.rank() - first;
  for (const int input : {0, 1, 2}) mapping.broadcast(input, normalized);
  for (int axis = first; axis < mapping.rank(); ++axis) mapping.set(0, axis, {AxisFlow::kMixed, axis});
  mapping.layouts = AxisMapping::Layouts::leading;
}

void map_lrn_axes(AxisMapping& mapping) {
  const int64_t size = mapping.node().attrs.integer("size");
  const WindowAxis window{.size = size, .pad_begin = (size - 1) / 2, .pad_end = size / 2};
  mapping.pass_except({1}, {.kind = AxisFlow::kWindow, .window = window, .neutral = 0});
}

const OpRegistration kOps{
    // Softmax(x){axis} and its logarithm, along that one axis.
    {.name = "Softmax",
     .attrs = {{"axis", -1}},
     .infer = infer_along_axis,
     .reference = softmax,
     .map_axes = map_softmax_axes},
    {.name = "LogSoftmax",
     .attrs = {{"axis", -1}},
     .infer = infer_along_axis,
     .reference = log_softmax,
     .map_axes = map_softmax_axes},
    // LayerNorm(x, scale?, bias?): (x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes from `axis` on.
    // With `rms` the mean is taken as 0. The scale and the bias broadcast to x.
    {.name = "LayerNorm",
     .max_inputs = 3,
     .attrs = {{"axis", -1}, {"epsilon", 1e-5}, {"rms", false}},
     .infer = infer_layer_norm,
     .reference = layer_norm,
     .map_axes = map_layer_norm_axes},
    // LRN(x [N, C, ...]): x / (bias + alpha / size * s)^beta, where s sums the squares of the `size` channels around
    // each. An even window has its extra channel after.
    {.name = "LRN",
     .attrs = {{"size", 1}, {"alpha", 1e-4}, {"beta", 0.75}, {"bias", 1.0}},
     .infer = infer_lrn,
     .reference = lrn,
     .map_axes = map_lrn_axes},
};

}  // namespace
}  // namespace treadle::core
