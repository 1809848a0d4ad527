#pragma once

#include "cpu/kernel.h"

// Which nodes take the kernels of this folder.
namespace treadle::core::cpu {

// For a QuantizedConv or a QuantizedDense.
bool has_quantized_kernel(const Node& node, const Routines& routines);
// Whether a Quantize, a Dequantize or a DynamicQuantize runs as it is.
bool has_conversion_kernel(const Node& node);
std::unique_ptr<Kernel> make_byte_pool(const Node& node, Resources& resources);

// Rounds the weights of a FusedConv or a Dense to bfloat16 if it is then faster. Their dtype chooses the kernel.
void round_weights(Node& node, const Routines& routines);
Tensor to_bfloat(const Tensor& floats);
bool has_bfloat_weights(const Node& node);
std::unique_ptr<Kernel> make_bfloat_kernel(const Node& node, Resources& resources);

}  // namespace treadle::core::cpu
