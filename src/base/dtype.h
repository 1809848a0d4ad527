#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"

namespace treadle::core {

// Engine files store these numbers: append only.
enum class DType : uint8_t { f32, f16, bf16, f64, i8, i16, i32, i64, u8, u16, u32, u64, boolean };
inline constexpr int kDTypeCount = 13;

constexpr int size_of(DType dtype) {
  constexpr int kSizes[kDTypeCount] = {4, 2, 2, 8, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return kSizes[static_cast<int>(dtype)];
}
constexpr bool is_float(DType dtype) { return dtype <= DType::f64; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::u64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::u8 && dtype <= DType::u64; }

// NumPy's spelling: "float32", "int64", "bool".
std::string to_string(DType dtype);
// For a dtype held in an attribute; throws on a number that names none.
DType dtype_from_number(int64_t number);

float half_to_float(uint16_t bits);
float bfloat_to_float(uint16_t bits);
// Both round to nearest, ties to even.
uint16_t float_to_half(float value);
uint16_t float_to_bfloat(float value);

}  // namespace treadle::core

TREADLE_FORMATTABLE(treadle::core::DType);
