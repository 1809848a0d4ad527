#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace treadle::core {

class Node;

// The elementwise functions of one operand; each is an op of the same name, with attributes alpha and beta.
enum class Unary : uint8_t {
  Linear,  // alpha * x + beta
  Relu,
  LeakyRelu,        // slope alpha
  ThresholdedRelu,  // x > alpha ? x : 0
  Clip,             // to [alpha, beta]
  Sigmoid,
  HardSigmoid,  // clip(alpha * x + beta, 0, 1)
  HardSwish,    // x * clip(alpha * x + beta, 0, 1)
  Swish,        // x * sigmoid(alpha * x)
  Tanh,
  ScaledTanh,  // alpha * tanh(beta * x)
  Elu,         // beta * (x > 0 ? x : alpha * (exp(x) - 1)), which is also Selu
  Gelu,
  GeluTanh,
  Softplus,
  Softsign,
  Mish,
  Abs,
  Neg,
  Sign,
  Floor,
  Ceil,
  Round,  // ties to even
  Reciprocal,
  Sqrt,
  Rsqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Erf,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  Not,    // logical on bool, bitwise on integers
  IsNaN,  // gives bool
  IsInf,  // gives bool
};

// The elementwise functions of two operands of one dtype; each is an op of the same name.
enum class Binary : uint8_t {
  Add,
  Sub,
  Mul,
  Div,       // integers truncate; an integer divided by 0 gives 0, here and in the next three
  FloorDiv,  // rounds down
  Mod,       // takes the divisor's sign
  Fmod,      // takes the dividend's sign
  Pow,
  Min,  // Min and Max pass NaN on
  Max,
  PRelu,  // a < 0 ? a * b : a
  Atan2,
  And,  // these three are logical on bool and bitwise on integers
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,  // these three give bool; importers swap operands for Greater
  Less,
  LessOrEqual,
};

// A unary function with its parameters: a node's, a fused epilogue's or a recurrent gate's.
struct Activation {
  Unary function = Unary::Linear;
  double alpha = 1, beta = 0;

  bool is_identity() const { return *this == Activation{}; }
  bool operator==(const Activation&) const = default;
};

std::string_view op_name(Unary function);
std::string_view op_name(Binary function);
std::optional<Unary> find_unary(std::string_view name);
// With the op's default parameters, which are alpha 1 and beta 0 for a function that has none.
Activation default_activation(Unary function);

std::optional<Activation> as_unary(const Node& node);
std::optional<Binary> as_binary(const Node& node);

// The exact function, for reference kernels.
double evaluate(const Activation& activation, double x);

}  // namespace treadle::core
