#pragma once

#include "cuda/gpu.h"
#include "ir/graph.h"

namespace treadle::core::cuda {

// Whether the GPU has a kernel for this QuantizedConv or QuantizedDense. Those that it lacks run in floats.
bool has_quantized_kernel(const Node& node, const Gpu& gpu);

}  // namespace treadle::core::cuda
