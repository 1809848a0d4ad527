#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

// The most rows of a panel that one pass takes, so that they stay in the cache beside those being fetched.
constexpr int64_t kPassDepth = 512;
constexpr int64_t kNoOffset = 0;

// One visit of every row to part of a panel.
struct Pass {
  const Gemm* product;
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
using Sums = Vec[kRows][kVectors];

template <int kRows, int kVectors>
HWY_INLINE void multiply_step(const float* const (&a)[kRows], int64_t k, const float* b, Sums<kRows, kVectors>& sums) {
  Vec weights[kVectors];
  TREADLE_UNROLL
  for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
  TREADLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vec x = splat(a[r][k]);
    TREADLE_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
  }
}

// body(sum, row, column) for each vector of a tile.
template <int kRows, int kVectors, class Body>
HWY_INLINE void for_sums(Sums<kRows, kVectors>& sums, const Body& body) {
  TREADLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    TREADLE_UNROLL
    for (int v = 0; v < kVectors; ++v) body(sums[r][v], r, v * kLanes);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void accumulate(Pass& pass, const float* const (&a)[kRows], Sums<kRows, kVectors>& sums) {
  constexpr int kWidth = kVectors * kLanes;
  // A small tile has too few sums to hide the multiplier's latency, so odd steps get sums of their own.
  constexpr bool kAlternates = kRows * kVectors <= 4;
  Sums<kRows, kVectors> odd;
  if constexpr (kAlternates) for_sums(odd, [](Vec& sum, int, int) TREADLE_VECTOR_LAMBDA { sum = zero(); });
  const float* b = pass.b;
  const char* ahead = pass.ahead;
  const int64_t ahead_step = pass.ahead_step;
  for (int64_t run = 0; run < pass.runs; ++run) {
    int64_t k = pass.run_offsets[run];
    const int64_t end = k + pass.run_length;
    if constexpr (kAlternates) {
      for (; k + 2 <= end; k += 2, b += 2 * kWidth) {
        multiply_step(a, k, b, sums);
        multiply_step(a, k + 1, b + kWidth, odd);
      }
    }
    for (; k < end; ++k, b += kWidth) {
      if constexpr (kRows > 2 && kVectors == kTileVectors) __builtin_prefetch(ahead += ahead_step, 0, 2);
      multiply_step(a, k, b, sums);
    }
  }
  pass.ahead = ahead;
  if constexpr (kAlternates) {
    for_sums(sums, [&](Vec& sum, int r, int column) TREADLE_VECTOR_LAMBDA { sum += odd[r][column / kLanes]; });
  }
}

template <int kRows, int kVectors>
HWY_INLINE void write_tile(const Pass& pass, int64_t row, Sums<kRows, kVectors>& sums) {
  constexpr int kLast = (kVectors - 1) * kLanes;
  const Part last(pass.columns - kLast);
  if (pass.addend.data != nullptr) {
    const In addend{pass.addend[row], pass.addend.stride};
    for_sums(sums, [&](Vec& sum, int r, int column) TREADLE_VECTOR_LAMBDA {
      sum += column == kLast ? last.load(addend[r] + column) : load(addend[r] + column);
    });
  }
  if (pass.bounds != nullptr) {
    const float low = pass.bounds->low, high = pass.bounds->high;
    for_sums(sums, [&](Vec& sum, int, int) TREADLE_VECTOR_LAMBDA { sum = clamp(sum, low, high); });
  }
  const Out c{pass.c[row], pass.c.stride};
  for_sums(sums, [&](Vec& sum, int r, int column) TREADLE_VECTOR_LAMBDA {
    column == kLast ? last.store(sum, c[r] + column) : store(sum, c[r] + column);
  });
}

template <int kRows, int kVectors>
void multiply_tiles(Pass& pass, Range rows) {
  const Gemm& product = *pass.product;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    const float* a[kRows];
    TREADLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      a[r] = pass.a + (product.row_offsets ? product.row_offsets[row + r] : (row + r) * product.a.stride);
    }
    Sums<kRows, kVectors> sums;
    for_sums(sums, [&](Vec& sum, int r, int column) TREADLE_VECTOR_LAMBDA {
      sum = r > 0 ? sums[0][column / kLanes] : pass.bias ? load(pass.bias + column) : zero();
    });
    accumulate(pass, a, sums);
    write_tile(pass, row, sums);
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
void multiply_deep_panel(Pass pass, const GemmTiles& tiling) {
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
      tiling.run(pass);
      pass.b = next;
      pass.bias = nullptr;
      pass.addend = pass.c;
    }
  }
}

void multiply(const Gemm& product) {
  const int64_t depth = product.b.depth, panels = divide_up(product.columns.size(), kPanel);
  const GemmTiles tiling(product.rows);
  Pass pass;
  pass.product = &product;
  pass.a = product.a.data;
  pass.run_offsets = product.run_offsets ? product.run_offsets : &kNoOffset;
  pass.runs = product.runs;
  pass.run_length = product.runs == 1 ? depth : depth / product.runs;
  pass.bounds = product.epilogue && product.epilogue->clamps ? product.epilogue : nullptr;
  pass.ahead_step = tiling.ahead_step;
  for (int64_t i = 0; i < panels; ++i) {
    const int64_t column = (product.backwards ? panels - 1 - i : i) * kPanel;
    pass.b = product.b.data + (product.columns.begin + column) * depth;
    pass.ahead = reinterpret_cast<const char*>(pass.b + (product.backwards ? -kPanel : kPanel) * depth);
    pass.columns = HWY_MIN(kPanel, product.columns.size() - column);
    pass.c = product.c.from(0, column);
    pass.bias = product.bias ? product.bias + column : nullptr;
    pass.addend = product.addend.from(0, column);
    if (depth > kPassDepth && product.rows > kTileRows) {
      multiply_deep_panel(pass, tiling);
    } else {
      tiling.run(pass);
    }
  }
  finish(product.epilogue, product.c, product.rows, product.columns.size());
}

}  // namespace

void add_product(Routines& routines) { routines.multiply = multiply; }

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
