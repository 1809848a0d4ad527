#pragma once

#include "ir/builder.h"
#include "ir/fold.h"

// Quantize(x, scale, zero_point)     saturate(round(x / scale) + zero_point), in the zero point's dtype. Ties go to
//                                    even, or up with `ties_up`.
// Dequantize(q, scale, zero_point)   (q - zero_point) * scale, in the scale's dtype.
// DynamicQuantize(x)                 uint8 values, their scale and their zero point, for the range that covers x and 0.
// Unpack(bytes)                      widens the last axis: each byte holds 8 / `bits` integers, the first in its low
//                                    bits. They are int8 if `signed`, and otherwise uint8.
//
// The first two are elementwise, so the parameters' shapes say whether they are per tensor, per channel or per block.
// With `fp8`, the quantised values are the uint8 codes of ops/fp8.h, and the zero point is ignored.
// `rounds_input` marks the weights of a recurrence that a back end may multiply in integers, rounding x and h to 8
// bits.
//
// Unpack is never folded, nor is Dequantize of anything larger than a vector.
namespace treadle::core {

namespace op {
inline constexpr OpHandle Quantize{"Quantize"};
inline constexpr OpHandle DynamicQuantize{"DynamicQuantize"};
}  // namespace op

enum QuantizeInput : uint8_t { kQuantizeX, kQuantizeScale, kQuantizeZeroPoint };

Value* quantize(Builder& b, Value* x, Value* scale, Value* zero_point);
Value* dequantize(Builder& b, Value* q, Value* scale, Value* zero_point = nullptr);
Value* quantize_fp8(Builder& b, Value* x, Value* scale);
Value* dequantize_fp8(Builder& b, Value* codes, Value* scale);
Values quantize_dynamically(Builder& b, Value* x);
Value* unpack(Builder& b, Value* bytes, int64_t bits, bool is_signed);
// A constant of int8 or uint8 values that fit `bits`, stored that densely.
Value* packed_constant(Builder& b, const Tensor& values, int64_t bits);

// The range of an integer dtype.
double lowest_of(DType dtype);
double highest_of(DType dtype);

// The parameters of a tensor of bytes that has one constant, positive scale.
struct Quantization {
  DType dtype = DType::u8;
  float scale = 1;
  int32_t zero_point = 0;
  bool fp8 = false;

  // Those of a Quantize or a Dequantize node, if they are of this kind and leave its input's shape as it is.
  static std::optional<Quantization> of(const Node& node);
  Value* quantize(Builder& b, Value* x) const;
  Value* dequantize(Builder& b, Value* q, DType to = DType::f32) const;
  bool operator==(const Quantization&) const = default;
};

// Whether a Quantize or a Dequantize node has one scale and one zero point, constant or not, and converts between
// bytes and floats of at most 32 bits.
bool is_per_tensor(const Node& node);

// What DynamicQuantize gives for a tensor with these extremes.
Quantization dynamic_quantization(float least, float most);

}  // namespace treadle::core
