#pragma once

// The end of a GEMM of quantised operands, as lower/quantized.h has it. Defines: ROUNDS; DEQUANTIZE(r), which gives a
// residual as a float; QUANTIZE(x), unless Y is a float type.
#include "cuda/conv/epilogue.cuh"
#include "cuda/device/quantize.cuh"

// Those that go with a run of the thread's values.
__forceinline__ void load_per_channel(const float* vector, int column, int first, float (&values)[kRun]) {
  constexpr int kAtOnce = kRun < 4 ? kRun : 4;
#pragma unroll
  for (int i = 0; i < kRun; i += kAtOnce)
    load_pack<kAtOnce>(vector + first_channel(column) + channel_index(first) + i, values + i);
}

// The whole warp calls it.
template <int kUnits, class Value>
__forceinline__ void finish_scaled(const Value* accumulators, const Epilogue& out, const Scales& scales,
                                   const OutputRows& rows, int column) {
  using Residuals = Pack<RESIDUAL, kRun>;
  Residuals residuals[kUnits * 8 / kRun][2] = {};
#pragma unroll
  for (int i = 0; HAS_RESIDUAL && i < 2 * kUnits * 8 / kRun; ++i) {
    const OutputRow& row = rows.at[i % 2];
    const int channel = channel_index(i / 2 * kRun);
    const RESIDUAL* from = static_cast<const RESIDUAL*>(out.residual) + row.offset + channel;
    residuals[i / 2][i % 2] = load_if(channel < row.room, reinterpret_cast<const Residuals*>(from));
  }
#pragma unroll
  for (int first = 0; first < kUnits * 8; first += kRun) {
    float scale[kRun], bias[kRun], post_scale[kRun], post_bias[kRun];
    load_per_channel(scales.scale, column, first, scale);
    load_per_channel(out.bias, column, first, bias);
    if (ROUNDS) load_per_channel(scales.post_scale, column, first, post_scale);
    if (ROUNDS) load_per_channel(scales.post_bias, column, first, post_bias);
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      float values[kRun];
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        float value = static_cast<float>(accumulators[accumulator_index(lower, first + i)]) * scale[i] + bias[i];
        if (ROUNDS) value = rint_small(fminf(fmaxf(value, scales.low), scales.high)) * post_scale[i] + post_bias[i];
        values[i] = HAS_RESIDUAL ? value + DEQUANTIZE(residuals[first / kRun][lower].at[i]) : value;
      }
#ifdef QUANTIZE
#pragma unroll
      for (float& value : values) {
#ifdef ACTIVATE
        value = ACTIVATE(value);
#else
        value = fminf(fmaxf(value, out.low), out.high);
#endif
      }
      store_run(QUANTIZE(values, scales.output), first, rows.at[lower], out);
#else
      store_run(activated(values, out), first, rows.at[lower], out);
#endif
    }
  }
}
