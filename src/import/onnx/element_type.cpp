#include "import/onnx/element_type.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace treadle::core::onnx {
namespace {

using enum ElementType::Specials;

// Narrow types come last, so that a search by dtype finds the plain one.
constexpr ElementType kTypes[] = {
    {1, "float", DType::f32},
    {2, "uint8", DType::u8},
    {3, "int8", DType::i8},
    {4, "uint16", DType::u16},
    {5, "int16", DType::i16},
    {6, "int32", DType::i32},
    {7, "int64", DType::i64},
    {9, "bool", DType::boolean},
    {10, "float16", DType::f16},
    {11, "double", DType::f64},
    {12, "uint32", DType::u32},
    {13, "uint64", DType::u64},
    {16, "bfloat16", DType::bf16},
    {17, "float8e4m3fn", DType::f32, 8, 3, 7, all_ones_is_nan},
    {18, "float8e4m3fnuz", DType::f32, 8, 3, 8, negative_zero_is_nan},
    {19, "float8e5m2", DType::f32, 8, 2, 15, ieee},
    {20, "float8e5m2fnuz", DType::f32, 8, 2, 16, negative_zero_is_nan},
    {21, "uint4", DType::u8, 4},
    {22, "int4", DType::i8, 4},
    {23, "float4e2m1", DType::f32, 4, 1, 1},
    {25, "uint2", DType::u8, 2},
    {26, "int2", DType::i8, 2},
};

}  // namespace

double ElementType::decode(unsigned code) const {
  const unsigned sign = 1U << (narrow_bits - 1), magnitude = code & (sign - 1);
  if (is_unsigned(dtype)) return code;
  if (is_integer(dtype)) return static_cast<double>(magnitude) - (code & sign);

  const unsigned one = 1U << mantissa_bits, mantissa = magnitude % one, exponent = magnitude / one;
  double value =
      std::ldexp(exponent == 0 ? mantissa : one + mantissa, std::max<int>(exponent, 1) - exponent_bias - mantissa_bits);
  if (specials == ieee && magnitude >= sign - one)
    value = mantissa == 0 ? std::numeric_limits<double>::infinity() : NAN;
  if ((specials == all_ones_is_nan && magnitude == sign - 1) || (specials == negative_zero_is_nan && code == sign))
    value = NAN;
  return (code & sign) != 0 ? -value : value;
}

double ElementType::lowest() const {
  if (is_unsigned(dtype)) return 0;
  return is_float(dtype) ? -highest() : -highest() - 1;
}

double ElementType::highest() const {
  const int bits = is_narrow() ? narrow_bits : 8 * size_of(dtype);
  if (!is_float(dtype)) return std::ldexp(1, is_unsigned(dtype) ? bits : bits - 1) - 1;
  require(is_narrow(), "it cannot quantise to {}", name);
  unsigned code = (1U << (narrow_bits - 1)) - 1;
  while (!std::isfinite(decode(code))) --code;
  return decode(code);
}

const ElementType& element_type(int64_t number) {
  const ElementType* found = std::ranges::find(kTypes, number, &ElementType::number);
  require(number != 8, "string tensors are not supported");
  require(number != 14 && number != 15, "complex tensors are not supported");
  require(found != std::end(kTypes), "element type {} is not supported", number);
  return *found;
}

const ElementType& element_type(DType dtype) { return *std::ranges::find(kTypes, dtype, &ElementType::dtype); }

}  // namespace treadle::core::onnx
