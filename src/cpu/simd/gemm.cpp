#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

// The most rows of a panel that one pass takes, so that they stay in the cache beside those being fetched.
constexpr int64_t kPassDepth = 512;
constexpr int64_t kNoOffset = 0;

// One visit of every row to part of a panel.
struct Pass {
  const Gemm* gemm;
  const float* a;
  const int64_t* run_offsets;
  int64_t runs, run_length;
  const float* b;
  int64_t columns;
  Out c;
  const float* bias;
  In addend;
  const Epilogue* bounds;
  // The weights that come next are fetched a little at each step, so that memory works while the multipliers do.
  const char* ahead;
  int64_t ahead_step;
};

template <int kRows, int kVectors>
using Accumulators = Vec[kRows][kVectors];

template <int kRows, int kVectors>
HWY_INLINE void multiply_step(const float* const (&a)[kRows], int64_t k, const float* b,
                              Accumulators<kRows, kVectors>& accumulators) {
  Vec weights[kVectors];
  TREADLE_UNROLL
  for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
  TREADLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vec x = splat(a[r][k]);
    TREADLE_UNROLL
    for (int v = 0; v < kVectors; ++v) accumulators[r][v] = hn::MulAdd(x, weights[v], accumulators[r][v]);
  }
}

// body(acc, row, column) for each vector of a tile.
template <int kRows, int kVectors, class Body>
HWY_INLINE void for_accumulators(Accumulators<kRows, kVectors>& accumulators, const Body& body) {
  TREADLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    TREADLE_UNROLL
    for (int v = 0; v < kVectors; ++v) body(accumulators[r][v], r, v * kLanes);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void accumulate(Pass& pass, const float* const (&a)[kRows], Accumulators<kRows, kVectors>& accumulators) {
  constexpr int kWidth = kVectors * kLanes;
  // A small tile has too few accumulators to hide the multiplier's latency, so odd steps get accumulators of their own.
  constexpr bool kAlternates = kRows * kVectors <= 4;
  Accumulators<kRows, kVectors> odd;
  if constexpr (kAlternates) for_accumulators(odd, [](Vec& acc, int, int) TREADLE_VECTOR_LAMBDA { acc = zero(); });
  const float* b = pass.b;
  const char* ahead = pass.ahead;
  const int64_t ahead_step = pass.ahead_step;
  for (int64_t run = 0; run < pass.runs; ++run) {
    int64_t k = pass.run_offsets[run];
    const int64_t end = k + pass.run_length;
    if constexpr (kAlternates) {
      for (; k + 2 <= end; k += 2, b += 2 * kWidth) {
        multiply_step(a, k, b, accumulators);
        multiply_step(a, k + 1, b + kWidth, odd);
      }
    }
    for (; k < end; ++k, b += kWidth) {
      if constexpr (kRows > 2 && kVectors == kTileVectors) __builtin_prefetch(ahead += ahead_step, 0, 2);
      multiply_step(a, k, b, accumulators);
    }
  }
  pass.ahead = ahead;
  if constexpr (kAlternates) {
    for_accumulators(accumulators,
                     [&](Vec& acc, int r, int column) TREADLE_VECTOR_LAMBDA { acc += odd[r][column / kLanes]; });
  }
}

template <int kRows, int kVectors>
HWY_INLINE void write_tile(const Pass& pass, int64_t row, Accumulators<kRows, kVectors>& accumulators) {
  constexpr int kLast = (kVectors - 1) * kLanes;
  const Part last(pass.columns - kLast);
  if (pass.addend.data != nullptr) {
    const In addend{pass.addend[row], pass.addend.stride};
    for_accumulators(accumulators, [&](Vec& acc, int r, int column) TREADLE_VECTOR_LAMBDA {
      acc += column == kLast ? last.load(addend[r] + column) : load(addend[r] + column);
    });
  }
  if (pass.bounds != nullptr) {
    const float low = pass.bounds->low, high = pass.bounds->high;
    for_accumulators(accumulators, [&](Vec& acc, int, int) TREADLE_VECTOR_LAMBDA { acc = clamp(acc, low, high); });
  }
  const Out c{pass.c[row], pass.c.stride};
  for_accumulators(accumulators, [&](Vec& acc, int r, int column) TREADLE_VECTOR_LAMBDA {
    column == kLast ? last.store(acc, c[r] + column) : store(acc, c[r] + column);
  });
}

template <int kRows, int kVectors>
void multiply_tiles(Pass& pass, Range rows) {
  const Gemm& gemm = *pass.gemm;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    const float* a[kRows];
    TREADLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      a[r] = pass.a + (gemm.row_offsets ? gemm.row_offsets[row + r] : (row + r) * gemm.a.stride);
    }
    Accumulators<kRows, kVectors> accumulators;
    for_accumulators(accumulators, [&](Vec& acc, int r, int column) TREADLE_VECTOR_LAMBDA {
      acc = r > 0 ? accumulators[0][column / kLanes] : pass.bias ? load(pass.bias + column) : zero();
    });
    accumulate(pass, a, accumulators);
    write_tile(pass, row, accumulators);
  }
}

using Tiles = void (*)(Pass&, Range);

template <int kVectors>
constexpr Tiles kTilesOfWidth[kTileRows] = {multiply_tiles<1, kVectors>, multiply_tiles<2, kVectors>,
                                            multiply_tiles<3, kVectors>, multiply_tiles<4, kVectors>,
                                            multiply_tiles<5, kVectors>, multiply_tiles<6, kVectors>};
constexpr const Tiles* kTiles[] = {kTilesOfWidth<1>, kTilesOfWidth<2>, kTilesOfWidth<HWY_MIN(3, kTileVectors)>,
                                   kTilesOfWidth<kTileVectors>};

// Rows cut into tiles whose heights differ by at most one, which beats full tiles and a thin remainder.
struct GemmTiles {
  int64_t rows, height, tall_rows = 0, ahead_step = kLine * sizeof(float);

  explicit GemmTiles(int64_t count) : rows(count), height(count) {
    if (rows <= kTileRows) return;
    const int64_t tiles = divide_up(rows, kTileRows);
    height = rows / tiles;
    tall_rows = rows % tiles * (height + 1);
    ahead_step = HWY_MIN(ahead_step, divide_up(kPanel * sizeof(float), tiles));
  }

  HWY_INLINE void run(Pass& pass) const {
    const Tiles* tiles = kTiles[(pass.columns - 1) / kLanes];
    if (tall_rows > 0) tiles[height](pass, {0, tall_rows});
    tiles[height - 1](pass, {tall_rows, rows});
  }
};

// A deep panel goes in several passes, each adding to the one before.
void multiply_deep_panel(Pass pass, const GemmTiles& tiles) {
  const Pass whole = pass;
  const int64_t width = round_up(whole.columns, kLanes);
  const int64_t pieces = divide_up(whole.run_length, kPassDepth);
  const int64_t runs_per_pass = HWY_MAX(kPassDepth / whole.run_length, 1);
  for (int64_t run = 0; run < whole.runs; run += runs_per_pass) {
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const Range along = share(whole.run_length, piece, pieces);
      pass.a = whole.a + along.begin;
      pass.run_offsets = whole.run_offsets + run;
      pass.runs = HWY_MIN(runs_per_pass, whole.runs - run);
      pass.run_length = along.size();
      pass.bounds = run + pass.runs == whole.runs && piece + 1 == pieces ? whole.bounds : nullptr;
      const float* next = pass.b + pass.runs * pass.run_length * width;
      pass.ahead = reinterpret_cast<const char*>(next);
      tiles.run(pass);
      pass.b = next;
      pass.bias = nullptr;
      pass.addend = pass.c;
    }
  }
}

void multiply(const Gemm& gemm) {
  const int64_t depth = gemm.b.depth, panels = divide_up(gemm.columns.size(), kPanel);
  const GemmTiles tiles(gemm.rows);
  Pass pass;
  pass.gemm = &gemm;
  pass.a = gemm.a.data;
  pass.run_offsets = gemm.run_offsets ? gemm.run_offsets : &kNoOffset;
  pass.runs = gemm.runs;
  pass.run_length = gemm.runs == 1 ? depth : depth / gemm.runs;
  pass.bounds = gemm.epilogue && gemm.epilogue->clamps ? gemm.epilogue : nullptr;
  pass.ahead_step = tiles.ahead_step;
  for (int64_t i = 0; i < panels; ++i) {
    const int64_t column = (gemm.backwards ? panels - 1 - i : i) * kPanel;
    pass.b = gemm.b.data + (gemm.columns.begin + column) * depth;
    pass.ahead = reinterpret_cast<const char*>(pass.b + (gemm.backwards ? -kPanel : kPanel) * depth);
    pass.columns = HWY_MIN(kPanel, gemm.columns.size() - column);
    pass.c = gemm.c.from(0, column);
    pass.bias = gemm.bias ? gemm.bias + column : nullptr;
    pass.addend = gemm.addend.from(0, column);
    if (depth > kPassDepth && gemm.rows > kTileRows) {
      multiply_deep_panel(pass, tiles);
    } else {
      tiles.run(pass);
    }
  }
  finish(gemm.epilogue, gemm.c, gemm.rows, gemm.columns.size());
}

}  // namespace

void add_gemm(Routines& routines) { routines.multiply = multiply; }

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
