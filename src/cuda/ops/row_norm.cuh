#pragma once

// LayerNorm over rows of a fixed width, which LANES lanes hold in registers. Defines: those; X and Y, the types; WIDTH;
// CHUNK, how many elements move at once; CENTRED; STORES_FLOATS; and to store bytes, QUANTIZE, a function.
#include "cuda/device/quantize.cuh"

namespace treadle::core::cuda {

struct RowNormArgs {
  const void* x;
  void* y;
  const float *scale, *shift;
  int64_t rows;
  float epsilon;
  void* bytes;
  ByteScale levels;
};

#ifdef __CUDACC_RTC__

constexpr int kChunks = divide_up(WIDTH / CHUNK, LANES);
// The constants are fetched ahead where registers allow.
constexpr bool kHoldsConstants = kChunks * CHUNK <= 32;

extern "C" __global__ void row_norm(const __grid_constant__ RowNormArgs args) {
  const int64_t wanted = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) / LANES, row = min(wanted, args.rows - 1);
  const auto column = [](int chunk) { return (chunk * LANES + threadIdx.x % LANES) * CHUNK; };
  const auto exists = [&](int chunk) { return (chunk + 1) * LANES * CHUNK <= WIDTH || column(chunk) < WIDTH; };
  float values[kChunks][CHUNK] = {}, scales[kChunks][CHUNK], shifts[kChunks][CHUNK];
  const auto load_constants = [&](int chunk) {
    load_pack<CHUNK>(args.scale + column(chunk), scales[chunk]);
    load_pack<CHUNK>(args.shift + column(chunk), shifts[chunk]);
  };
#pragma unroll
  for (int chunk = 0; kHoldsConstants && chunk < kChunks; ++chunk) {
    if (exists(chunk)) load_constants(chunk);
  }
  begin_kernel();
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    if (exists(chunk)) load_pack<CHUNK>(static_cast<const X*>(args.x) + row * WIDTH + column(chunk), values[chunk]);
  }
  float sums[CHUNK] = {}, squares[CHUNK] = {};
  const auto average = [](const float(&parts)[CHUNK]) {
    float total = 0;
#pragma unroll
    for (const float part : parts) total += part;
    return warp_sum<LANES>(total) / WIDTH;
  };
#pragma unroll
  for (int i = 0; i < kChunks * CHUNK; ++i) sums[i % CHUNK] += values[i / CHUNK][i % CHUNK];
  const float mean = CENTRED ? average(sums) : 0;
#pragma unroll
  for (int i = 0; i < kChunks * CHUNK; ++i) {
    const float value = values[i / CHUNK][i % CHUNK] -= mean;
    if (exists(i / CHUNK)) squares[i % CHUNK] += value * value;
  }
  const float factor = 1 / sqrtf(average(squares) + args.epsilon);
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    if (!exists(chunk) || wanted != row) continue;
    if (!kHoldsConstants) load_constants(chunk);
#pragma unroll
    for (int i = 0; i < CHUNK; ++i) values[chunk][i] = values[chunk][i] * factor * scales[chunk][i] + shifts[chunk][i];
    const int64_t offset = row * WIDTH + column(chunk);
    if (STORES_FLOATS) store_pack<CHUNK>(static_cast<Y*>(args.y) + offset, values[chunk]);
#ifdef QUANTIZE
    const auto bytes = QUANTIZE(values[chunk], args.levels);
    *reinterpret_cast<Pack<uint8_t, CHUNK>*>(static_cast<char*>(args.bytes) + offset) =
        __builtin_bit_cast(Pack<uint8_t, CHUNK>, bytes);
#endif
  }
}

#endif

}  // namespace treadle::core::cuda
