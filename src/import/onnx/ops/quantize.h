#pragma once

#include "import/onnx/ops/shared.h"

// Quantised ops are computed in floats or wide integers, between these conversions.
namespace treadle::core::onnx {

// Rounds floats to the nearest value of a narrow type or an integer type, ties to even.
Value* round_to(Builder& b, Value* x, const ElementType& type, bool saturate = true);

// x - zero_point in `dtype`. Here and below, a zero point may be null, and the parameters broadcast as they are.
Value* centered(Builder& b, Value* x, Value* zero_point, DType dtype);
Value* dequantize(Builder& b, Value* x, Value* scale, Value* zero_point);
// Without a zero point the result has the integer dtype `fallback`.
Value* quantize(Builder& b, Value* x, Value* scale, Value* zero_point, DType fallback);

// A scale or a zero point, which is one number or one for each element along `axis` of `x`, ready to broadcast.
Value* per_axis(Builder& b, Value* parameter, Value* x, int64_t axis);

Values quantize_linear(Builder& b, SourceNode& n);
Values dequantize_linear(Builder& b, SourceNode& n);
// The uint8 values, their scale and their zero point, for a range that covers `x` and 0.
Values quantize_dynamically(Builder& b, Value* x);

}  // namespace treadle::core::onnx
