#pragma once

// What the host and the kernels share. A .cuh that holds only such types may be included from either side.

#ifdef __CUDACC_RTC__
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
#else
#include <cstdint>
#endif

namespace treadle::core::cuda {

template <class T>
constexpr T divide_up(T a, int64_t b) {
  return (a + static_cast<T>(b) - 1) / static_cast<T>(b);
}

template <class T>
constexpr T round_up(T a, int64_t b) {
  return divide_up(a, b) * static_cast<T>(b);
}

// Divides numbers below 2^31 with a multiplication and a shift.
struct Divisor {
  uint32_t value = 1, multiplier = 1, shift = 0;

  Divisor() = default;
  // From 1 to 2^31; 0 is taken as 1.
  constexpr explicit Divisor(int64_t divisor) : value(divisor > 0 ? static_cast<uint32_t>(divisor) : 1) {
    while ((uint64_t{1} << shift) < value) ++shift;
    multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1);
  }

  constexpr uint32_t quotient(uint32_t n) const {
    return (static_cast<uint32_t>(uint64_t{n} * multiplier >> 32) + n) >> shift;
  }
  constexpr uint32_t remainder(uint32_t n) const { return n - quotient(n) * value; }
  // Leaves the quotient in `n` and returns the remainder: one coordinate of a row-major index, from the last.
  constexpr uint32_t peel(uint32_t& n) const {
    const uint32_t rest = remainder(n);
    n = quotient(n);
    return rest;
  }
};

// Host memory in which a kernel leaves word of an index that is out of range.
struct FaultRecord {
  const void* node;
  int64_t index, size;
};

struct Fault {
  FaultRecord* record;
  const void* node;
};

}  // namespace treadle::core::cuda
