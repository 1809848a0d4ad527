// Statistics of each column, for normalising channels that come last.

#include "cpu/columns.h"

#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

void column_moments(In x, Out moments, int64_t rows, int64_t columns) {
  float *means = moments[0], *squares = moments[1];
  std::fill_n(means, columns, 0.0F);
  std::fill_n(squares, columns, 0.0F);
  // A few rows at a time, so that memory is read in order while the accumulators stay in registers.
  constexpr int64_t kRows = 16;
  for (int64_t first = 0; first < rows; first += kRows) {
    const int64_t count = std::min(kRows, rows - first);
    const auto before = static_cast<float>(first), added = static_cast<float>(count);
    const In part = x.from(first);
    for_vectors(columns, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
      Vec sum = zero(), own = zero();
      for (int64_t row = 0; row < count; ++row) sum += access.load(part[row] + i);
      const Vec mean = sum * splat(1 / added);
      for (int64_t row = 0; row < count; ++row) {
        const Vec deviation = access.load(part[row] + i) - mean;
        own = hn::MulAdd(deviation, deviation, own);
      }
      // Chan's rule for joining two sets of moments.
      const Vec old = access.load(means + i), step = (mean - old) * splat(added / (before + added));
      access.store(old + step, means + i);
      access.store(hn::MulAdd(step * splat(before), mean - old, access.load(squares + i) + own), squares + i);
    });
  }
}

void standardize_columns(In x, In factors, Out y, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for_vectors(columns, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
      const Vec deviation = access.load(x[row] + i) - access.load(factors[0] + i);
      access.store(hn::MulAdd(deviation, access.load(factors[1] + i), access.load(factors[2] + i)), y[row] + i);
    });
  }
}

}  // namespace
}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();

namespace treadle::core::cpu::TREADLE_ISA {
static const IsaTable<ColumnLoops> kLoops(HWY_STR(TREADLE_ISA), {column_moments, standardize_columns});
}
