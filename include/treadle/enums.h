#pragma once

#include <cstdint>
#include <string>

namespace treadle {

// Engine files store the numbers of these two: append only.
enum class DType : uint8_t { f32, f16, bf16, f64, i8, i16, i32, i64, u8, u16, u32, u64, boolean };
enum class Precision : uint8_t { fp32, tf32, fp16, bf16, int8, fp8 };

// `automatic` takes a GPU if there is one. `reference` is slow and exact.
enum class Device : uint8_t { automatic, cpu, cuda, reference };

// Where a tensor's data lies.
enum class Place : uint8_t { host, gpu };

constexpr int size_of(DType dtype) {
  constexpr int kSizes[] = {4, 2, 2, 8, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return kSizes[static_cast<int>(dtype)];
}

// NumPy's spelling: "float32", "int64", "bool".
std::string to_string(DType dtype);
// The command line's spellings.
std::string to_string(Precision precision);
std::string to_string(Device device);

}  // namespace treadle
