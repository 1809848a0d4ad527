#include "treadle/enums.h"

namespace treadle {

std::string to_string(DType dtype) {
  constexpr const char* kNames[] = {"float32", "float16", "bfloat16", "float64", "int8",   "int16", "int32",
                                    "int64",   "uint8",   "uint16",   "uint32",  "uint64", "bool"};
  return kNames[static_cast<int>(dtype)];
}

std::string to_string(Precision precision) {
  constexpr const char* kNames[] = {"fp32", "tf32", "fp16", "bf16", "int8", "fp8"};
  return kNames[static_cast<int>(precision)];
}

std::string to_string(Device device) {
  constexpr const char* kNames[] = {"auto", "cpu", "cuda", "reference"};
  return kNames[static_cast<int>(device)];
}

}  // namespace treadle
