#pragma once

// The start and the end of accumulators in the tensor cores' layout. Of a unit's 16 rows, a thread has row lane / 4 and
// the one 8 below it, and 8 values in each. Defines: HAS_RESIDUAL and RESIDUAL, its type; GATED, if it is a factor;
// RUN, how many channels a thread stores at once; POOL_ROWS and POOL_COLUMNS.
#include "cuda/conv/packs.cuh"

constexpr int kRun = RUN;
constexpr int kUnitAccumulators = 16;
constexpr int kPoolSize = POOL_ROWS * POOL_COLUMNS;

// A thread's values are counted through all units of a row. This gives a value's place among the thread's
// accumulators...
constexpr int accumulator_index(int lower, int value) { return value / 2 * 4 + lower * 2 + value % 2; }
// ...and this its channel, from the thread's first.
constexpr int channel_index(int value) { return value / kRun * 4 * kRun + value % kRun; }

__forceinline__ int first_channel(int column) { return column + threadIdx.x % 4 * kRun; }

// The output pixel that a row belongs to, and its place in that pixel's pooling block. A block's rows fall to one
// thread or, if there are four, to two that are 4 lanes apart.
struct RowPlace {
  int pixel, row = 0, column = 0;
};

constexpr RowPlace place_of(int row) {
  const int lower = row >> 3 & 1, pair = (row >> 4) * 8 + (row & 7);
  if (kPoolSize == 1) return {row};
  if (kPoolSize == 4) return {pair >> 1, lower, pair & 1};
  return POOL_ROWS == 2 ? RowPlace{pair, lower, 0} : RowPlace{pair, 0, lower};
}

// Where a thread's first channel of a row lies in the output, and how many channels the output has from there on.
struct OutputRow {
  int64_t offset;
  int room;

  static __forceinline__ OutputRow at(int64_t pixel_offset, bool exists, int column, const Epilogue& out) {
    return {pixel_offset + first_channel(column), exists ? out.channels - first_channel(column) : 0};
  }
};

using OutputRows = Pack<OutputRow, 2>;

// Accumulators start as the bias and the residual, whose latency then overlaps that of the first operands.
template <int kUnits>
__forceinline__ void start_accumulators(float* accumulators, const Epilogue& out, const float* bias,
                                        const OutputRows& rows, int column) {
  using Residuals = Pack<RESIDUAL, kRun>;
  constexpr int kValues = kUnits * 8;
  Residuals residuals[kValues / kRun][2];
#pragma unroll
  for (int i = 0; HAS_RESIDUAL && !GATED && i < 2 * kValues / kRun; ++i) {
    const OutputRow& row = rows.at[i % 2];
    const int channel = channel_index(i / 2 * kRun);
    const RESIDUAL* from = static_cast<const RESIDUAL*>(out.residual) + row.offset + channel;
    residuals[i / 2][i % 2] = load_if(channel < row.room, reinterpret_cast<const Residuals*>(from));
  }
  constexpr int kBiases = kRun < 4 ? kRun : 4;
#pragma unroll
  for (int first = 0; first < kValues; first += kBiases) {
    float biases[kBiases];
    load_pack<kBiases>(bias + first_channel(column) + channel_index(first), biases);
#pragma unroll
    for (int i = 0; i < 2 * kBiases; ++i) {
      const int lower = i / kBiases, value = first + i % kBiases;
      float& sum = accumulators[accumulator_index(lower, value)] = biases[i % kBiases];
      if (HAS_RESIDUAL && !GATED) sum += widen(residuals[value / kRun][lower].at[value % kRun]);
    }
  }
}

using Run = Pack<Y, kRun>;

template <class Value>
__forceinline__ Run finished_run(const Value* accumulators, int lower, int first, const Epilogue& out,
                                 const OutputRow& row) {
  using Gates = Pack<RESIDUAL, kRun>;
  const RESIDUAL* from = static_cast<const RESIDUAL*>(out.residual) + row.offset + channel_index(first);
  const Gates gates = load_if(GATED && channel_index(first) < row.room, reinterpret_cast<const Gates*>(from));
  float values[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i)
    values[i] = accumulators[accumulator_index(lower, first + i)] * (GATED ? widen(gates.at[i]) : 1);
  return activated(values, out);
}

__forceinline__ void store_run(const Run& run, int first, const OutputRow& row, const Epilogue& out) {
  auto* to = reinterpret_cast<Bits<sizeof(Run)>*>(static_cast<Y*>(out.y) + row.offset + channel_index(first));
  if (channel_index(first) < row.room) *to = __builtin_bit_cast(Bits<sizeof(Run)>, run);
}

// The run of the thread that has the other half of a pooling block.
__forceinline__ Run partner_run(const Run& run) {
  auto bits = __builtin_bit_cast(Bits<sizeof(Run)>, run);
#pragma unroll
  for (auto& word : bits.at) word = __shfl_xor_sync(~0U, word, 4);
  return __builtin_bit_cast(Run, bits);
}

// The whole warp calls it.
template <int kUnits>
__forceinline__ void finish_accumulators(const float* accumulators, const Epilogue& out, const OutputRows& rows) {
#pragma unroll
  for (int first = 0; first < kUnits * 8; first += kRun) {
    Run upper = finished_run(accumulators, 0, first, out, rows.at[0]);
    const Run lower = finished_run(accumulators, 1, first, out, rows.at[1]);
    if constexpr (kPoolSize > 1) upper = extremes<true>(upper, lower);
    if constexpr (kPoolSize == 4) upper = extremes<true>(upper, partner_run(upper));
    if (kPoolSize < 4 || (threadIdx.x & 4) == 0) store_run(upper, first, rows.at[0], out);
    if constexpr (kPoolSize == 1) store_run(lower, first, rows.at[1], out);
  }
}
