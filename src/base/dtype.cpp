#include "base/dtype.h"

#include <bit>
#include <cmath>

namespace treadle::core {

DType dtype_from_number(int64_t number) {
  require(number >= 0 && number < kDTypeCount, "{} is not the number of an element type", number);
  return static_cast<DType>(number);
}

// Scaling by 2^112 moves between the two exponent biases, and makes the hardware handle subnormals.
float half_to_float(uint16_t bits) {
  const uint32_t magnitude = (bits & 0x7fffU) << 13;
  const bool finite = (bits & 0x7c00) != 0x7c00;
  const float value =
      finite ? std::bit_cast<float>(magnitude) * 0x1p112F : std::bit_cast<float>(magnitude | 0x7f800000U);
  return (bits & 0x8000) != 0 ? -value : value;
}

uint16_t float_to_half(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520.F) return sign | 0x7c00;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  const auto bits = std::bit_cast<uint32_t>(magnitude * 0x1p-112F);
  return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}

float bfloat_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return bits >> 16 | 0x40;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace treadle::core
