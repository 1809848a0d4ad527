#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/lanes.h"
#include "ops/window.h"

namespace treadle::core {
namespace {

Dims pooled_dims(Inference& inference) {
  require(inference.dtype(0) != DType::boolean, "the input must hold numbers, not bool");
  const Ints& size = inference.attrs().ints("size");
  require(!size.empty() && size.size() + 2 <= kMaxRank, "the window's size is {}; expected 1 to {} sizes", size,
          kMaxRank - 2);
  const auto window = window_of(inference.attrs(), size);
  const int rank = static_cast<int>(size.size()) + 2;
  Dims dims = inference.dims(0, rank);
  for (int axis = 2; axis < rank; ++axis) dims[axis] = infer_window(inference, window[axis - 2], dims[axis], axis);
  return dims;
}

void infer_pool(Inference& inference) { inference.set(Type(inference.dtype(0), pooled_dims(inference))); }
void infer_pool_indices(Inference& inference) { inference.set(Type(DType::i64, pooled_dims(inference))); }

// One window over one channel.
struct Patch {
  const std::vector<WindowTap>& taps;
  int64_t plane;         // the channel's offset in the input
  int64_t padded_count;  // elements inside the input or its padding, which leaves out ceil_mode's overhang
};

int64_t padded_count(const std::vector<WindowAxis>& window, const Shape& input, const Shape& position) {
  int64_t count = 1;
  for (int i = 0; i < input.rank(); ++i) {
    const WindowAxis& axis = window[i];
    const int64_t room = axis.pad_begin + input[i] + axis.pad_end - position[i] * axis.stride;
    count *= std::min(axis.size, (room + axis.dilation - 1) / axis.dilation);
  }
  return count;
}

// Calls visit(patch, index in the output).
template <class Visit>
void for_each_patch(const Operands& operands, const Visit& visit) {
  const Shape &x = operands.in(0).shape, input = spatial_shape(x), output = spatial_shape(operands.out().shape);
  const auto window = resolved(window_of(operands.attrs(), operands.attrs().ints("size")), input);
  const int64_t input_plane = input.count(), output_plane = output.count();
  Shape position(Ints(output.rank()));
  for (int64_t at = 0; at < output_plane; ++at, advance(position, output)) {
    const auto taps = taps_at(window, input, position);
    const int64_t count = padded_count(window, input, position);
    for (int64_t c = 0; c < x[0] * x[1]; ++c) visit(Patch{taps, c * input_plane, count}, c * output_plane + at);
  }
}

// The offset in `x` of the first largest element, or -1 if the window holds only padding.
int64_t find_largest(const View& x, const Patch& patch) {
  int64_t best = -1;
  long double largest = 0;
  for (const WindowTap& tap : patch.taps) {
    const long double value = exact_element(x, patch.plane + tap.input);
    if (best >= 0 && !sorts_before(largest, value)) continue;
    best = patch.plane + tap.input;
    largest = value;
  }
  return best;
}

void max_pool(Operands& operands) {
  const View &x = operands.in(0), &y = operands.out();
  for_each_patch(operands, [&](const Patch& patch, int64_t index) {
    const int64_t best = find_largest(x, patch);
    if (best < 0) return y.set(index, -HUGE_VAL);
    copy_element(x, best, y, index);
  });
}

void max_pool_indices(Operands& operands) {
  for_each_patch(operands, [&](const Patch& patch, int64_t index) {
    operands.out().set_int(index, find_largest(operands.in(0), patch));
  });
}

void average_pool(Operands& operands) {
  const bool count_pads = operands.attrs().flag("count_pads");
  for_each_patch(operands, [&](const Patch& patch, int64_t index) {
    double sum = 0;
    for (const WindowTap& tap : patch.taps) sum += operands.in(0).get(patch.plane + tap.input);
    const int64_t count = count_pads ? patch.padded_count : static_cast<int64_t>(patch.taps.size());
    operands.out().set(index, count == 0 ? 0 : sum / static_cast<double>(count));
  });
}

void map_pool_axes(AxisMapping& mapping, std::optional<double> neutral) {
  const Attrs& attrs = mapping.node().attrs;
  mapping.pass_run(0, 0, 0, 2);
  int axis = 2;
  for (const WindowAxis& window : window_of(attrs, attrs.ints("size"))) {
    mapping.set(0, axis, {AxisFlow::kWindow, axis, window, neutral});
    ++axis;
  }
}

void map_max_pool_axes(AxisMapping& mapping) { map_pool_axes(mapping, -HUGE_VAL); }

void map_average_pool_axes(AxisMapping& mapping) {
  const Attrs& attrs = mapping.node().attrs;
  const bool divides_alike = attrs.flag("count_pads") && !attrs.flag("ceil_mode");
  map_pool_axes(mapping, divides_alike ? std::optional(0.0) : std::nullopt);
}

Attrs pool_attrs() { return window_attrs({{"size", Ints{}}, {"ceil_mode", false}}); }

const OpRegistration kOps{
    // MaxPool(x [N, C, spatial...]): padding never wins, and NaN always does.
    {.name = "MaxPool",
     .attrs = pool_attrs(),
     .infer = infer_pool,
     .reference = max_pool,
     .map_axes = map_max_pool_axes},
    // MaxPoolIndices(x): where MaxPool finds each element, as an int64 row-major offset into the whole of x.
    {.name = "MaxPoolIndices", .attrs = pool_attrs(), .infer = infer_pool_indices, .reference = max_pool_indices},
    // AveragePool(x): with count_pads, padding counts as zeros. What ceil_mode lets overhang it is never counted.
    {.name = "AveragePool",
     .attrs = pool_attrs().set({"count_pads", false}),
     .infer = infer_pool,
     .reference = average_pool,
     .map_axes = map_average_pool_axes},
};

}  // namespace
}  // namespace treadle::core
