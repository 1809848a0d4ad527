// Reversals around a recurrence become its direction, and two directions over one input become one op.
#include <algorithm>

#include "ops/compose.h"
#include "ops/recurrent.h"
#include "passes/rewrite.h"
#include "passes/slicing.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Of a whole axis; or, with lengths, of that many steps of each row.
struct Reversal {
  int time_axis, batch_axis = -1;
  Value* lengths = nullptr;

  bool operator==(const Reversal&) const = default;
};

// Past the conversions to what a recurrence takes, which change no length that ReverseSequence accepts.
Value* source_of_lengths(Value* lengths) {
  lengths = skip_views_and_casts(lengths);
  const Node* clip = lengths->producer(op::Clip);
  const bool is_wide = clip && as_unary(*clip)->alpha <= 0 && as_unary(*clip)->beta >= kMaxDimension;
  return is_wide ? skip_views_and_casts(clip->input(0)) : lengths;
}

std::optional<Reversal> reversal_of(const Node& node) {
  if (const auto axis = reversed_axis_of(node)) return Reversal{*axis};
  if (!node.is(op::ReverseSequence) || !node.output()->type.has_rank()) return std::nullopt;
  const int rank = node.output()->rank();
  return Reversal{normalize_axis(node.attrs.integer("time_axis"), rank),
                  normalize_axis(node.attrs.integer("batch_axis"), rank), source_of_lengths(node.input(1))};
}

// The value of which `value` is this reversal, if one was applied on the way to it.
Value* unreversed(Builder& b, Value* value, Reversal wanted) {
  std::vector<const Node*> path;
  for (const Node* node; (node = value->producer()) != nullptr && value->type.has_rank(); value = node->input(0)) {
    if (reversal_of(*node) == wanted) {
      value = node->input(0);
      for (auto step = path.rbegin(); step != path.rend(); ++step) {
        Values inputs = (*step)->inputs();
        inputs[0] = value;
        value = b.copy(**step, inputs).output();
      }
      return value;
    }
    path.push_back(node);
    if (node->op().has(kElementwise) && node->inputs().size() == 1) continue;
    const auto time = axis_before(*node, wanted.time_axis);
    const auto batch = wanted.lengths ? axis_before(*node, wanted.batch_axis) : -1;
    if (!time || !batch || node->is_dynamic) return nullptr;
    wanted = {*time, *batch, wanted.lengths};
  }
  return nullptr;
}

bool cancel_reversals(Site& at) {
  const auto reversal = reversal_of(at.node);
  Value* original = reversal ? unreversed(at.b, at.node.input(0), *reversal) : nullptr;
  return original && at.replace(original);
}

// The reversal moves to the output, where it often meets another.
bool reverse_direction(Site& at) {
  const Node& node = at.node;
  if (!is_recurrent(node)) return false;
  Cell cell = Cell::of(node);
  Value *lengths = node.input(kRecurrentLengths), *mask = node.input(kRecurrentMask);
  // Past a row's end, one direction holds its last state and the other its first.
  if (cell.directions() == 2 || (lengths && (mask || cell.skipped != Cell::Skipped::zero))) return false;
  Values inputs = node.inputs();
  inputs[kRecurrentX] =
      unreversed(at.b, node.input(kRecurrentX), lengths ? Reversal{0, 1, source_of_lengths(lengths)} : Reversal{0});
  if (!inputs[kRecurrentX]) return false;
  if (mask) inputs[kRecurrentMask] = reverse(at.b, mask, 0);
  cell.direction = cell.is_backward(0) ? Cell::Direction::forward : Cell::Direction::backward;
  Values outputs = at.b.node(node.op(), inputs, cell.attrs()).outputs();
  outputs[0] = lengths ? at.b.op("ReverseSequence", {outputs[0], lengths}, {{"time_axis", 0}, {"batch_axis", 1}})
                       : reverse(at.b, outputs[0], 0);
  return at.replace(outputs);
}

bool are_opposite(const Node& a, const Node& b) {
  if (&a.op() != &b.op() || a.is_dynamic || b.is_dynamic) return false;
  Cell first = Cell::of(a), second = Cell::of(b);
  if (first.directions() == 2 || second.directions() == 2 || first.direction == second.direction) return false;
  first.direction = second.direction;
  const auto is_shared = [&](RecurrentInput input) { return a.input(input) == b.input(input); };
  return first == second &&
         std::ranges::all_of(std::array{kRecurrentX, kRecurrentLengths, kRecurrentMask}, is_shared) &&
         same_shape(a.input(kRecurrentR), b.input(kRecurrentR)) &&
         !a.input(kRecurrentProjection) == !b.input(kRecurrentProjection);
}

// An earlier node that runs the other way over the same input, and that this one does not wait for.
const Node* opposite_of(const Site& at) {
  for (const Node* other : at.node.input(kRecurrentX)->users())
    if (!at.walk.ahead.contains(other) && are_opposite(at.node, *other) && is_used(*other) &&
        !depends_on(at.node.inputs(), {other}))
      return other;
  return nullptr;
}

bool merge_directions(Site& at) {
  const Node* other = is_recurrent(at.node) ? opposite_of(at) : nullptr;
  if (!other) return false;
  Builder& b = at.b;
  Cell cell = Cell::of(at.node);
  const Node* sides[] = {cell.is_backward(0) ? other : &at.node, cell.is_backward(0) ? &at.node : other};
  Values inputs(kRecurrentInputCount);
  for (int i = 0; i < kRecurrentInputCount; ++i) {
    Value *forward = sides[0]->input(i), *backward = sides[1]->input(i);
    if (i == kRecurrentX || i == kRecurrentLengths || i == kRecurrentMask || (!forward && !backward))
      inputs[i] = forward;
    else
      inputs[i] =
          concat(b, {forward ? forward : fill_like(b, backward, 0), backward ? backward : fill_like(b, forward, 0)}, 0);
  }
  cell.direction = Cell::Direction::both;
  Node& both = b.node(at.node.op(), inputs, cell.attrs());
  both.add_sources(*other);
  at.walk.remarks.push_back(
      fmt::format("{} and {}: merged into one bidirectional op", sides[0]->label(), sides[1]->label()));
  for (int d : {0, 1})
    for (int i = 0; i < both.output_count(); ++i)
      at.node.graph().replace(sides[d]->output(i), slice(b, both.output(i), i == 0 ? 2 : 0, d, d + 1));
  at.node.graph().sort();
  return true;
}

}  // namespace

Rewrites direction_rewrites() {
  return {{"cancel_reversals", cancel_reversals},
          {"reverse_direction", reverse_direction},
          {"merge_directions", merge_directions}};
}

}  // namespace treadle::core::passes
