#pragma once

#include "ir/attrs.h"
#include "ir/dim.h"

namespace treadle::core {

class Inference;

// One spatial axis of a convolution's or a pool's sliding window.
struct WindowAxis {
  // "same" padding depends on the input's size; upper puts the odd element at the end.
  enum class Padding : uint8_t { given, same_upper, same_lower };

  int64_t size = 1, stride = 1, dilation = 1, pad_begin = 0, pad_end = 0;
  Padding padding = Padding::given;
  bool ceil_mode = false;

  int64_t extent() const { return (size - 1) * dilation + 1; }
  Dim output_size(const Dim& input) const;
  // With the pads for this input spelled out. Does not allocate.
  WindowAxis resolved(int64_t input) const;
  // For ConvTranspose: with the pads that crop its full result to `output` spelled out. It is then the window of the
  // Conv that maps `output` elements back to `input`.
  WindowAxis resolved_transposed(int64_t input, int64_t output, int64_t output_padding) const;
};

// From the attributes strides, dilations, pads (all beginnings, then all ends; each may be empty for the default),
// padding ("given", "same_upper" or "same_lower") and, if the op has it, ceil_mode. Throws on any out of range.
std::vector<WindowAxis> window_of(const Attrs& attrs, const Ints& sizes);

// Those attributes, ceil_mode aside, with their defaults; and an op's `own`.
Attrs window_attrs(Attrs own);

// The output size along the input's axis `axis`. Requires that the window fits the padded input.
Dim infer_window(Inference& inference, const WindowAxis& window, const Dim& input, int axis);

// An element of a window that lies inside the input, as row-major offsets into the window and into one channel.
struct WindowTap {
  int64_t window, input;
};

// The taps, in order, of the resolved `window` at the output's `position`. `input` holds the spatial sizes.
std::vector<WindowTap> taps_at(const std::vector<WindowAxis>& window, const Shape& input, const Shape& position);

// The sizes after the first two.
Shape spatial_shape(const Shape& shape);
std::vector<WindowAxis> resolved(std::vector<WindowAxis> window, const Shape& input);

}  // namespace treadle::core
