#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

// The function of x, alpha and beta that an expression spells.
#define TREADLE_FUNCTION(...)                                                           \
  []([[maybe_unused]] Vec x, [[maybe_unused]] float alpha, [[maybe_unused]] float beta) \
      TREADLE_VECTOR_LAMBDA { return __VA_ARGS__; }

struct UnaryCall {
  In x;
  Out y;
  int64_t rows, columns;
  float alpha, beta;

  template <class Function>
  HWY_NOINLINE void operator()(const Function& function) const {
    const UnaryCall call = *this;
    for (int64_t row = 0; row < call.rows; ++row) {
      const float* from = call.x[row];
      float* to = call.y[row];
      for_vectors(call.columns, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
        access.store(function(access.load(from + i), call.alpha, call.beta), to + i);
      });
    }
  }
};

void apply_binary(Binary function, const float* left, const float* right, float* y, int64_t count) {
  const auto map = [=](const auto& operation) TREADLE_VECTOR_LAMBDA {
    for_vectors(count, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
      access.store(operation(access.load(left + i), access.load(right + i)), y + i);
    });
  };
  switch (function) {
    case Binary::Add: return map([](Vec a, Vec b) TREADLE_VECTOR_LAMBDA { return a + b; });
    case Binary::Sub: return map([](Vec a, Vec b) TREADLE_VECTOR_LAMBDA { return a - b; });
    case Binary::Mul: return map([](Vec a, Vec b) TREADLE_VECTOR_LAMBDA { return a * b; });
    case Binary::Div: return map([](Vec a, Vec b) TREADLE_VECTOR_LAMBDA { return a / b; });
    case Binary::Min: return map([](Vec a, Vec b) TREADLE_VECTOR_LAMBDA { return minimum(a, b); });
    case Binary::Max: return map([](Vec a, Vec b) TREADLE_VECTOR_LAMBDA { return maximum(a, b); });
    default: return map([](Vec a, Vec b) TREADLE_VECTOR_LAMBDA { return hn::IfThenElse(a < zero(), a * b, a); });
  }
}

}  // namespace

void apply_unary(const Activation& activation, In from, Out to, int64_t rows, int64_t columns) {
  if (from.stride == columns && to.stride == columns) {
    columns *= rows;
    rows = 1;
  }
  const UnaryCall map{
      from, to, rows, columns, static_cast<float>(activation.alpha), static_cast<float>(activation.beta)};
  using enum Unary;
  switch (activation.function) {
    case Linear: return map(TREADLE_FUNCTION(hn::MulAdd(x, splat(alpha), splat(beta))));
    case Relu: return map(TREADLE_FUNCTION(at_least(x, zero())));
    case LeakyRelu: return map(TREADLE_FUNCTION(hn::IfThenElse(x < zero(), x * splat(alpha), x)));
    case ThresholdedRelu: return map(TREADLE_FUNCTION(hn::IfThenElseZero(x > splat(alpha), x)));
    case Clip: return map(TREADLE_FUNCTION(clamp(x, alpha, beta)));
    case Sigmoid: return map(TREADLE_FUNCTION(sigmoid(x)));
    case HardSigmoid: return map(TREADLE_FUNCTION(hard_sigmoid(x, alpha, beta)));
    case HardSwish: return map(TREADLE_FUNCTION(x * hard_sigmoid(x, alpha, beta)));
    case Swish: return map(TREADLE_FUNCTION(x * sigmoid(x * splat(alpha))));
    case Tanh: return map(TREADLE_FUNCTION(tanh(x)));
    case ScaledTanh: return map(TREADLE_FUNCTION(splat(alpha) * tanh(x * splat(beta))));
    case Elu:
      return map(TREADLE_FUNCTION(splat(beta) * hn::IfThenElse(x > zero(), x, splat(alpha) * bounded_expm1(x))));
    case Gelu: return map(TREADLE_FUNCTION(gelu(x)));
    case GeluTanh: return map(TREADLE_FUNCTION(gelu_tanh(x)));
    case Softplus: return map(TREADLE_FUNCTION(softplus(x)));
    case Softsign: return map(TREADLE_FUNCTION(x / (splat(1) + hn::Abs(x))));
    case Mish: return map(TREADLE_FUNCTION(x * tanh(softplus(x))));
    case Abs: return map(TREADLE_FUNCTION(hn::Abs(x)));
    case Neg: return map(TREADLE_FUNCTION(hn::Neg(x)));
    case Floor: return map(TREADLE_FUNCTION(hn::Floor(x)));
    case Ceil: return map(TREADLE_FUNCTION(hn::Ceil(x)));
    case Reciprocal: return map(TREADLE_FUNCTION(splat(1) / x));
    case Sqrt: return map(TREADLE_FUNCTION(hn::Sqrt(x)));
    case Rsqrt: return map(TREADLE_FUNCTION(splat(1) / hn::Sqrt(x)));
    case Exp: return map(TREADLE_FUNCTION(gradual_exp(x)));
    case Log: return map(TREADLE_FUNCTION(log(x)));
    case Erf: return map(TREADLE_FUNCTION(erf(x)));
#if HWY_TARGET != HWY_SCALAR  // whose Round adds a half first, and so rounds the float below 0.5 up
    case Round: return map(TREADLE_FUNCTION(hn::Round(x)));
#endif
#if HWY_TARGET != HWY_SCALAR && HWY_NATIVE_FMA
    case Sin: return map(TREADLE_FUNCTION(sine<false>(x)));
    case Cos: return map(TREADLE_FUNCTION(sine<true>(x)));
#endif
    default:
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < columns; ++i) to[row][i] = static_cast<float>(evaluate(activation, from[row][i]));
      }
  }
}

void add_pointwise(Routines& routines) {
  routines.unary = apply_unary;
  routines.binary = apply_binary;
}

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
