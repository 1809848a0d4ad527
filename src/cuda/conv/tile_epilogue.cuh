#pragma once

// How a whole tile's accumulators start and end.
#include "cuda/conv/tile.cuh"
#if SCALED
#include "cuda/conv/scaled_epilogue.cuh"
#endif

__forceinline__ OutputRows output_rows(const GemmArgs& args, const Tile& tile, int strip, int unit = 0) {
  OutputRows rows;
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const int pixel = place_of(tile.row + strip_row(strip) + lower * 8 + threadIdx.x % 32 / 4).pixel;
    rows.at[lower] = OutputRow::at(tile.batch * args.y_batch_stride + int64_t{pixel} * args.out.stride,
                                   pixel < args.pixels, tile.column + unit * kUnitColumns, args.out);
  }
  return rows;
}

__forceinline__ const float* bias_of(const GemmArgs& args, const Tile& tile) {
  return args.out.bias + tile.batch * round_up(args.out.channels, kUnitColumns);
}

#if SCALED

// A residual can only be added after the scale. As much of it as the registers hold is fetched before the MMAs, and
// the rest into L2, to follow as the finished units make room.
class TileEpilogue {
 public:
  __forceinline__ void start(Accumulators& accumulators, const GemmArgs& args, const Tile& tile) {
    if (const int lane = threadIdx.x % 32; lane < 2 * kStripUnits) {
      const float* vector = lane % 2 == 0 ? args.out.bias : args.scales.scale;
      asm volatile("prefetch.global.L1 [%0];" ::"l"(vector + tile.column + lane / 2 * kUnitColumns));
    }
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
      for (Accumulator& value : accumulators[strip]) value = 0;
      if (!HAS_RESIDUAL) continue;
      const OutputRows rows = output_rows(args, tile, strip);
#pragma unroll
      for (int unit = 0; unit < kHeldUnits; ++unit) residuals_[unit][strip].load(args.out, rows, unit);
      prefetch_rest(args.out, rows);
    }
  }

  __forceinline__ void finish(const Accumulators& accumulators, const GemmArgs& args, const Tile& tile) {
    OutputRows rows[kStrips];
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) rows[strip] = output_rows(args, tile, strip);
    const auto loaded_for = [](int unit) { return unit < 0 ? kHeldUnits : max(kHeldUnits, 1) + 2 * unit; };
#pragma unroll
    for (int unit = 0; unit < kStripUnits; ++unit) {
#pragma unroll
      for (int i = 0; i < kStripUnits * kStrips; ++i) {
        const int next = i / kStrips, strip = i % kStrips;
        if (next >= loaded_for(unit - 1) && next < loaded_for(unit))
          residuals_[next][strip].load(args.out, rows[strip], next);
      }
      finish_scaled<kStrips>([&](int strip, int index) { return accumulators[strip][index]; }, residuals_[unit], rows,
                             args.out, args.scales, tile.column, unit);
    }
  }

  static __forceinline__ void finish_unit(const float* totals, const GemmArgs& args, const OutputRows& rows,
                                          int column) {
    UnitResiduals residuals;
    residuals.load(args.out, rows, 0);
    finish_scaled<1>([&](int, int index) { return totals[index]; }, &residuals, &rows, args.out, args.scales, column,
                     0);
  }

 private:
  static constexpr int kWorkingRegisters = 40, kUnitRegisters = kStrips * sizeof(UnitResiduals) / 4;
  static constexpr int kRoom = (kConsumerRegisters - kAccumulatorRegisters - kWorkingRegisters) / kUnitRegisters;
  static constexpr int kHeldUnits = kRoom < 0 ? 0 : kRoom < kStripUnits ? kRoom : kStripUnits;

  // A row's four threads take a cache line each.
  static __forceinline__ void prefetch_rest(const Epilogue& out, const OutputRows& rows) {
    constexpr int kLineChannels = 128 / sizeof(RESIDUAL);
    const int lane = threadIdx.x % 4, channel = kHeldUnits * kUnitColumns + lane * kLineChannels;
#pragma unroll
    for (const OutputRow& row : rows.at) {
      if (kHeldUnits < kStripUnits && channel < COLUMNS && channel < row.room)
        prefetch(static_cast<const RESIDUAL*>(out.residual) + row.offset + channel);
    }
  }

  UnitResiduals residuals_[kStripUnits][kStrips];
};

#else

// With no scale to apply, the bias and the residual can come first, while the operands are on their way.
struct TileEpilogue {
  __forceinline__ void start(Accumulators& accumulators, const GemmArgs& args, const Tile& tile) const {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
#if PACKED
      if (blockIdx.y == 0) {
        start_accumulators<kStripUnits>(accumulators[strip], args.out, bias_of(args, tile),
                                        output_rows(args, tile, strip), tile.column);
        continue;
      }
#endif
#pragma unroll
      for (Accumulator& value : accumulators[strip]) value = 0;
    }
  }

  __forceinline__ void finish(const Accumulators& accumulators, const GemmArgs& args, const Tile& tile) const {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip)
      finish_accumulators<kStripUnits>(accumulators[strip], args.out, output_rows(args, tile, strip));
  }

  static __forceinline__ void finish_unit(const float* totals, const GemmArgs& args, const OutputRows& rows, int) {
    finish_accumulators<1>(totals, args.out, rows);
  }
};

#endif
