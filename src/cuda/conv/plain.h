#pragma once

#include "cuda/stream.h"

// For the kernels that give a thread to each output element.
namespace treadle::core::cuda {

// Integers are summed as unsigned ones, which wrap.
inline Source plain_source(std::string file, DType dtype) {
  const DType sum = is_integer(dtype) ? DType::u64 : dtype == DType::f64 ? DType::f64 : DType::f32;
  return Source{std::move(file)}.define("X", dtype).define("SUM", sum);
}

inline Launch plain_launch(const Call& call) {
  constexpr int kThreads = 128;
  return {.grid = {divide_up(call.out().count(), kThreads)}, .threads = kThreads};
}

}  // namespace treadle::core::cuda
