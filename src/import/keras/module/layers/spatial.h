#pragma once

#include "import/keras/module/call.h"

// For layers such as Conv2D, whose name ends in their number of spatial axes and whose data_format places the channels.
namespace treadle::core::keras {

int spatial_rank(const Layer& layer);
// The first spatial axis of the layer's own layout.
inline int first_spatial_axis(const Call& call) { return call.is_channels_first() ? 2 : 1; }
// Between the layer's layout and [N, C, spatial...].
Value* to_channels_first(const Call& call, Value* x);
Value* from_channels_first(const Call& call, Value* x);

// Weight `index`, which is [kernel..., a, b], as [b, a, kernel...].
Value* kernel_weight(const Call& call, size_t index);
// Conv's attributes from strides, dilation_rate and padding.
Attrs conv_attrs(const Call& call, const Value* kernel);

}  // namespace treadle::core::keras
