#pragma once

#include "ops/quantize.h"
#include "support/models.h"

// Parts of quantised models. Every scale is a power of two, so float32 computes them exactly, ties included, and an
// integer kernel must give the reference's very bits.
namespace treadle::core::test {

// Quantises and dequantises again.
Value* rounded(Builder& b, Value* x, const Quantization& levels);
// Seeded bytes over their whole range, dequantised with a scale for each position along `axis`, to about [-1, 1].
// Unless `is_symmetric`, each has a zero point too.
Value* quantized_weights(Builder& b, const Shape& shape, int axis, DType dtype = DType::i8, bool is_symmetric = true);
// Multiples of 1/16 in [-1, 1].
Value* exact_bias(Builder& b, const Shape& shape);

}  // namespace treadle::core::test
