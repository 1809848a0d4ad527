// Sizes that an exporter computed in floats, such as ceil(width / 2.0), become expressions like any others. Only
// arithmetic that float32 does exactly on numbers below 2^24 is read.
#include <cmath>

#include "passes/rewrite.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

constexpr int kMaxDepth = 6;
constexpr int64_t kMaxDenominator = 64, kMaxNumerator = 1 << 12;

struct Fraction {
  Dim numerator;
  int64_t denominator = 1;

  // A quotient by anything but a power of two was rounded. That never crosses an integer, but spoils further work.
  bool is_exact() const { return (denominator & (denominator - 1)) == 0; }
};

std::optional<Fraction> fraction_of(double number) {
  for (int64_t denominator = 1; denominator <= kMaxDenominator; denominator *= 2) {
    const double numerator = number * static_cast<double>(denominator);
    if (numerator == std::floor(numerator) && std::abs(numerator) <= kMaxNumerator)
      return Fraction{static_cast<int64_t>(numerator), denominator};
  }
  return std::nullopt;
}

std::optional<Fraction> combine(const Node& node, const Fraction& a, const Fraction& b) {
  const int64_t denominator = a.denominator * b.denominator;
  if (!a.is_exact() || !b.is_exact() || denominator > kMaxNumerator) return std::nullopt;
  if (node.is(op::Add)) return Fraction{a.numerator * b.denominator + b.numerator * a.denominator, denominator};
  if (node.is(op::Sub)) return Fraction{a.numerator * b.denominator - b.numerator * a.denominator, denominator};
  const bool scales = b.numerator.is_constant() && b.numerator != 0 && std::abs(b.numerator.value()) <= kMaxNumerator;
  if (!scales) return std::nullopt;
  if (node.is(op::Mul)) return Fraction{a.numerator * b.numerator, denominator};
  const int64_t divisor = b.numerator.value();
  return Fraction{a.numerator * (divisor < 0 ? -b.denominator : b.denominator), a.denominator * std::abs(divisor)};
}

// Element `index` of a scalar or a vector.
std::optional<Fraction> read(Value* value, int64_t index, int depth) {
  if (!value->type.has_rank() || value->rank() > 1) return std::nullopt;
  if (has_one_element(value)) index = 0;
  if (value->constant()) return fraction_of(value->constant()->get(index));
  if (value->type.contents) {
    const Dim& size = (*value->type.contents)[index];
    return size.is_constant() ? fraction_of(static_cast<double>(size.value())) : Fraction{size};
  }
  const Node* node = value->producer();
  if (!node || depth == kMaxDepth || (value->dtype() != DType::f32 && value->dtype() != DType::f64))
    return std::nullopt;
  const bool is_binary = node->is(op::Add) || node->is(op::Sub) || node->is(op::Mul) || node->is(op::Div);
  if (!is_binary && !node->is(op::Floor) && !node->is(op::Ceil) && !node->is(op::Cast) && !node->op().has(kView))
    return std::nullopt;
  const auto a = read(node->input(0), index, depth + 1);
  if (!a) return std::nullopt;
  if (node->is(op::Floor)) return Fraction{floor_div(a->numerator, a->denominator)};
  if (node->is(op::Ceil)) return Fraction{ceil_div(a->numerator, a->denominator)};
  if (!is_binary) return a;
  const auto b = read(node->input(1), index, depth + 1);
  return b ? combine(*node, *a, *b) : std::nullopt;
}

bool fold_float_sizes(Site& at) {
  if (!at.node.is(op::Cast) || !is_index_type(at.node.output()->dtype()) || !is_float(at.node.input(0)->dtype()))
    return false;
  Type type = at.node.output()->type;
  const auto shape = type.fixed_shape();
  if (!shape || shape->count() > kMaxRank) return false;
  type.contents.emplace();
  for (int64_t i = 0; i < shape->count(); ++i) {
    const auto size = read(at.node.input(0), i, 0);
    // The cast rounds towards zero.
    if (!size || (size->denominator > 1 && size->numerator.lower_bound() < 0)) return false;
    type.contents->push_back(floor_div(size->numerator, size->denominator));
  }
  Value* sizes = at.sizes_like(type);
  return sizes && at.replace(sizes);
}

}  // namespace

Rewrites float_size_rewrites() { return {{"fold_float_sizes", fold_float_sizes}}; }

}  // namespace treadle::core::passes
