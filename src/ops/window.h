#pragma once

#include "ir/attrs.h"
#include "ir/dim.h"

namespace treadle {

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
};

// From the attributes strides, dilations, pads (all beginnings, then all ends; each may be empty for the default),
// padding ("given", "same_upper" or "same_lower") and, if the op has it, ceil_mode. Throws on any out of range.
std::vector<WindowAxis> window_of(const Attrs& attrs, const Ints& sizes);

}  // namespace treadle
