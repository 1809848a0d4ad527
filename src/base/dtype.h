#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"
#include "treadle/enums.h"

namespace treadle::core {

using treadle::DType;
inline constexpr int kDTypeCount = 13;

constexpr bool is_float(DType dtype) { return dtype <= DType::f64; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::u64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::u8 && dtype <= DType::u64; }

// For a dtype held in an attribute; throws on a number that names none.
DType dtype_from_number(int64_t number);

float half_to_float(uint16_t bits);
float bfloat_to_float(uint16_t bits);
// Both round to nearest, ties to even.
uint16_t float_to_half(float value);
uint16_t float_to_bfloat(float value);

}  // namespace treadle::core

TREADLE_FORMATTABLE(treadle::DType);
