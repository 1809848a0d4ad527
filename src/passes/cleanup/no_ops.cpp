// Nodes that leave their input as it is, and arithmetic with a plainer spelling.
#include <algorithm>

#include "ops/axis_mapping.h"
#include "ops/compose.h"
#include "ops/math.h"
#include "passes/rewrite.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

bool is_all_zero(const std::optional<Ints>& numbers) {
  return numbers && std::ranges::all_of(*numbers, [](int64_t number) { return number == 0; });
}

// Whether the indices are 0, 1, ..., size - 1.
bool counts_up_to(Value* indices, const Dim& size) {
  if (!is_tensor_with_rank(indices) || indices->dims() != Dims{size}) return false;
  if (const Node* range = skip_views_and_casts(indices)->producer(op::Range))
    return scalar_of(range->input(0)) == 0.0 && scalar_of(range->input(2)) == 1.0;
  const auto numbers = constant_ints(indices);
  int64_t expected = 0;
  return numbers && std::ranges::all_of(*numbers, [&](int64_t number) { return number == expected++; });
}

bool passes_input_on(const Node& node) {
  const Value* x = node.input(0);
  if (node.is(op::Identity)) return true;
  if (node.is(op::Cast)) return x->dtype() == node.output()->dtype();
  if (node.is(op::Concat)) return node.inputs().size() == 1;
  if (node.is(op::Pad)) return is_all_zero(constant_ints(node.input(1)));
  if (node.is(op::Linear)) return as_unary(node)->is_identity();
  if (!same_shape(x, node.output())) return false;
  if (node.is(op::Gather))
    return node.attrs.integer("batch_dims") == 0 &&
           counts_up_to(node.input(1), x->type.dim(node.attrs.integer("axis")));
  if (node.is(op::Slice)) {
    const auto steps = node.input(4) ? constant_ints(node.input(4)) : Ints{};
    return steps && std::ranges::all_of(*steps, [](int64_t step) { return step > 0; });
  }
  return node.op().has(kView) || node.is(op::Expand) || node.is(op::Tile);
}

bool remove_no_op(Site& at) { return at.node.input(0) && passes_input_on(at.node) && at.replace(at.node.input(0)); }

// The axis along which the value counts 0, 1, ..., size - 1, if it does that and repeats along all others.
std::optional<int> counting_axis(Value* value, const Dim& size) {
  if (counts_up_to(value, size)) return 0;
  const Node* node = value->producer();
  if (!node || !(node->op().has(kView) || node->is(op::Expand))) return std::nullopt;
  const std::optional<int> axis = counting_axis(node->input(0), size);
  return axis ? AxisMapping(*node).passed_to(0, *axis) : std::nullopt;
}

// x[arange(n)[:, None], arange(m)], which is how Transformers reads an attention mask, is x itself.
bool remove_gather_of_all(Site& at) {
  const Node& node = at.node;
  if (!node.is(op::GatherND) || node.is_dynamic || node.attrs.integer("batch_dims") != 0) return false;
  Value* x = node.input(0);
  const Node* coordinates = node.input(1)->producer(op::Concat);
  const int rank = node.input(1)->rank() - 1;
  if (!coordinates || std::ssize(coordinates->inputs()) != x->rank() || node.output()->rank() != rank ||
      normalize_axis(coordinates->attrs.integer("axis"), rank + 1) != rank)
    return false;
  Dims dims(rank, 1);
  int last = -1;
  for (int k = 0; k < x->rank(); ++k) {
    const std::optional<int> axis = counting_axis(coordinates->input(k), x->dims()[k]);
    if (!axis || *axis <= last || *axis >= rank) return false;
    last = *axis;
    dims[last] = x->dims()[k];
  }
  Value* view = dims == node.output()->dims() ? at.view_as(x, dims) : nullptr;
  return view && at.replace(view);
}

// The number on the right that leaves the left operand alone.
std::optional<double> neutral_element(Binary function, DType dtype) {
  switch (function) {
    case Binary::Add:
    case Binary::Sub:
    case Binary::Or:
    case Binary::Xor: return 0;
    case Binary::Mul:
    case Binary::Div:
    case Binary::Pow: return 1;
    case Binary::And: return dtype == DType::boolean ? std::optional(1.0) : std::nullopt;
    default: return std::nullopt;
  }
}

bool remove_neutral_operand(Site& at) {
  const Node& node = at.node;
  const auto function = as_binary(node);
  const auto neutral = function ? neutral_element(*function, node.output()->dtype()) : std::nullopt;
  if (!neutral) return false;
  for (int i = 0; i < (node.op().has(kCommutative) ? 2 : 1); ++i)
    if (same_shape(node.input(i), node.output()) && splat_of(node.input(1 - i)) == neutral)
      return at.replace(node.input(i));
  return false;
}

bool remove_known_select(Site& at) {
  const auto condition = at.node.is(op::Where) ? splat_of(at.node.input(0)) : std::nullopt;
  if (!condition) return false;
  Value* chosen = at.node.input(*condition != 0 ? 1 : 2);
  return same_shape(chosen, at.node.output()) && at.replace(chosen);
}

bool remove_double_negation(Site& at) {
  if (!at.node.is(op::Not) && !at.node.is(op::Neg)) return false;
  const Node* inner = at.node.input(0)->producer(at.node.op().handle());
  return inner && at.replace(inner->input(0));
}

bool remove_broadcast(Site& at) {
  Node& node = at.node;
  if (!node.op().has(kElementwise)) return false;
  const auto spans_output = [&](const Value* input) { return same_shape(input, node.output()); };
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Value* source = before_broadcast(node.input(i));
    if (!source) continue;
    Values inputs = node.inputs();
    inputs[i] = source;
    if (std::ranges::any_of(inputs, spans_output)) return at.replace(at.b.copy(node, inputs).outputs());
  }
  return false;
}

bool remove_empty_parts(Site& at) {
  if (!at.node.is(op::Concat)) return false;
  Values parts = at.node.inputs();
  const int64_t axis = at.node.attrs.integer("axis");
  const size_t erased =
      std::erase_if(parts, [&](const Value* part) { return part->type.has_rank() && part->type.dim(axis) == 0; });
  return erased > 0 && !parts.empty() && at.replace(concat(at.b, parts, axis));
}

// Whether a cast keeps both the value and its kind: later casts wrap integers, but saturate floats.
bool is_lossless(DType from, DType to) {
  if (from == DType::boolean) return true;
  if (is_float(from)) return is_float(to) && size_of(to) > size_of(from);
  return is_integer(to) && size_of(to) > size_of(from) && (is_unsigned(from) || !is_unsigned(to));
}

bool merge_casts(Site& at) {
  const Node* inner = at.node.is(op::Cast) ? at.node.input(0)->producer(op::Cast) : nullptr;
  if (!inner || !is_lossless(inner->input(0)->dtype(), inner->output()->dtype())) return false;
  return at.replace(cast(at.b, inner->input(0), at.node.output()->dtype()));
}

bool square_by_product(Site& at) {
  if (!at.node.is(op::Pow) || scalar_of(at.node.input(1)) != 2.0) return false;
  Value* x = at.node.input(0);
  return is_float(x->dtype()) && same_shape(x, at.node.output()) && at.replace(mul(at.b, x, x));
}

}  // namespace

Rewrites no_op_rewrites() {
  return {{"remove_no_op", remove_no_op},
          {"remove_gather_of_all", remove_gather_of_all},
          {"remove_neutral_operand", remove_neutral_operand},
          {"remove_known_select", remove_known_select},
          {"remove_double_negation", remove_double_negation},
          {"remove_empty_parts", remove_empty_parts},
          {"merge_casts", merge_casts},
          {"square_by_product", square_by_product}};
}

Rewrites broadcast_rewrites() { return {{"remove_broadcast", remove_broadcast}}; }

}  // namespace treadle::core::passes
