#pragma once

// The end of a GEMM of quantised operands, as lower/quantized.h has it. Defines: ROUNDS; DEQUANTIZE, the function for a
// residual of bytes.
#include "cuda/conv/epilogue.cuh"
#include "cuda/device/quantize.cuh"

// A thread's residuals in one unit of a strip.
struct UnitResiduals {
  Pack<RESIDUAL, kRun> at[8 / kRun][2];

  __forceinline__ void load(const Epilogue& out, const OutputRows& rows, int unit) {
#pragma unroll
    for (int i = 0; HAS_RESIDUAL && i < 2 * 8 / kRun; ++i) {
      const OutputRow& row = rows.at[i % 2];
      const int channel = channel_index(unit * 8 + i / 2 * kRun);
      const RESIDUAL* from = static_cast<const RESIDUAL*>(out.residual) + row.offset + channel;
      at[i / 2][i % 2] = load_if(channel < row.room, reinterpret_cast<const Pack<RESIDUAL, kRun>*>(from));
    }
  }
};

// Those that go with a run of the thread's values. As constants, they may be fetched ahead of earlier stores.
__forceinline__ void load_per_channel(const float* vector, int column, int first, float (&values)[kRun]) {
  const float* from = vector + first_channel(column) + channel_index(first);
#pragma unroll
  for (int i = 0; i < kRun; i += 4) {
    if constexpr (kRun >= 4) {
      asm("ld.global.nc.v4.f32 {%0, %1, %2, %3}, [%4];"
          : "=f"(values[i]), "=f"(values[i + 1]), "=f"(values[i + 2]), "=f"(values[i + 3])
          : "l"(from + i));
    } else {
      load_pack<kRun>(from, values);
    }
  }
}

// One unit of each of kCount strips, which share its scales. accumulator(strip, index) counts through all units.
template <int kCount, class Accumulator>
__forceinline__ void finish_scaled(Accumulator accumulator, const UnitResiduals* residuals, const OutputRows* rows,
                                   const Epilogue& out, const Scales& scales, int column, int unit) {
#pragma unroll
  for (int run = 0; run < 8 / kRun; ++run) {
    const int first = unit * 8 + run * kRun;
    float scale[kRun], bias[kRun], post_scale[kRun], post_bias[kRun];
    load_per_channel(scales.scale, column, first, scale);
    load_per_channel(out.bias, column, first, bias);
    if (ROUNDS) load_per_channel(scales.post_scale, column, first, post_scale);
    if (ROUNDS) load_per_channel(scales.post_bias, column, first, post_bias);
#pragma unroll
    for (int row = 0; row < 2 * kCount; ++row) {
      const int strip = row / 2, lower = row % 2;
      float values[kRun];
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        float value = static_cast<float>(accumulator(strip, accumulator_index(lower, first + i))) * scale[i] + bias[i];
        if (ROUNDS) value = rint_small(fminf(fmaxf(value, scales.low), scales.high)) * post_scale[i] + post_bias[i];
#ifdef DEQUANTIZE
        value += DEQUANTIZE(residuals[strip].at[run][lower], i, scales.residual);
#else
        if (HAS_RESIDUAL) value += widen(residuals[strip].at[run][lower].at[i]);
#endif
        values[i] = value;
      }
      store_run(activated(values, out), first, rows[strip].at[lower], out);
    }
  }
}
