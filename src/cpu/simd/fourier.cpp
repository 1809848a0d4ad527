// Stockham's FFT, with a signal in each lane. A point is a vector of real parts, then one of imaginary parts.

#include "cpu/fourier.h"

#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

constexpr int64_t kPoint = 2 * kLanes;

struct Complex {
  Vec real, imaginary;
};

HWY_INLINE Complex plus(Complex a, Complex b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
HWY_INLINE Complex minus(Complex a, Complex b) { return {a.real - b.real, a.imaginary - b.imaginary}; }

// sum + x * root
HWY_INLINE Complex add_gemv(Complex sum, Complex x, const float* root) {
  const Vec cosine = splat(root[0]), sine = splat(root[1]);
  return {hn::NegMulAdd(x.imaginary, sine, hn::MulAdd(x.real, cosine, sum.real)),
          hn::MulAdd(x.real, sine, hn::MulAdd(x.imaginary, cosine, sum.imaginary))};
}

// One small transform: `radix` points of x that lie `gap` apart give those of y that lie `stride` apart, each turned by
// a further multiple of the root number `turn`.
struct Butterfly {
  const float *x, *roots;
  float* y;
  int64_t gap, stride, turn;

  HWY_INLINE Complex in(int64_t j) const { return {load(x + j * gap * kPoint), load(x + j * gap * kPoint + kLanes)}; }
  HWY_INLINE void out(int64_t k, Complex value) const {
    if (k > 0) value = add_gemv({zero(), zero()}, value, roots + 2 * k * turn);
    store(value.real, y + k * stride * kPoint);
    store(value.imaginary, y + k * stride * kPoint + kLanes);
  }

  HWY_INLINE void of_two() const {
    const Complex a = in(0), b = in(1);
    out(0, plus(a, b));
    out(1, minus(a, b));
  }

  HWY_INLINE void of_four() const {
    const Complex a = in(0), b = in(1), c = in(2), d = in(3);
    const Complex even_sum = plus(a, c), even_difference = minus(a, c), odd_sum = plus(b, d), odd = minus(b, d);
    const Vec quarter = splat(roots[2 * gap + 1]);  // 1 or -1, by the direction
    const Complex turned{hn::Neg(odd.imaginary * quarter), odd.real * quarter};
    out(0, plus(even_sum, odd_sum));
    out(1, plus(even_difference, turned));
    out(2, minus(even_sum, odd_sum));
    out(3, minus(even_difference, turned));
  }

  HWY_INLINE void of_any(int64_t radix) const {
#pragma GCC unroll 5
    for (int64_t k = 0; k < radix; ++k) {
      Complex sum = in(0);
#pragma GCC unroll 4
      for (int64_t j = 1; j < radix; ++j)
        sum = k == 0 ? plus(sum, in(j)) : add_gemv(sum, in(j), roots + 2 * (j * k % radix) * gap);
      out(k, sum);
    }
  }
};

// kRadix is 0 for any other.
template <int kRadix>
void pass(const float* x, float* y, const float* roots, int64_t length, int64_t radix, int64_t stride) {
  const int64_t gap = length / radix;
  for (int64_t turn = 0; turn < gap; turn += stride) {
    for (int64_t q = 0; q < stride; ++q) {
      const Butterfly butterfly{x + (turn + q) * kPoint, roots, y + (radix * turn + q) * kPoint, gap, stride, turn};
      if constexpr (kRadix == 2) {
        butterfly.of_two();
      } else if constexpr (kRadix == 4) {
        butterfly.of_four();
      } else {
        butterfly.of_any(kRadix == 0 ? radix : kRadix);
      }
    }
  }
}

float* fourier(float* x, float* spare, const float* roots, int64_t length) {
  for (int64_t stride = 1; stride < length; std::swap(x, spare)) {
    int64_t radix = length / stride % 4 == 0 ? 4 : 2;
    while (length / stride % radix != 0) ++radix;
    const auto run = radix == 2   ? pass<2>
                     : radix == 3 ? pass<3>
                     : radix == 4 ? pass<4>
                     : radix == 5 ? pass<5>
                                  : pass<0>;
    run(x, spare, roots, length, radix, stride);
    stride *= radix;
  }
  return x;
}

}  // namespace
}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();

namespace treadle::core::cpu::TREADLE_ISA {
static const IsaTable<FourierLoops> kLoops(HWY_STR(TREADLE_ISA), {fourier});
}
