#pragma once

#include <cstdint>
#include <string>

namespace treadle::core {

// Engine files store these numbers: append only.
enum class Precision : uint8_t { fp32, tf32, fp16, bf16 };

inline std::string to_string(Precision precision) {
  constexpr const char* kNames[] = {"fp32", "tf32", "fp16", "bf16"};
  return kNames[static_cast<int>(precision)];
}

}  // namespace treadle::core
