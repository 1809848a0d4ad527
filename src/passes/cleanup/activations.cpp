// Activations that an exporter spelled out.
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/math.h"
#include "passes/cleanup/arithmetic.h"
#include "passes/cleanup/logarithms.h"
#include "passes/rewrite.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_float_op(const Node& node, OpHandle first, OpHandle second) {
  return (node.is(first) || node.is(second)) && is_float(node.output()->dtype());
}

// A scalar constant of a higher rank would have changed the shape.
bool replace_by(Site& at, const Activation& activation, Value* x) {
  if (!same_shape(x, at.node.output())) return false;
  return at.replace(
      at.b.op(op_name(activation.function), {x}, {{"alpha", activation.alpha}, {"beta", activation.beta}}));
}

std::optional<Activation> clip_of(const Node* node) {
  if (node && node->is(op::Relu)) return Activation{Unary::Clip, 0, kInfinity};
  return node && node->is(op::Clip) ? as_unary(*node) : std::nullopt;
}

bool recognise_clip(Site& at) {
  const auto bound = is_float_op(at.node, op::Min, op::Max) ? constant_operand(at.node) : std::nullopt;
  const auto number = bound ? scalar_of(bound->value) : std::nullopt;
  if (!number || std::isnan(*number)) return false;
  if (at.node.is(op::Min)) return replace_by(at, {Unary::Clip, -kInfinity, *number}, bound->other);
  return replace_by(at, *number == 0 ? default_activation(Unary::Relu) : Activation{Unary::Clip, *number, kInfinity},
                    bound->other);
}

bool merge_clips(Site& at) {
  const auto outer = is_float_op(at.node, op::Clip, op::Relu) ? clip_of(&at.node) : std::nullopt;
  const auto inner = outer ? clip_of(at.node.input(0)->producer()) : std::nullopt;
  if (!inner) return false;
  const double low = std::max(inner->alpha, outer->alpha), high = std::min(inner->beta, outer->beta);
  return low <= high && replace_by(at, {Unary::Clip, low, high}, at.node.input(0)->producer()->input(0));
}

// The bound k, if the value is clip(..., 0, k) or a hard sigmoid, and the argument over k.
struct Ramp {
  double height;
  Scaled argument;
};
std::optional<Ramp> ramp_of(const Value* value) {
  const auto unary = value->producer() ? as_unary(*value->producer()) : std::nullopt;
  if (!unary) return std::nullopt;
  const Scaled inner = scaled_of(value->producer()->input(0));
  if (unary->function == Unary::HardSigmoid)
    return Ramp{1, {inner.x, unary->alpha * inner.scale, unary->alpha * inner.shift + unary->beta}};
  if (unary->function != Unary::Clip || unary->alpha != 0 || unary->beta <= 0 || unary->beta == kInfinity)
    return std::nullopt;
  return Ramp{unary->beta, {inner.x, inner.scale / unary->beta, inner.shift / unary->beta}};
}

bool recognise_hard_sigmoid(Site& at) {
  const Node& node = at.node;
  if (!is_float_op(node, op::Mul, op::Div) && !is_float_op(node, op::Clip, op::Linear)) return false;
  const Product product = product_of(node.output());
  const auto ramp = product.factors.size() == 1 ? ramp_of(product.factors[0]) : std::nullopt;
  if (!ramp || ramp->argument.shift == 0 || !is_about(product.scale * ramp->height, 1, node.output()->dtype()))
    return false;
  return replace_by(at, {Unary::HardSigmoid, ramp->argument.scale, ramp->argument.shift}, ramp->argument.x);
}

// 1 / (1 + exp(-x))
bool recognise_sigmoid(Site& at) {
  const Node& node = at.node;
  if (!is_float_op(node, op::Reciprocal, op::Div) || (node.is(op::Div) && scalar_of(node.input(0)) != 1.0))
    return false;
  const Scaled sum = scaled_of(node.inputs().back());
  const Node* exponential = sum.x->producer(op::Exp);
  if (!exponential || sum.scale != 1 || sum.shift != 1) return false;
  const Node* negation = exponential->input(0)->producer(op::Neg);
  return negation && replace_by(at, default_activation(Unary::Sigmoid), negation->input(0));
}

// max(x, slope * x)
bool recognise_leaky_relu(Site& at) {
  if (!at.node.is(op::Max) || !is_float(at.node.output()->dtype())) return false;
  for (int i : {0, 1}) {
    const Scaled scaled = scaled_of(at.node.input(i));
    if (scaled.x == at.node.input(1 - i) && scaled.shift == 0 && scaled.scale > 0 && scaled.scale < 1)
      return replace_by(at, {Unary::LeakyRelu, scaled.scale, 0}, scaled.x);
  }
  return false;
}

bool is_same_cubic(const Cubic& a, const Cubic& b, DType dtype) {
  for (size_t i = 0; i < a.size(); ++i)
    if (!is_about(a[i], b[i], dtype)) return false;
  return true;
}

// The Gelu that is x * scale * gate, where the gate is 1 + erf(...) or 1 + tanh(...) up to a factor.
std::optional<Activation> gelu_of(const Value* x, double scale, const Scaled& gate) {
  const Node* curve = gate.x->producer();
  if (!curve || (!curve->is(op::Erf) && !curve->is(op::Tanh))) return std::nullopt;
  auto argument = cubic_of(curve->input(0), x);
  if (!argument || !is_about(scale * gate.shift, 0.5, x->dtype()) || std::abs(gate.scale) != std::abs(gate.shift))
    return std::nullopt;
  for (double& coefficient : *argument) coefficient *= gate.scale / gate.shift;  // both curves are odd
  const double root = std::sqrt(2 / std::numbers::pi);
  const Cubic expected = curve->is(op::Erf) ? Cubic{0, 1 / std::numbers::sqrt2} : Cubic{0, root, 0, root * 0.044715};
  if (!is_same_cubic(*argument, expected, x->dtype())) return std::nullopt;
  return default_activation(curve->is(op::Erf) ? Unary::Gelu : Unary::GeluTanh);
}

// The activation that is x * scale * gate.
std::optional<Activation> self_gated(const Value* x, double scale, Value* gate) {
  if (const auto ramp = ramp_of(gate)) {
    if (ramp->argument.x != x || !is_about(scale * ramp->height, 1, x->dtype())) return std::nullopt;
    return Activation{Unary::HardSwish, ramp->argument.scale, ramp->argument.shift};
  }
  if (const Node* sigmoid = gate->producer(op::Sigmoid); sigmoid && scale == 1) {
    const Scaled argument = scaled_of(sigmoid->input(0));
    if (argument.x == x && argument.shift == 0) return Activation{Unary::Swish, argument.scale, 0};
  }
  if (const Node* tanh = gate->producer(op::Tanh); tanh && scale == 1) {
    const Node* softplus = tanh->input(0)->producer(op::Softplus);
    if (softplus && softplus->input(0) == x) return default_activation(Unary::Mish);
  }
  return gelu_of(x, scale, scaled_of(gate));
}

bool recognise_self_gating(Site& at) {
  if (!is_float_op(at.node, op::Mul, op::Div)) return false;
  const Product product = product_of(at.node.output());
  if (product.factors.size() != 2) return false;
  for (int i : {0, 1})
    if (const auto activation = self_gated(product.factors[i], product.scale, product.factors[1 - i]))
      return replace_by(at, *activation, product.factors[i]);
  return false;
}

}  // namespace

Rewrites activation_rewrites() {
  return {{"recognise_clip", recognise_clip},
          {"merge_clips", merge_clips},
          {"recognise_hard_sigmoid", recognise_hard_sigmoid},
          {"recognise_sigmoid", recognise_sigmoid},
          {"recognise_leaky_relu", recognise_leaky_relu},
          {"recognise_self_gating", recognise_self_gating},
          {"cancel_logarithm", cancel_logarithm}};
}

}  // namespace treadle::core::passes
