#pragma once

#include "cuda/device/quantize.cuh"
#include "cuda/function.h"
#include "cuda/gpu.h"
#include "ops/quantize.h"

namespace treadle::core::cuda {

// Whether it is a Quantize or a Dequantize node that has a kernel of its own. Others are decomposed.
bool has_conversion_kernel(const Node& node, const Gpu& gpu);

// For a lowered op that quantises: its attribute "levels", which may be empty.
Attr levels_attr(const std::optional<Quantization>& levels);
std::optional<Quantization> levels_of(const Attrs& attrs);
// Of an attention or a convolution of floats that has taken in the Quantize after it.
std::optional<Quantization> output_levels(const Node& node);

ByteScale byte_scale(const Quantization& levels);
// The names of the functions in device/quantize.cuh for these levels.
std::string quantize_code(const Quantization& levels);
std::string dequantize_code(const Quantization& levels);

}  // namespace treadle::core::cuda
