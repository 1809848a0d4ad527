#pragma once

// A thread turns one pair. Defines: T, TABLE and Y, the types; INTERLEAVED.
#include "cuda/attention/args.cuh"

namespace treadle::core::cuda {

struct RotaryArgs {
  HeadTensor x, cos, sin;
  void* y;
  uint32_t count;  // of pairs
  Divisor pairs, rows, heads;
};

#ifdef __CUDACC_RTC__

extern "C" __global__ void rotary(const __grid_constant__ RotaryArgs args) {
  begin_kernel();
  uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= args.count) return;
  const uint32_t pair = args.pairs.peel(index);
  Y* y = static_cast<Y*>(args.y) + int64_t{index} * 2 * args.pairs.value;
  const uint32_t row = args.rows.peel(index), head = args.heads.peel(index);
  const uint32_t first = INTERLEAVED ? 2 * pair : pair, second = first + (INTERLEAVED ? 1 : args.pairs.value);
  const auto table = [&](const HeadTensor& of, uint32_t column) {
    return widen(of.row<const TABLE>(index, head, row)[column * of.strides[3]]);
  };
  const T* x = args.x.row<const T>(index, head, row);
  const float a = widen(x[first]), b = widen(x[second]);
  y[first] = convert<Y>(a * table(args.cos, first) - b * table(args.sin, first));
  y[second] = convert<Y>(b * table(args.cos, second) + a * table(args.sin, second));
}

#endif

}  // namespace treadle::core::cuda
