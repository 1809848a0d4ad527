// Normalisations that an exporter spelled out. As one op they keep their sums in float32, whatever the precision.
#include <algorithm>
#include <cmath>

#include "ops/compose.h"
#include "passes/cleanup/arithmetic.h"
#include "passes/rewrite.h"
#include "passes/values.h"

namespace treadle::passes {
namespace {

// A reduction of a run of axes that keeps them.
struct Reduction {
  Value* x;
  int first, last;

  bool operator==(const Reduction&) const = default;
};

std::optional<Reduction> reduction_of(const Value* value, std::string_view op) {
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
Value* before_subtracting(const Reduction& over, std::string_view op) {
  const Node* difference = over.x->producer("Sub");
  if (!difference || reduction_of(difference->input(1), op) != Reduction{difference->input(0), over.first, over.last})
    return nullptr;
  return difference->input(0);
}

// sqrt(mean(x * x) + epsilon), over the last axes.
struct Spread {
  Reduction over;
  double epsilon;
};

std::optional<Spread> spread_under_root(const Node* root) {
  if (!root) return std::nullopt;
  const Scaled sum = scaled_of(root->input(0));
  auto mean = sum.scale == 1 && sum.shift >= 0 ? reduction_of(sum.x, "ReduceMean") : std::nullopt;
  const Node* square = mean ? mean->x->producer("Mul") : nullptr;
  if (!square || square->input(0) != square->input(1) || mean->last != mean->x->rank() - 1) return std::nullopt;
  mean->x = square->input(0);
  return Spread{*mean, sum.shift};
}

std::optional<Spread> inverse_spread_of(const Value* value) {
  const Node* node = value->producer();
  if (!node) return std::nullopt;
  if (node->is("Rsqrt") || (node->is("Pow") && scalar_of(node->input(1)) == -0.5)) return spread_under_root(node);
  const bool inverts = node->is("Reciprocal") || (node->is("Div") && scalar_of(node->input(0)) == 1.0);
  return inverts ? spread_under_root(node->inputs().back()->producer("Sqrt")) : std::nullopt;
}

Value* layer_norm(Builder& b, const Spread& spread) {
  Value* uncentred = before_subtracting(spread.over, "ReduceMean");
  return b.op("LayerNorm", {uncentred ? uncentred : spread.over.x},
              {{"axis", spread.over.first}, {"epsilon", spread.epsilon}, {"rms", uncentred == nullptr}});
}

bool recognise_layer_norm(Site& at) {
  const Node& node = at.node;
  if (!node.is("Div") && !node.is("Mul")) return false;
  for (int i = 0; i < (node.is("Mul") ? 2 : 1); ++i) {
    const Value* factor = node.input(1 - i);
    const auto spread = node.is("Mul") ? inverse_spread_of(factor) : spread_under_root(factor->producer("Sqrt"));
    if (spread && spread->over.x == node.input(i) && same_shape(node.input(i), node.output()))
      return at.replace(layer_norm(at.b, *spread));
  }
  return false;
}

Value* other_factor(const Value* value, const Value* factor) {
  const Node* product = value->producer("Mul");
  if (!product) return nullptr;
  return product->input(0) == factor ? product->input(1) : product->input(1) == factor ? product->input(0) : nullptr;
}

// TensorFlow's x * k + (bias - mean * k), where k is the inverse spread, perhaps times a scale.
bool recognise_expanded_layer_norm(Site& at) {
  const Node* scaled = at.node.is("Add") ? at.node.input(0)->producer("Mul") : nullptr;
  const Node* offset = scaled ? at.node.input(1)->producer("Sub") : nullptr;
  if (!offset) return false;
  Value *x = scaled->input(0), *k = scaled->input(1);
  const auto scale = k->producer("Mul") ? constant_operand(*k->producer()) : std::nullopt;
  const auto spread = inverse_spread_of(scale ? scale->other : k);
  if (!spread || before_subtracting(spread->over, "ReduceMean") != x ||
      other_factor(offset->input(1), k) != spread->over.x->producer()->input(1) || !same_shape(x, at.node.output()))
    return false;
  Value* normal = layer_norm(at.b, *spread);
  return at.replace(add(at.b, scale ? mul(at.b, normal, scale->value) : normal, offset->input(0)));
}

bool fold_into_layer_norm(Site& at) {
  const auto operand = at.node.is("Mul") || at.node.is("Add") ? constant_operand(at.node) : std::nullopt;
  const Node* norm = operand ? private_producer(operand->other, "LayerNorm") : nullptr;
  if (!norm || norm->input(2) || (at.node.is("Mul") && norm->input(1)) || !same_shape(norm->output(), at.node.output()))
    return false;
  // One number for each normalised element is what the fast kernels take.
  const Dims& dims = norm->output()->dims();
  const Dims normalised(dims.begin() + normalize_axis(norm->attrs.integer("axis"), norm->output()->rank()), dims.end());
  const Dims& given = operand->value->dims();
  if (given.size() < normalised.size() || !std::equal(normalised.rbegin(), normalised.rend(), given.rbegin()) ||
      product(given) != product(normalised))
    return false;
  Values inputs{norm->input(0), norm->input(1), nullptr};
  inputs[at.node.is("Mul") ? 1 : 2] = at.view_as(operand->value, normalised);
  return at.replace(at.b.copy(*norm, inputs).outputs());
}

// exp(x - max(x)) / sum(exp(x - max(x)))
bool recognise_softmax(Site& at) {
  const Node* exponential = at.node.is("Div") ? at.node.input(0)->producer("Exp") : nullptr;
  const auto sum = exponential ? reduction_of(at.node.input(1), "ReduceSum") : std::nullopt;
  if (!sum || sum->x != exponential->output() || sum->first != sum->last) return false;
  Value* x = before_subtracting({exponential->input(0), sum->first, sum->last}, "ReduceMax");
  return x && at.replace(at.b.op("Softmax", {x}, {{"axis", sum->first}}));
}

}  // namespace

Rewrites norm_rewrites() {
  return {{"recognise_layer_norm", recognise_layer_norm},
          {"recognise_expanded_layer_norm", recognise_expanded_layer_norm},
          {"fold_into_layer_norm", fold_into_layer_norm},
          {"recognise_softmax", recognise_softmax}};
}

}  // namespace treadle::passes
