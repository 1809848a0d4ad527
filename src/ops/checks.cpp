#include "ops/checks.h"

#include <algorithm>
#include <cstring>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/compose.h"

namespace treadle::core {
namespace {

void infer_check(Inference& in) {
  for (int i = 0; i < in.input_count(); ++i) in.require_integer(i);
  in.set(in.in(0).without_value());
}

void map_check_axes(AxisMapping& mapping) { mapping.broadcast(0); }

void pass_on(const Operands& o) { std::memcpy(o.out().data, o.in(0).data, o.out().bytes()); }

void check_lengths(Operands& o) {
  require(o.in(1).count() == 1, "expected one number of steps, found {}", o.in(1));
  const int64_t steps = o.in(1).get_int(0);
  for (int64_t row = 0; row < o.in(0).count(); ++row) {
    const int64_t length = o.in(0).get_int(row);
    require(length >= 0 && length <= steps, "expected lengths from 0 to the sequence's {} steps, found {} for row {}",
            steps, length, row);
  }
  pass_on(o);
}

void check_divisor(Operands& o) {
  for (int64_t i = 0; i < o.in(0).count(); ++i) require(o.in(0).get_int(i) != 0, "integer division by zero");
  pass_on(o);
}

// A device reports a bad index without stopping to ask the host, so both become lookups that fail where they would.
Values look_up_lengths(Builder& b, const Node& node) {
  b.sources = {fmt::format("the sequence lengths of {}", node.label())};
  Value* lengths = node.input(0);
  Value* valid = iota(b, cast(b, add(b, node.input(1), 1.0), lengths->dtype()));
  return {b.op(op::Gather, {valid, lengths}, {{"from_end", false}})};
}

Values look_up_divisor(Builder& b, const Node& node) {
  b.sources = {fmt::format("an integer division by zero in {}", node.label())};
  Value* x = node.input(0);
  Value* is_zero = cast(b, b.op(op::Equal, {x, scalar_like(b, x, 0)}), DType::i32);
  return {add(b, x, gather(b, b.constant(Tensor(x->dtype(), {1})), is_zero, 0))};
}

const OpRegistration kOps{
    {.name = op::CheckLengths,
     .min_inputs = 2,
     .max_inputs = 2,
     .size_inputs = input_mask(1),
     .infer = infer_check,
     .reference = check_lengths,
     .map_axes = map_check_axes,
     .decompose = look_up_lengths},
    {.name = op::CheckDivisor,
     .infer = infer_check,
     .reference = check_divisor,
     .map_axes = map_check_axes,
     .decompose = look_up_divisor},
};

// The elements that the value holds or repeats, if they are known as expressions.
const std::optional<Dims>& repeated_contents(const Value* value) {
  for (const Node* node = value->producer(); node && !value->type.contents; node = value->producer()) {
    if (!node->op().has(kView) && !node->is_any({op::Expand, op::Tile, op::Cast})) break;
    value = node->input(0);
  }
  return value->type.contents;
}

}  // namespace

Value* checked_lengths(Builder& b, Value* lengths, Value* steps) {
  const std::optional<Dims>& known = repeated_contents(lengths);
  const auto fits = [&](const Dim& length) {
    const Dim& most = steps->type.contents->front();
    return length == most || (at_least(length, 0) == Truth::yes && at_least(most, length) == Truth::yes);
  };
  if (known && steps->type.contents && std::ranges::all_of(*known, fits)) return lengths;
  return b.op(op::CheckLengths, {lengths, steps});
}

Value* checked_divisor(Builder& b, Value* divisor) {
  // Arithmetic on sizes stays symbolic, and an empty tensor's may well divide by 0.
  if (!is_integer(divisor->dtype()) || (divisor->type.contents && !divisor->constant())) return divisor;
  return b.op(op::CheckDivisor, {divisor});
}

}  // namespace treadle::core
