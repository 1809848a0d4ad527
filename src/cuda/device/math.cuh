#pragma once

#include "cuda/device/numbers.cuh"

// The elementwise ops under their own names, for generated code: math::Add(a, b) and math::Relu(x, alpha, beta).
// Operands are of one Wide type. ops/math.h has the contracts.
namespace math {

template <class T>
__forceinline__ T clamp(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

__forceinline__ float logistic(float x) { return __fdividef(1, 1 + __expf(-x)); }
__forceinline__ double logistic(double x) { return 1 / (1 + exp(-x)); }

template <class T>
__forceinline__ T softplus(T x) {
  return fmax(x, T(0)) + log1p(exp(-fabs(x)));
}

// Signed overflow is undefined, so integers are added and multiplied as unsigned ones, which wrap.
template <class T>
__forceinline__ auto wrapping(T x) {
  if constexpr (kIsReal<T>) {
    return x;
  } else if constexpr (sizeof(T) == 8) {
    return static_cast<uint64_t>(x);
  } else {
    return static_cast<uint32_t>(x);
  }
}

template <class T>
__forceinline__ T negate(T x) {
  return static_cast<T>(-wrapping(x));
}

template <class T>
__forceinline__ T integer_power(T base, T exponent) {
  if (exponent < T(0)) return base == T(1) || base == T(-1) ? (exponent & 1 ? base : T(1)) : T(0);
  uint64_t result = 1, square = base;
  for (uint64_t rest = exponent; rest != 0; rest >>= 1, square *= square) {
    if (rest & 1) result *= square;
  }
  return static_cast<T>(result);
}

#define UNARY(Name, ...)                         \
  template <class T>                             \
  __forceinline__ T Name(T x, T alpha, T beta) { \
    return __VA_ARGS__;                          \
  }
// For functions that leave integers as they are.
#define ROUNDING(Name, function)               \
  template <class T>                           \
  __forceinline__ T Name(T x, T, T) {          \
    if constexpr (kIsReal<T>) x = function(x); \
    return x;                                  \
  }

UNARY(Linear, beta == T(0) ? alpha * x : alpha * x + beta)
UNARY(Relu, x < T(0) ? T(0) : x)
UNARY(LeakyRelu, x < T(0) ? alpha * x : x)
UNARY(ThresholdedRelu, x > alpha ? x : T(0))
UNARY(Clip, clamp(x, alpha, beta))
UNARY(Sigmoid, logistic(x))
UNARY(HardSigmoid, clamp(alpha* x + beta, T(0), T(1)))
UNARY(HardSwish, x* clamp(alpha* x + beta, T(0), T(1)))
UNARY(Swish, x* logistic(alpha* x))
UNARY(Tanh, tanh(x))
UNARY(ScaledTanh, alpha* tanh(beta* x))
UNARY(Elu, beta*(x > T(0) ? x : alpha * expm1(x)))
UNARY(Gelu, T(0.5) * x * erfc(T(-0.7071067811865476) * x))
UNARY(GeluTanh, x* logistic(T(1.5957691216057308) * (x + T(0.044715) * x * x * x)))
UNARY(Softplus, x != x ? x : softplus(x))
UNARY(Softsign, x / (T(1) + fabs(x)))
UNARY(Mish, x* tanh(softplus(x)))
UNARY(Abs, x < T(0) ? negate(x) : x + T(0))
UNARY(Neg, negate(x))
UNARY(Sign, x > T(0) ? T(1) : x < T(0) ? T(-1) : x)
ROUNDING(Floor, floor)
ROUNDING(Ceil, ceil)
ROUNDING(Round, rint)
UNARY(Reciprocal, T(1) / x)
UNARY(Sqrt, sqrt(x))
UNARY(Rsqrt, rsqrt(x))
UNARY(Exp, exp(x))
UNARY(Expm1, expm1(x))
UNARY(Log, log(x))
UNARY(Log1p, log1p(x))
UNARY(Erf, erf(x))
UNARY(Sin, sin(x))
UNARY(Cos, cos(x))
UNARY(Tan, tan(x))
UNARY(Asin, asin(x))
UNARY(Acos, acos(x))
UNARY(Atan, atan(x))
UNARY(Sinh, sinh(x))
UNARY(Cosh, cosh(x))
UNARY(Asinh, asinh(x))
UNARY(Acosh, acosh(x))
UNARY(Atanh, atanh(x))
UNARY(Not, kSame<T, bool> ? T(!x) : T(~x))

template <class T>
__forceinline__ bool IsNaN(T x, T, T) {
  return x != x;
}

template <class T>
__forceinline__ bool IsInf(T x, T, T) {
  return fabs(x) == infinity();
}

#define BINARY(Result, Name, ...)         \
  template <class T>                      \
  __forceinline__ Result Name(T a, T b) { \
    return __VA_ARGS__;                   \
  }

BINARY(T, Add, wrapping(a) + wrapping(b))
BINARY(T, Sub, wrapping(a) - wrapping(b))
BINARY(T, Mul, wrapping(a) * wrapping(b))
BINARY(T, Min, a < b || a != a ? a : b)
BINARY(T, Max, a > b || a != a ? a : b)
BINARY(T, PRelu, a < T(0) ? Mul(a, b) : a)
BINARY(T, Atan2, atan2(a, b))
BINARY(T, And, a& b)
BINARY(T, Or, a | b)
BINARY(T, Xor, a ^ b)
BINARY(T, ShiftLeft, static_cast<uint64_t>(b) < 8 * sizeof(T) ? wrapping(a) << b : 0)
BINARY(T, ShiftRight, static_cast<uint64_t>(b) < 8 * sizeof(T) ? a >> b : a < T(0) ? T(-1) : T(0))
BINARY(bool, Equal, a == b)
BINARY(bool, Less, a < b)
BINARY(bool, LessOrEqual, a <= b)

template <class T>
__forceinline__ T Div(T a, T b) {
  if constexpr (!kIsReal<T>) {
    if (b == 0) return 0;
    if (kIsSigned<T> && b == T(-1)) return negate(a);
  }
  return a / b;
}

template <class T>
__forceinline__ T Fmod(T a, T b) {
  if constexpr (kIsReal<T>) {
    return fmod(a, b);
  } else {
    return b == 0 || (kIsSigned<T> && b == T(-1)) ? 0 : a % b;
  }
}

template <class T>
__forceinline__ T Mod(T a, T b) {
  const T rest = Fmod(a, b);
  return rest != T(0) && (rest < T(0)) != (b < T(0)) ? rest + b : rest;
}

template <class T>
__forceinline__ T FloorDiv(T a, T b) {
  if constexpr (kIsReal<T>) {
    return floor(static_cast<double>(a) / b);
  } else {
    return Div(a, b) - (Fmod(a, b) != 0 && (a < T(0)) != (b < T(0)));
  }
}

template <class T>
__forceinline__ T Pow(T a, T b) {
  if constexpr (kIsReal<T>) {
    return b == T(2) ? a * a : pow(a, b);
  } else {
    return integer_power(a, b);
  }
}

#undef UNARY
#undef ROUNDING
#undef BINARY

}  // namespace math

// The same functions, some of them in one instruction and good to 1e-3.
namespace narrow_math {

using namespace math;

__forceinline__ float Tanh(float x, float = 1, float = 0) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
__forceinline__ float Sigmoid(float x, float = 1, float = 0) { return 0.5F * Tanh(0.5F * x) + 0.5F; }

// x * logistic(2 * argument)
__forceinline__ float gated(float x, float argument) { return fmaf(0.5F * x, Tanh(argument), 0.5F * x); }

// A minimax fit, within 3e-5 of x * Phi(x). The polynomial turns down past x^2 = 49, where tanh is already 1.
__forceinline__ float Gelu(float x, float = 1, float = 0) {
  const float square = fminf(x * x, 49);
  return gated(x, x * fmaf(square, fmaf(square, -3.515168e-4F, 3.700565e-2F), 0.7975079F));
}
__forceinline__ float GeluTanh(float x, float = 1, float = 0) {
  return gated(x, x * fmaf(x * x, 0.03567741F, 0.7978846F));
}

}  // namespace narrow_math
