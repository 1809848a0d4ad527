// The elementwise ops of one operand. Each takes floats, unless its row below says otherwise.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/operands.h"
#include "ops/contents.h"
#include "ops/math.h"

namespace treadle::core {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Argument {
  double x, alpha, beta;
};

struct UnaryFunction {
  std::string_view name;
  double (*real)(Argument);
  double alpha = 1, beta = 0;
  // On the bits of an integer, which is negative only if `is_negative` says so.
  int64_t (*integer)(int64_t x, bool is_negative) = nullptr;
  bool gives_bool = false;
};

// Written so that NaN passes through.
double clip(double x, double low, double high) { return std::min(std::max(x, low), high); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double hard_sigmoid(Argument a) { return clip(a.alpha * a.x + a.beta, 0, 1); }
double gelu_tanh(Argument a) {
  return 0.5 * a.x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (a.x + 0.044715 * a.x * a.x * a.x)));
}
template <double (*kFunction)(double)>
double plain(Argument a) {
  return kFunction(a.x);
}

int64_t same(int64_t x, bool /*is_negative*/) { return x; }
int64_t negated(int64_t x, bool /*is_negative*/) { return static_cast<int64_t>(0 - static_cast<uint64_t>(x)); }

// In the order of the enum.
constexpr UnaryFunction kFunctions[] = {
    {"Linear", [](Argument a) { return a.alpha * a.x + a.beta; }},
    {"Relu", [](Argument a) { return std::max(a.x, 0.0); }, 1, 0, [](int64_t x, bool neg) { return neg ? 0 : x; }},
    {"LeakyRelu", [](Argument a) { return a.x < 0 ? a.alpha * a.x : a.x; }, 0.01},
    {"ThresholdedRelu", [](Argument a) { return a.x > a.alpha ? a.x : 0; }},
    {"Clip", [](Argument a) { return clip(a.x, a.alpha, a.beta); }, -kInfinity, kInfinity},
    {"Sigmoid", plain<sigmoid>},
    {"HardSigmoid", hard_sigmoid, 0.2, 0.5},
    {"HardSwish", [](Argument a) { return a.x * hard_sigmoid(a); }, 1.0 / 6, 0.5},
    {"Swish", [](Argument a) { return a.x * sigmoid(a.alpha * a.x); }},
    {"Tanh", plain<std::tanh>},
    {"ScaledTanh", [](Argument a) { return a.alpha * std::tanh(a.beta * a.x); }, 1, 1},
    {"Elu", [](Argument a) { return a.beta * (a.x > 0 ? a.x : a.alpha * std::expm1(a.x)); }, 1, 1},
    {"Gelu", [](Argument a) { return 0.5 * a.x * std::erfc(-a.x / std::numbers::sqrt2); }},
    {"GeluTanh", gelu_tanh},
    {"Softplus", plain<softplus>},
    {"Softsign", [](Argument a) { return a.x / (1 + std::abs(a.x)); }},
    {"Mish", [](Argument a) { return a.x * std::tanh(softplus(a.x)); }},
    {"Abs", plain<std::fabs>, 1, 0, [](int64_t x, bool neg) { return neg ? negated(x, neg) : x; }},
    {"Neg", [](Argument a) { return -a.x; }, 1, 0, negated},
    {"Sign", [](Argument a) { return a.x == 0 || std::isnan(a.x) ? a.x : std::copysign(1.0, a.x); }, 1, 0,
     [](int64_t x, bool neg) -> int64_t { return neg ? -1 : x != 0; }},
    {"Floor", plain<std::floor>, 1, 0, same},
    {"Ceil", plain<std::ceil>, 1, 0, same},
    {"Round", plain<std::nearbyint>, 1, 0, same},
    {"Reciprocal", [](Argument a) { return 1 / a.x; }},
    {"Sqrt", plain<std::sqrt>},
    {"Rsqrt", [](Argument a) { return 1 / std::sqrt(a.x); }},
    {"Exp", plain<std::exp>},
    {"Expm1", plain<std::expm1>},
    {"Log", plain<std::log>},
    {"Log1p", plain<std::log1p>},
    {"Erf", plain<std::erf>},
    {"Sin", plain<std::sin>},
    {"Cos", plain<std::cos>},
    {"Tan", plain<std::tan>},
    {"Asin", plain<std::asin>},
    {"Acos", plain<std::acos>},
    {"Atan", plain<std::atan>},
    {"Sinh", plain<std::sinh>},
    {"Cosh", plain<std::cosh>},
    {"Asinh", plain<std::asinh>},
    {"Acosh", plain<std::acosh>},
    {"Atanh", plain<std::atanh>},
    {"Not", [](Argument a) -> double { return a.x == 0; }, 1, 0, [](int64_t x, bool) { return ~x; }},
    {"IsNaN", [](Argument a) -> double { return std::isnan(a.x); }, 1, 0, nullptr, true},
    {"IsInf", [](Argument a) -> double { return std::isinf(a.x); }, 1, 0, nullptr, true},
};
static_assert(std::size(kFunctions) == static_cast<size_t>(Unary::IsInf) + 1);

const UnaryFunction& row_of(Unary function) { return kFunctions[static_cast<int>(function)]; }

bool accepts(Unary function, DType dtype) {
  if (function == Unary::Not) return !is_float(dtype);
  return is_float(dtype) || (is_integer(dtype) && (row_of(function).integer || function == Unary::Clip));
}

std::optional<Dim> symbolic(Unary function, DType dtype, const Dim& x) {
  switch (function) {
    case Unary::Neg: return -x;
    case Unary::Abs: return max(x, -x);
    case Unary::Relu: return max(x, 0);
    case Unary::Sign: return max(min(x, 1), -1);
    case Unary::Not: return (dtype == DType::boolean ? 1 : -1) - x;
    default: return row_of(function).integer == same ? std::optional(x) : std::nullopt;
  }
}

void infer_unary(Inference& in) {
  const auto function = static_cast<Unary>(in.node().op().code);
  const Type& x = in.in(0);
  require(accepts(function, x.dtype), "{} is not defined for {}", op_name(function), x.dtype);
  Type result = x.without_value();
  if (row_of(function).gives_bool) result.dtype = DType::boolean;
  if (x.contents) set_contents(result, [&](int64_t i) { return symbolic(function, x.dtype, (*x.contents)[i]); });
  in.set(std::move(result));
}

void run_unary(Operands& op) {
  const Activation activation = *as_unary(op.node());
  const UnaryFunction& function = row_of(activation.function);
  const View &x = op.in(0), &y = op.out();
  const int64_t count = y.count();
  for (int64_t i = 0; i < count; ++i) {
    const double value = load(x, i);
    if (is_integer(x.dtype) && function.integer) {
      y.set_int(i, function.integer(x.get_int(i), value < 0));
      continue;
    }
    const double result = function.real({value, activation.alpha, activation.beta});
    // An integer that Clip leaves alone keeps the digits that a double lacks.
    if (is_integer(x.dtype) && result == value)
      copy_elements(x, i, y, i);
    else
      store(y, i, result);
  }
}

std::vector<OpDef> unary_ops() {
  std::vector<OpDef> ops;
  for (const UnaryFunction& function : kFunctions)
    ops.push_back({.name = function.name,
                   .attrs = {{"alpha", function.alpha}, {"beta", function.beta}},
                   .traits = kElementwise,
                   .infer = infer_unary,
                   .reference = run_unary,
                   .code = static_cast<int>(ops.size())});
  return ops;
}

const OpRegistration kRegistration(unary_ops());

}  // namespace

std::string_view op_name(Unary function) { return row_of(function).name; }

std::optional<Unary> find_unary(std::string_view name) {
  for (const UnaryFunction& function : kFunctions)
    if (function.name == name) return static_cast<Unary>(&function - kFunctions);
  return std::nullopt;
}

Activation default_activation(Unary function) { return {function, row_of(function).alpha, row_of(function).beta}; }

std::optional<Activation> as_unary(const Node& node) {
  if (node.op().infer != infer_unary) return std::nullopt;
  return Activation{static_cast<Unary>(node.op().code), node.attrs.real("alpha"), node.attrs.real("beta")};
}

double evaluate(const Activation& activation, double x) {
  return row_of(activation.function).real({x, activation.alpha, activation.beta});
}

}  // namespace treadle::core
