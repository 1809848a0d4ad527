#include "passes/cleanup/arithmetic.h"

#include <cmath>

#include "ops/math.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// No spelling of an activation is deeper.
constexpr int kMaxDepth = 6;

void collect_factors(Value* value, int depth, Product& product) {
  const Node* node = depth < kMaxDepth && (depth == 0 || value->only_user()) ? value->producer() : nullptr;
  if (const auto step = node ? scaling_by(*node) : std::nullopt; step && step->shift == 0) {
    product.scale *= step->scale;
    collect_factors(step->x, depth + 1, product);
  } else if (node && node->is(op::Mul)) {
    for (Value* input : node->inputs()) collect_factors(input, depth + 1, product);
  } else {
    product.factors.push_back(value);
  }
}

std::optional<Cubic> multiply(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

std::optional<Cubic> read_cubic(const Value* value, const Value* x, int depth) {
  if (value == x) return Cubic{0, 1};
  const Node* node = value->producer();
  if (!node || depth == kMaxDepth) return std::nullopt;
  if (node->is(op::Pow) && node->input(0) == x && scalar_of(node->input(1)) == 3.0) return Cubic{0, 0, 0, 1};
  if (const auto step = scaling_by(*node)) {
    auto result = read_cubic(step->x, x, depth + 1);
    if (!result) return std::nullopt;
    for (double& coefficient : *result) coefficient *= step->scale;
    (*result)[0] += step->shift;
    return result;
  }
  if (!node->is(op::Add) && !node->is(op::Mul)) return std::nullopt;
  auto a = read_cubic(node->input(0), x, depth + 1);
  const auto b = a ? read_cubic(node->input(1), x, depth + 1) : std::nullopt;
  if (!b) return std::nullopt;
  if (node->is(op::Mul)) return multiply(*a, *b);
  for (size_t i = 0; i < a->size(); ++i) (*a)[i] += (*b)[i];
  return a;
}

}  // namespace

bool is_about(double a, double b, DType dtype) {
  const double tolerance = dtype == DType::f64 ? 1e-12 : dtype == DType::f32 ? 1e-5 : dtype == DType::f16 ? 2e-3 : 1e-2;
  return std::abs(a - b) <= tolerance * std::abs(b);
}

std::optional<Scaled> scaling_by(const Node& node) {
  if (node.is(op::Neg)) return Scaled{node.input(0), -1};
  if (node.is(op::Linear)) return Scaled{node.input(0), as_unary(node)->alpha, as_unary(node)->beta};
  const auto operand = as_binary(node) ? constant_operand(node) : std::nullopt;
  const auto number = operand ? scalar_of(operand->value) : std::nullopt;
  if (!number || !std::isfinite(*number)) return std::nullopt;
  Value* x = operand->other;
  if (node.is(op::Add)) return Scaled{x, 1, *number};
  if (node.is(op::Sub)) return operand->index == 1 ? Scaled{x, 1, -*number} : Scaled{x, -1, *number};
  if (*number == 0) return std::nullopt;
  if (node.is(op::Mul)) return Scaled{x, *number};
  if (node.is(op::Div) && operand->index == 1) return Scaled{x, 1 / *number};
  return std::nullopt;
}

Scaled scaled_of(Value* value) {
  Scaled result{value};
  for (int depth = 0; depth < kMaxDepth && result.x->only_user() && result.x->producer(); ++depth) {
    const auto step = scaling_by(*result.x->producer());
    if (!step) break;
    result = {step->x, result.scale * step->scale, result.scale * step->shift + result.shift};
  }
  return result;
}

Product product_of(Value* value) {
  Product product;
  collect_factors(value, 0, product);
  return product;
}

std::optional<Cubic> cubic_of(const Value* value, const Value* x) { return read_cubic(value, x, 0); }

}  // namespace treadle::core::passes
