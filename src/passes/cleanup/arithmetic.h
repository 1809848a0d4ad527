#pragma once

#include <array>
#include <optional>

#include "ir/graph.h"

// Float arithmetic with scalar constants, whatever its order and spelling. Both readings stop at a value that
// several nodes read, since a rewrite could not remove it.
namespace treadle::core::passes {

// Equal but for the digits that exporters and float16 drop.
bool is_about(double a, double b, DType dtype);

// scale * x + shift
struct Scaled {
  Value* x;
  double scale = 1, shift = 0;
};
Scaled scaled_of(Value* value);
// The same, through just this node.
std::optional<Scaled> scaling_by(const Node& node);

// scale * factors[0] * factors[1] * ...
struct Product {
  double scale = 1;
  Values factors;
};
Product product_of(Value* value);

// The coefficients of 1, x, x^2 and x^3, if the value is such a polynomial.
using Cubic = std::array<double, 4>;
std::optional<Cubic> cubic_of(const Value* value, const Value* x);

}  // namespace treadle::core::passes
