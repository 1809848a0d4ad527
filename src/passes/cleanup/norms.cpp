// Normalisations that an exporter spelled out. As one op they keep their sums in float32, whatever the precision.
#include <algorithm>
#include <cmath>

#include "ops/compose.h"
#include "passes/cleanup/arithmetic.h"
#include "passes/rewrite.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// A reduction of a run of axes that keeps them.
struct Reduction {
  Value* x;
  int first, last;

  bool operator==(const Reduction&) const = default;
};

std::optional<Reduction> reduction_of(const Value* value, OpHandle op) {
  const Node* node = value->producer(op);
  auto axes = node ? constant_ints(node->input(1)) : std::nullopt;
  if (!axes || axes->empty() || !node->attrs.flag("keep_dims") || !value->type.has_rank()) return std::nullopt;
  for (int64_t& axis : *axes) axis = normalize_axis(axis, value->rank());
  std::ranges::sort(*axes);
  if (std::ranges::adjacent_find(*axes, [](int64_t a, int64_t b) { return b != a + 1; }) != axes->end())
    return std::nullopt;
  return Reduction{node->input(0), static_cast<int>(axes->front()), static_cast<int>(axes->back())};
}

// x, if the value is x less its own reduction over the same axes.
Value* before_subtracting(const Reduction& over, OpHandle op) {
  const Node* difference = over.x->producer(op::Sub);
  if (!difference || reduction_of(difference->input(1), op) != Reduction{difference->input(0), over.first, over.last})
    return nullptr;
  return difference->input(0);
}

Value* root_of_square(const Value* value) {
  const Node* square = value->producer(op::Mul);
  return square && square->input(0) == square->input(1) ? square->input(0) : nullptr;
}

// The root of x's variance over its last axes, or of its mean square, plus epsilon.
struct Spread {
  Reduction over;
  bool is_centred;
  double epsilon;

  // Whether the value is x, less its mean if this is a variance.
  bool is_spread_of(Value* value) const {
    return (is_centred ? before_subtracting({value, over.first, over.last}, op::ReduceMean) : value) == over.x;
  }
};

std::optional<Spread> spread_under_root(const Node* root) {
  const Scaled sum = root ? scaled_of(root->input(0)) : Scaled{};
  if (!root || sum.scale != 1 || sum.shift < 0) return std::nullopt;
  // Keras writes max(mean(y * y) - mean(y) * mean(y), 0).
  const Value* variance = sum.x->producer(op::Relu) ? sum.x->producer()->input(0) : sum.x;
  const Node* correction = variance->producer(op::Sub);
  auto mean = reduction_of(correction ? correction->input(0) : variance, op::ReduceMean);
  if (!mean || mean->last != mean->x->rank() - 1 || !(mean->x = root_of_square(mean->x))) return std::nullopt;
  if (const Value* plain_mean = correction ? root_of_square(correction->input(1)) : nullptr;
      correction && (!plain_mean || reduction_of(plain_mean, op::ReduceMean) != mean))
    return std::nullopt;
  Value* uncentred = before_subtracting(*mean, op::ReduceMean);
  if (uncentred) mean->x = uncentred;
  return Spread{*mean, uncentred || correction, sum.shift};
}

std::optional<Spread> inverse_spread_of(const Value* value) {
  const Node* node = value->producer();
  if (!node) return std::nullopt;
  if (node->is(op::Rsqrt) || (node->is(op::Pow) && scalar_of(node->input(1)) == -0.5)) return spread_under_root(node);
  const bool inverts = node->is(op::Reciprocal) || (node->is(op::Div) && scalar_of(node->input(0)) == 1.0);
  return inverts ? spread_under_root(node->inputs().back()->producer(op::Sqrt)) : std::nullopt;
}

// A factor that normalises: an inverse spread, perhaps times a constant scale.
struct Normaliser {
  Spread spread;
  Value* scale = nullptr;

  Value* build(Builder& b) const {
    Value* normal = b.op("LayerNorm", {spread.over.x},
                         {{"axis", spread.over.first}, {"epsilon", spread.epsilon}, {"rms", !spread.is_centred}});
    return scale ? mul(b, normal, scale) : normal;
  }
};

std::optional<Normaliser> normaliser_of(Value* factor) {
  const Operand unscaled{nullptr, factor};
  const Operand scale = factor->producer(op::Mul) ? constant_operand(*factor->producer()).value_or(unscaled) : unscaled;
  const auto spread = inverse_spread_of(scale.other);
  return spread ? std::optional(Normaliser{*spread, scale.value}) : std::nullopt;
}

// An epsilon of a higher rank than x gives the result more axes.
bool replace_by(Site& at, Value* normal) {
  const Value* old = at.node.output();
  if (!old->type.has_rank() || product(old->dims()) != product(normal->dims())) return false;
  Value* shaped = at.view_as(normal, old->dims());
  return shaped && at.replace(shaped);
}

bool recognise_layer_norm(Site& at) {
  const Node& node = at.node;
  if (node.is(op::Div)) {
    const auto spread = spread_under_root(node.input(1)->producer(op::Sqrt));
    return spread && spread->is_spread_of(node.input(0)) && replace_by(at, Normaliser{*spread}.build(at.b));
  }
  for (int i = 0; i < 2 && node.is(op::Mul); ++i)
    if (const auto factor = normaliser_of(node.input(1 - i)); factor && factor->spread.is_spread_of(node.input(i)))
      return replace_by(at, factor->build(at.b));
  return false;
}

Value* other_factor(const Value* value, const Value* factor) {
  const Node* product = value->producer(op::Mul);
  if (!product) return nullptr;
  return product->input(0) == factor ? product->input(1) : product->input(1) == factor ? product->input(0) : nullptr;
}

// TensorFlow's x * k + (bias - mean * k), and Keras's x * k + (-mean * k + bias).
bool recognise_expanded_layer_norm(Site& at) {
  const Node* scaled = at.node.is(op::Add) ? at.node.input(0)->producer(op::Mul) : nullptr;
  const auto factor = scaled ? normaliser_of(scaled->input(1)) : std::nullopt;
  if (!factor || !factor->spread.is_centred || factor->spread.over.x != scaled->input(0)) return false;
  Value *shift = at.node.input(1), *bias = nullptr;
  const Node *difference = shift->producer(op::Sub), *sum = shift->producer(op::Add);
  if (const Node* offset = difference ? difference : sum) {
    bias = offset->input(difference ? 0 : 1);
    shift = offset->input(difference ? 1 : 0);
  }
  const Value* mean = other_factor(shift, scaled->input(1));
  if (mean && !difference) mean = mean->producer(op::Neg) ? mean->producer()->input(0) : nullptr;
  if (!mean || reduction_of(mean, op::ReduceMean) != factor->spread.over) return false;
  Value* normal = factor->build(at.b);
  return replace_by(at, bias ? add(at.b, normal, bias) : normal);
}

bool fold_into_layer_norm(Site& at) {
  const auto operand = at.node.is(op::Mul) || at.node.is(op::Add) ? constant_operand(at.node) : std::nullopt;
  const Node* norm = operand ? private_producer(operand->other, op::LayerNorm) : nullptr;
  if (!norm || norm->input(2) || (at.node.is(op::Mul) && norm->input(1)) ||
      !same_shape(norm->output(), at.node.output()))
    return false;
  // One number for each normalised element is what the fast kernels take.
  const Dims& dims = norm->output()->dims();
  const Dims normalised(dims.begin() + normalize_axis(norm->attrs.integer("axis"), norm->output()->rank()), dims.end());
  const Dims& given = operand->value->dims();
  if (given.size() < normalised.size() || !std::equal(normalised.rbegin(), normalised.rend(), given.rbegin()) ||
      product(given) != product(normalised))
    return false;
  Values inputs{norm->input(0), norm->input(1), nullptr};
  inputs[at.node.is(op::Mul) ? 1 : 2] = at.view_as(operand->value, normalised);
  return at.replace(at.b.op(op::LayerNorm, inputs, norm->attrs));
}

// exp(x - max(x)) / sum(exp(x - max(x)))
bool recognise_softmax(Site& at) {
  const Node* exponential = at.node.is(op::Div) ? at.node.input(0)->producer(op::Exp) : nullptr;
  const auto sum = exponential ? reduction_of(at.node.input(1), op::ReduceSum) : std::nullopt;
  if (!sum || sum->x != exponential->output() || sum->first != sum->last) return false;
  Value* x = before_subtracting({exponential->input(0), sum->first, sum->last}, op::ReduceMax);
  return x && at.replace(at.b.op("Softmax", {x}, {{"axis", sum->first}}));
}

}  // namespace

Rewrites norm_rewrites() {
  return {{"recognise_layer_norm", recognise_layer_norm},
          {"recognise_expanded_layer_norm", recognise_expanded_layer_norm},
          {"fold_into_layer_norm", fold_into_layer_norm},
          {"recognise_softmax", recognise_softmax}};
}

}  // namespace treadle::core::passes
