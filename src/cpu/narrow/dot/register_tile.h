#pragma once

#include "cpu/narrow/dot/target.h"
#include "cpu/narrow/microkernels.h"

// The register tile of every dot-product instruction, to be included inside a target. `Dot` has:
//
//   Vector, kLanes, kVectors   a register of accumulators, and how many of them wide a tile is
//   kGroup, kWeightBytes       the depth of one step, which is four bytes of input, and the size of a column's weights
//   zero, broadcast, load, add_dot, store
//   kSaturates                 optional: it takes the panel's SplitSteps too
//   add_row                    optional: add_dot for a whole row, where the order of instructions matters
namespace treadle::core::cpu {

template <class Dot, int kRows, int kVectors>
[[gnu::always_inline]] inline void add_step(typename Dot::Vector (&accumulators)[kRows][kVectors],
                                            const char* const (&a)[kRows], int64_t k, const char* b) {
  typename Dot::Vector weights[kVectors];
  TREADLE_UNROLLED
  for (int v = 0; v < kVectors; ++v) weights[v] = Dot::load(b + v * Dot::kLanes * Dot::kWeightBytes);
  TREADLE_UNROLLED
  for (int r = 0; r < kRows; ++r) {
    const typename Dot::Vector x = Dot::broadcast(a[r] + k);
    if constexpr (requires { Dot::add_row(accumulators[r], x, weights); }) {
      Dot::add_row(accumulators[r], x, weights);
    } else {
      TREADLE_UNROLLED
      for (int v = 0; v < kVectors; ++v) accumulators[r][v] = Dot::add_dot(accumulators[r][v], x, weights[v]);
    }
  }
}

template <class Dot, int kRows, int kVectors>
void multiply_tile(PanelGemm& gemm, int64_t row) {
  constexpr int64_t kVectorBytes = Dot::kLanes * Dot::kWeightBytes;
  typename Dot::Vector accumulators[kRows][kVectors];
  const char* a[kRows];
  TREADLE_UNROLLED
  for (int r = 0; r < kRows; ++r) {
    a[r] = gemm.a + (row + r) * gemm.a_stride;
    TREADLE_UNROLLED
    for (int v = 0; v < kVectors; ++v) accumulators[r][v] = Dot::zero();
  }
  const char *b = gemm.b, *ahead = gemm.ahead;
  const int64_t end = gemm.depth / Dot::kGroup * 4,
                ahead_step = gemm.ahead_step < kLineBytes ? gemm.ahead_step : kLineBytes;
  for (int64_t k = 0; k < end; k += 4, b += kVectors * kVectorBytes) {
    if constexpr (kRows > 2) __builtin_prefetch(ahead += ahead_step, 0, 2);
    add_step<Dot>(accumulators, a, k, b);
  }
  if constexpr (requires { Dot::kSaturates; }) {
    b = gemm.split.weights;
    for (const int32_t k : gemm.split.depths) {
      add_step<Dot>(accumulators, a, k, b);
      b += kVectors * kVectorBytes;
    }
  }
  gemm.ahead = ahead;
  char* c = gemm.c + row * kStripColumns * 4;
  TREADLE_UNROLLED
  for (int r = 0; r < kRows; ++r) {
    TREADLE_UNROLLED
    for (int v = 0; v < kVectors; ++v) Dot::store(accumulators[r][v], c + (r * kStripColumns + v * Dot::kLanes) * 4);
  }
}

template <class Dot, int kVectors = Dot::kVectors>
void multiply_panel(PanelGemm& gemm) {
  if constexpr (kVectors > 1) {
    if (gemm.width < int64_t{kVectors} * Dot::kLanes) return multiply_panel<Dot, kVectors - 1>(gemm);
  }
  constexpr void (*kTiles[kTileRows])(PanelGemm&, int64_t) = {
      multiply_tile<Dot, 1, kVectors>, multiply_tile<Dot, 2, kVectors>, multiply_tile<Dot, 3, kVectors>,
      multiply_tile<Dot, 4, kVectors>, multiply_tile<Dot, 5, kVectors>, multiply_tile<Dot, 6, kVectors>};
  for (int64_t row = 0, height = 0; row < gemm.rows; row += height) {
    const int64_t left = gemm.rows - row;
    // Two tiles of middling height beat a full one and a thin one.
    height = left <= kTileRows ? left : left < kTileRows + 3 ? left / 2 : kTileRows;
    kTiles[height - 1](gemm, row);
  }
}

}  // namespace treadle::core::cpu
