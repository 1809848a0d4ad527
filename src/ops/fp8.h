#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

// The 8-bit float e4m3fn: a sign, four bits of exponent biased by 7, three of mantissa, and no infinity.
namespace treadle::core {

inline constexpr float kFp8Max = 448;
inline constexpr uint8_t kFp8NaN = 0x7F;

inline float fp8_to_float(uint8_t code) {
  const uint32_t bits = code & 0x7FU;
  const float normal = std::bit_cast<float>((bits + ((127 - 7) << 3)) << 20);
  const float magnitude = bits < 8 ? static_cast<float>(bits) * 0x1p-9F : normal;
  if (bits == kFp8NaN) return std::numeric_limits<float>::quiet_NaN();
  return code == bits ? magnitude : -magnitude;
}

// Saturates, and rounds ties to even.
inline uint8_t float_to_fp8(float value) {
  if (std::isnan(value)) return kFp8NaN;
  const float magnitude = std::min(std::abs(value), kFp8Max);
  const auto bits = std::bit_cast<uint32_t>(magnitude);
  const uint32_t normal = ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - ((127 - 7) << 3);
  // At 2^14 a float's last bit is worth 2^-9, the spacing of the subnormals.
  const uint32_t subnormal = std::bit_cast<uint32_t>(magnitude + 0x1p14F) & 0xFF;
  return static_cast<uint8_t>((magnitude < 0x1p-6F ? subnormal : normal) | (std::signbit(value) ? 0x80 : 0));
}

}  // namespace treadle::core
