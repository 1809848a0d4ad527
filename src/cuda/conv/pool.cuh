// FusedPool, one output pixel to a thread. Defines: AVERAGE, COUNT_PADS.
#include "cuda/conv/window.cuh"

// How many elements of a window that starts at `start` lie before `end`.
__forceinline__ int count_before(int end, int start, int size, int dilation) {
  return min(size, divide_up(end - start, dilation));
}

extern "C" __global__ void __launch_bounds__(128) pool(const __grid_constant__ WindowArgs args) {
  constexpr int kTaps = SIZE_ROWS * SIZE_COLUMNS, kBatch = kTaps < 9 ? kTaps : 9;  // loads in flight
  const WindowThread thread(args);
  begin_kernel();
  if (!thread.has_work) return;
  const XPack padding = repeated<WIDTH>(AVERAGE ? 0 : sizeof(X) == 1 ? (kSame<X, int8_t> ? -128 : 0) : -infinity());
  XPack result = padding;
  float accumulators[WIDTH] = {};
  int count = 0;
#pragma unroll 1
  for (int first = 0; first < kTaps; first += kBatch) {
    XPack packs[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int tap = first + i, row = tap / SIZE_COLUMNS * DILATION_ROWS,
                column = tap % SIZE_COLUMNS * DILATION_COLUMNS;
      const bool valid = tap < kTaps && thread.in_input(row, column);
      packs[i] = load_if(valid, thread.input(row, column), padding);
      count += valid;
    }
#pragma unroll
    for (const XPack& pack : packs) {
      if (!AVERAGE) result = extremes<true>(result, pack);
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) accumulators[c] += widen(pack.at[c]);
    }
  }
  if (COUNT_PADS) {
    count = count_before(args.rows.input + args.rows.pad_end, thread.top, SIZE_ROWS, DILATION_ROWS) *
            count_before(args.columns.input + args.columns.pad_end, thread.left, SIZE_COLUMNS, DILATION_COLUMNS);
  }
  if (AVERAGE) {
#pragma unroll
    for (float& sum : accumulators) sum /= max(count, 1);
    store_pack<WIDTH>(result.at, accumulators);
  }
  *reinterpret_cast<XPack*>(static_cast<X*>(args.out.y) + thread.output_offset(0, 0)) = result;
}
