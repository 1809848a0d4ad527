#include "passes/cells/masks.h"

#include <algorithm>

#include "ops/axis_mapping.h"
#include "ops/compose.h"
#include "passes/cells/forms.h"
#include "passes/cleanup/arithmetic.h"
#include "passes/loops/counters.h"
#include "passes/slicing.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Whether a value holds only zeros and ones, having been cast from bool.
bool is_binary(const LoopEdit& loop, const Value* value) {
  if (const LoopEdit::Sliced* port = loop.sliced_port(value)) value = port->sequence;
  while (value->dtype() != DType::boolean) {
    const Node* node = value->producer();
    if (!node || !(only_rearranges(*node) || node->is(op::Cast) || node->is(op::Slice) || before_broadcast(value)))
      return false;
    value = node->input(0);
  }
  return true;
}

bool is_column(const Value* value) {
  const Dims& dims = value->dims();
  return dims.empty() || (dims.back() == 1 && std::ranges::count(dims, 1) >= value->rank() - 1);
}

std::optional<Mask> mask_of(LoopEdit& loop, Value* value) {
  if (!value->type.has_rank() || (loop.dependence(value) & LoopEdit::kState) != 0) return std::nullopt;
  double scale = 1, shift = 0;
  bool is_by_row = is_column(value);
  for (const Node* node; (node = value->producer()) != nullptr && node->input(0) && !node->is_dynamic;) {
    Scaled step = is_float(value->dtype()) ? scaling_by(*node).value_or(Scaled{}) : Scaled{};
    if (node->is(op::Not) && value->dtype() == DType::boolean) step = {node->input(0), -1, 1};
    if (node->is(op::Cast) && is_binary(loop, node->input(0))) step = {node->input(0)};
    if (node->op().has(kView) && is_by_row) step = {node->input(0)};
    if (Value* repeated = before_broadcast(value)) step = {repeated};
    if (!step.x) break;
    shift += scale * step.shift;
    scale *= step.scale;
    value = step.x;
    is_by_row |= is_column(value);
  }
  const bool is_negated = scale == -1 && shift == 1;
  if (!is_by_row || !is_binary(loop, value) || (!is_negated && (scale != 1 || shift != 0))) return std::nullopt;
  return Mask{value, is_negated};
}

Value* operand(const LoopEdit& loop, Value* value) {
  return splat_of(loop.outer(value) ? loop.outer(value) : value) == 0.0 ? nullptr : skip_row_views(value);
}

// mask * taken
std::optional<Select> masking_of(LoopEdit& loop, const Value* value) {
  const Node* product = value->producer(op::Mul);
  for (int i = 0; product && i < 2; ++i)
    if (const auto mask = mask_of(loop, product->input(i))) return Select{*mask, operand(loop, product->input(1 - i))};
  return std::nullopt;
}

// mask * taken + (1 - mask) * otherwise, or otherwise + mask * (taken - otherwise)
std::optional<Select> blending_of(LoopEdit& loop, const Node& sum) {
  for (int i : {0, 1}) {
    const auto masked = masking_of(loop, sum.input(i)), other = masking_of(loop, sum.input(1 - i));
    if (!masked || !masked->taken) continue;
    if (other && other->mask == Mask{masked->mask.flags, !masked->mask.is_negated})
      return Select{masked->mask, masked->taken, other->taken};
    const Node* difference = masked->taken->producer(op::Sub);
    if (difference && difference->input(1) == sum.input(1 - i))
      return Select{masked->mask, operand(loop, difference->input(0)), operand(loop, difference->input(1))};
  }
  return std::nullopt;
}

std::optional<Select> select_of(LoopEdit& loop, const Value* value) {
  const Node* node = value->producer();
  if (!node || !is_rows(value)) return std::nullopt;
  if (node->is(op::Add)) return blending_of(loop, *node);
  const auto mask = node->is(op::Where) ? mask_of(loop, node->input(0)) : std::nullopt;
  return mask ? Select{*mask, operand(loop, node->input(1)), operand(loop, node->input(2))} : masking_of(loop, value);
}

// Whether count >= min(steps, max(lengths)).
bool reaches_longest(Value* count, const Dim& steps, Value* lengths, int depth = 0) {
  constexpr int kMaxDepth = 8;
  count = skip_views_and_casts(count);
  if (const auto contents = contents_of(count)) return at_least(*contents, steps) == Truth::yes;
  const Node* node = count->producer();
  if (!node || depth == kMaxDepth) return false;
  const auto reaches = [&](Value* input) { return reaches_longest(input, steps, lengths, depth + 1); };
  if (node->is(op::Min)) return std::ranges::all_of(node->inputs(), reaches);
  if (node->is(op::Max)) return std::ranges::any_of(node->inputs(), reaches);
  return node->is(op::ReduceMax) && skip_views_and_casts(node->input(0)) == skip_views_and_casts(lengths);
}

// Gates may be split by a view as [rows, gates, units], so the rows are the first axis that may have several positions.
int axis_of_rows(const Value* value) {
  const auto found = std::ranges::find_if(value->dims(), [](const Dim& dim) { return dim != 1; });
  return static_cast<int>(found - value->dims().begin());
}

// Whether row i of the output reads row i alone of the inputs that are `affected`.
bool works_by_row(const Node& node, const std::unordered_set<const Value*>& affected) {
  if (node.is_dynamic || !is_tensor_with_rank(node.output())) return false;
  const AxisMapping mapping(node);
  for (int i = 0; i < std::ssize(node.inputs()); ++i) {
    if (!affected.contains(node.input(i))) continue;
    if (mapping.passed_to(i, axis_of_rows(node.input(i))) != axis_of_rows(node.output())) return false;
  }
  return true;
}

}  // namespace

std::vector<Select> selects_of(LoopEdit& loop, Value* value) {
  const auto select = select_of(loop, skip_row_views(value));
  if (!select) return {};
  return {*select, {{select->mask.flags, !select->mask.is_negated}, select->otherwise, select->taken}};
}

std::optional<Select> select_by(LoopEdit& loop, Value* value, const Mask& mask) {
  for (const Select& select : selects_of(loop, value))
    if (select.mask == mask) return select;
  return std::nullopt;
}

Value* lengths_of(LoopEdit& loop, const Mask& mask) {
  const Node* test = mask.flags->producer(mask.is_negated ? op::LessOrEqual : op::Less);
  if (!test || Counters(loop).of(test->input(mask.is_negated ? 1 : 0)) != Counter{0, 1}) return nullptr;
  Value* lengths = Sequences(loop, nullptr).invariant(test->input(mask.is_negated ? 0 : 1));
  return lengths ? reshape(loop.at.b, lengths, Ints{-1}) : nullptr;
}

Value* mask_sequence(LoopEdit& loop, Sequences& sequences, const Mask& mask) {
  Value* flags = sequences.sequence(mask.flags);
  flags = flags ? loop.at.view_as(flags, {flags->dims()[0], product(mask.flags->dims())}) : nullptr;
  if (!flags) return nullptr;
  flags = cast(loop.at.b, flags, DType::boolean);
  return mask.is_negated ? loop.at.b.op("Not", {flags}) : flags;
}

Value* steps_without_early_stop(LoopEdit& loop, const Mask& mask, Value* lengths) {
  if (loop.sliced.empty() || !loop.sliced[0].sequence->type.has_rank()) return nullptr;
  const Dim steps = loop.sliced[0].sequence->dims()[0];
  const auto is_as_long = [&](const LoopEdit::Sliced& port) {
    return port.sequence->type.has_rank() && port.sequence->dims()[0] == steps;
  };
  const auto is_held = [&](const LoopEdit::Carried& port) {
    const auto select = select_by(loop, port.next, mask);
    return select && select->otherwise == port.param;
  };
  const auto is_zeroed = [&](const LoopEdit::Stacked& port) {
    const auto select = select_by(loop, port.element, mask);
    return select && !select->otherwise && port.length && contents_of(port.length) == steps;
  };
  const bool is_idle = is_at_most(loop.count, steps) && reaches_longest(loop.count, steps, lengths) &&
                       std::ranges::all_of(loop.sliced, is_as_long) && std::ranges::all_of(loop.carried, is_held) &&
                       std::ranges::all_of(loop.stacked, is_zeroed);
  return is_idle ? axis_size(loop.at.b, loop.sliced[0].sequence, 0) : nullptr;
}

bool is_masked_out(LoopEdit& loop, const Value* value, const Mask& mask,
                   const std::unordered_set<const Value*>& needed) {
  std::unordered_set<const Value*> affected{value};
  const auto is_affected = [&](const Value* input) { return affected.contains(input); };
  for (const Node* node : loop.body.nodes()) {
    if (node->op().has(kShapeOnly) || std::ranges::none_of(node->inputs(), is_affected) ||
        std::ranges::none_of(node->outputs(), [&](const Value* output) { return needed.contains(output); }))
      continue;
    if (node->output_count() != 1 || (row_count(value) != 1 && !works_by_row(*node, affected))) return false;
    const auto select = select_by(loop, node->output(), mask);
    if (!select || is_affected(select->otherwise)) affected.insert(node->output());
  }
  const auto is_carried = [&](const LoopEdit::Carried& port) {
    return needed.contains(port.param) && is_affected(port.next);
  };
  const auto is_stacked = [&](const LoopEdit::Stacked& port) { return port.output && is_affected(port.element); };
  return std::ranges::none_of(loop.carried, is_carried) && std::ranges::none_of(loop.stacked, is_stacked);
}

}  // namespace treadle::core::passes
