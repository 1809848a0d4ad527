#pragma once

#include "import/onnx/ops/shared.h"
#include "ops/quantize.h"

// Quantised ops become float ops between Dequantize and Quantize, which lowering turns into integer kernels.
namespace treadle::core::onnx {

// Rounds floats to the nearest value of a narrow type or an integer type, ties to even.
Value* round_to(Builder& b, Value* x, const ElementType& type, bool saturate = true);

// The values of an element type, as the importer holds them, to the scale's dtype and back. The zero point may be null,
// and the parameters broadcast as they are.
Value* to_real(Builder& b, Value* x, Value* scale, Value* zero_point, const ElementType& type);
Value* from_real(Builder& b, Value* x, Value* scale, Value* zero_point, const ElementType& type, bool saturate = true);
// To float32, from a type that is not narrow.
Value* to_float(Builder& b, Value* x, Value* scale, Value* zero_point);

// A scale or a zero point, which is one number or one for each element along `axis` of `x`, ready to broadcast.
Value* per_axis(Builder& b, Value* parameter, Value* x, int64_t axis);

Values quantize_linear(Builder& b, SourceNode& n);
Values dequantize_linear(Builder& b, SourceNode& n);

}  // namespace treadle::core::onnx
