#include <cmath>

#include "cpu/simd/math.h"

// Copies, reductions and normalisations.
HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

void copy(In x, Out y, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for_vectors(columns, [&](int64_t i, auto access)
                             TREADLE_VECTOR_LAMBDA { access.store(access.load(x[row] + i), y[row] + i); });
  }
}

void spread(In x, Out y, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const Vec value = splat(*x[row]);
    for_vectors(columns, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA { access.store(value, y[row] + i); });
  }
}

// Unzipping even from odd elements log2(lanes) times transposes a square.
template <int kCount, class V>
HWY_INLINE void transpose_square(V (&square)[kCount]) {
  if constexpr (kCount > 1) {
    TREADLE_UNROLL
    for (int done = 1; done < kCount; done *= 2) {
      V next[kCount];
      TREADLE_UNROLL
      for (int i = 0; i < kCount / 2; ++i) {
        next[i] = ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
        next[i + kCount / 2] = ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
      }
      TREADLE_UNROLL
      for (int i = 0; i < kCount; ++i) square[i] = next[i];
    }
  }
}

// A few planes to pixels, as of an image's colours. Returns the columns done, which are the whole vectors.
int64_t interleave(In x, float* y, int64_t rows, int64_t columns) {
  int64_t i = 0;
  for (; i + kLanes <= columns; i += kLanes, y += rows * kLanes) {
    const Vec a = load(x[0] + i), b = load(x[1] + i);
    if (rows == 2) hn::StoreInterleaved2(a, b, kFloats, y);
    if (rows == 3) hn::StoreInterleaved3(a, b, load(x[2] + i), kFloats, y);
    if (rows == 4) hn::StoreInterleaved4(a, b, load(x[2] + i), load(x[3] + i), kFloats, y);
  }
  return i;
}

// The reverse. Returns the rows done.
int64_t separate(const float* x, Out y, int64_t rows, int64_t columns) {
  int64_t i = 0;
  for (; i + kLanes <= rows; i += kLanes, x += columns * kLanes) {
    Vec planes[4];
    if (columns == 2) {
      hn::LoadInterleaved2(kFloats, x, planes[0], planes[1]);
    } else if (columns == 3) {
      hn::LoadInterleaved3(kFloats, x, planes[0], planes[1], planes[2]);
    } else {
      hn::LoadInterleaved4(kFloats, x, planes[0], planes[1], planes[2], planes[3]);
    }
    for (int64_t plane = 0; plane < columns; ++plane) store(planes[plane], y[plane] + i);
  }
  return i;
}

void transpose(In x, Out y, int64_t rows, int64_t columns) {
  const auto is_few = [](int64_t count, int64_t stride) { return count >= 2 && count <= 4 && count == stride; };
  const int64_t first_column = is_few(rows, y.stride) ? interleave(x, y.data, rows, columns) : 0;
  const int64_t first_row = is_few(columns, x.stride) ? separate(x.data, y, rows, columns) : 0;
  for (int64_t row = first_row; row < rows; row += kLanes) {
    for (int64_t column = first_column; column < columns; column += kLanes) {
      const Part across(columns - column), down(rows - row);
      Vec square[kLanes];
      TREADLE_UNROLL
      for (int i = 0; i < kLanes; ++i) square[i] = row + i < rows ? across.load(x[row + i] + column) : zero();
      transpose_square(square);
      TREADLE_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (column + i < columns) down.store(square[i], y[column + i] + row);
      }
    }
  }
}

template <Binary kFunction>
struct Fold {
  static HWY_INLINE Vec identity() {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    return splat(kFunction == Binary::Add ? 0 : kFunction == Binary::Max ? -kInfinity : kInfinity);
  }
  static HWY_INLINE Vec combine(Vec a, Vec b) {
    return kFunction == Binary::Add ? a + b : kFunction == Binary::Max ? maximum(a, b) : minimum(a, b);
  }
  static HWY_INLINE float across(Vec v) {
    if constexpr (kFunction == Binary::Add) return hn::GetLane(hn::SumOfLanes(kFloats, v));
    if (!hn::AllFalse(kFloats, hn::IsNaN(v))) return std::numeric_limits<float>::quiet_NaN();
    return hn::GetLane(kFunction == Binary::Max ? hn::MaxOfLanes(kFloats, v) : hn::MinOfLanes(kFloats, v));
  }

  // Of term(0) to term(count - 1). Four chains hide the latency, and restarting them keeps a long sum accurate.
  template <class Term>
  static HWY_INLINE Vec series(int64_t count, const Term& term) {
    constexpr int64_t kRestart = 1024;
    Vec total = identity();
    int64_t i = 0;
    while (i + 4 <= count) {
      Vec a = identity(), b = a, c = a, d = a;
      for (const int64_t end = HWY_MIN(count, i + kRestart); i + 4 <= end; i += 4) {
        a = combine(a, term(i));
        b = combine(b, term(i + 1));
        c = combine(c, term(i + 2));
        d = combine(d, term(i + 3));
      }
      total = combine(total, combine(combine(a, b), combine(c, d)));
    }
    for (; i < count; ++i) total = combine(total, term(i));
    return total;
  }

  // Of term(index, access) over the vectors of a row.
  template <class Term>
  static HWY_INLINE float row(int64_t count, const Term& term) {
    Vec total = series(count / kLanes, [&](int64_t i) TREADLE_VECTOR_LAMBDA { return term(i * kLanes, Whole{}); });
    if (const int64_t rest = count % kLanes; rest > 0) {
      const Part part(rest);
      total = combine(total, part.or_else(term(count - rest, part), identity()));
    }
    return across(total);
  }

  static HWY_INLINE float of_row(const float* x, int64_t count) {
    return row(count, [=](int64_t i, auto access) TREADLE_VECTOR_LAMBDA { return access.load(x + i); });
  }
  static HWY_INLINE Vec of_columns(In x, int64_t rows, Part part) {
    return series(rows, [&](int64_t r) TREADLE_VECTOR_LAMBDA { return part.load(x[r]); });
  }
};
using Sum = Fold<Binary::Add>;
using Largest = Fold<Binary::Max>;

template <class Body>
HWY_INLINE void with_fold(Binary function, const Body& body) {
  switch (function) {
    case Binary::Add: return body(Sum{});
    case Binary::Max: return body(Largest{});
    default: return body(Fold<Binary::Min>{});
  }
}

void reduce_rows(Binary function, In x, float* y, int64_t rows, int64_t columns, float divisor) {
  with_fold(function, [&](auto fold) TREADLE_VECTOR_LAMBDA {
    for (int64_t row = 0; row < rows; ++row) y[row] = fold.of_row(x[row], columns) / divisor;
  });
}

void reduce_columns(Binary function, In x, float* y, int64_t rows, int64_t columns, float divisor) {
  with_fold(function, [&](auto fold) TREADLE_VECTOR_LAMBDA {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const Part part(columns - column);
      const Vec total = fold.of_columns(x.from(0, column), rows, part);
      part.store(divisor == 1 ? total : total / splat(divisor), y + column);
    }
  });
}

void blend_rows(In x, const int64_t* rows, const float* weights, int64_t count, float* y, int64_t columns) {
  for_vectors(columns, [&](int64_t column, auto access) TREADLE_VECTOR_LAMBDA {
    Vec sum = zero();
    for (int64_t i = 0; i < count; ++i) sum = hn::MulAdd(splat(weights[i]), access.load(x[rows[i]] + column), sum);
    access.store(sum, y + column);
  });
}

void softmax_rows(bool logarithm, In x, Out y, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = x[row];
    float* to = y[row];
    const Vec top = splat(Largest::of_row(from, columns));
    const float total = Sum::row(columns, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
      const Vec power = exp(access.load(from + i) - top);
      access.store(power, to + i);
      return power;
    });
    const Vec norm = splat(logarithm ? std::log(total) : 1 / total);
    for_vectors(columns, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
      access.store(logarithm ? access.load(from + i) - top - norm : access.load(to + i) * norm, to + i);
    });
  }
}

void softmax_columns(bool logarithm, In x, Out y, int64_t rows, int64_t columns) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const Part part(columns - column);
    const In from = x.from(0, column);
    const Out to = y.from(0, column);
    const Vec top = Largest::of_columns(from, rows, part);
    for (int64_t row = 0; row < rows; ++row) part.store(exp(part.load(from[row]) - top), to[row]);
    const Vec total = Sum::of_columns(to, rows, part), norm = logarithm ? log(total) : splat(1) / total;
    for (int64_t row = 0; row < rows; ++row) {
      part.store(logarithm ? part.load(from[row]) - top - norm : part.load(to[row]) * norm, to[row]);
    }
  }
}

void normalize(const float* x, const float* scale, const float* bias, float* y, int64_t count, float epsilon,
               bool rms) {
  const auto size = static_cast<float>(count);
  const Vec mean = splat(rms ? 0 : Sum::of_row(x, count) / size);
  const float squares = Sum::row(count, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
    const Vec deviation = access.load(x + i) - mean;
    return deviation * deviation;
  });
  const Vec factor = splat(1) / hn::Sqrt(splat(squares / size + epsilon));
  for_vectors(count, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
    Vec value = (access.load(x + i) - mean) * factor;
    if (scale != nullptr) value *= access.load(scale + i);
    access.store(bias ? value + access.load(bias + i) : value, y + i);
  });
}

}  // namespace

void add_rows(Routines& routines) {
  routines.copy = copy;
  routines.spread = spread;
  routines.transpose = transpose;
  routines.reduce_rows = reduce_rows;
  routines.reduce_columns = reduce_columns;
  routines.blend_rows = blend_rows;
  routines.softmax_rows = softmax_rows;
  routines.softmax_columns = softmax_columns;
  routines.normalize = normalize;
}

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
