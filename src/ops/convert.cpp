// Elementwise ops that choose or convert elements without arithmetic.

#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

void infer_where(Inference& in) {
  require(in.dtype(0) == DType::boolean, "the condition must be bool, but is {}", in.dtype(0));
  in.require_same_dtype(1, 2);
  Type result = broadcast_type(in, in.dtype(1));
  if (const std::optional<Dims> condition = broadcast_contents(in.in(0), result)) {
    const std::optional<Dims> a = broadcast_contents(in.in(1), result), b = broadcast_contents(in.in(2), result);
    set_contents(result, [&](int64_t i) -> std::optional<Dim> {
      const std::optional<Dims>& chosen = (*condition)[i] == 0 ? b : a;
      if (!(*condition)[i].is_constant() || !chosen) return std::nullopt;
      return (*chosen)[i];
    });
  }
  in.set(std::move(result));
}

void run_where(Operands& op) {
  const View& y = op.out();
  const auto strides = [&](int input) { return op.in(input).shape.broadcast_strides(y.rank()); };
  for (RowWalk row(y.shape, {strides(0), strides(1), strides(2)}); row; row.next())
    for (int64_t i = 0; i < row.length(); ++i) {
      const int chosen = op.in(0).as<uint8_t>()[row.at(0, i)] != 0 ? 1 : 2;
      copy_elements(op.in(chosen), row.at(chosen, i), y, row.start() + i);
    }
}

std::optional<Dim> is_nonzero(const Dim& dim) {
  const Truth is_zero = equal(dim, 0);
  return is_zero == Truth::unknown ? std::nullopt : std::optional<Dim>(is_zero == Truth::no);
}

void infer_cast(Inference& in) {
  Type result = in.in(0).without_value();
  result.dtype = in.attrs().dtype("to");
  if (const std::optional<Dims>& x = in.contents(0))
    set_contents(result, [&](int64_t i) { return result.dtype == DType::boolean ? is_nonzero((*x)[i]) : (*x)[i]; });
  in.set(std::move(result));
}

void run_cast(Operands& op) {
  const View &x = op.in(0), &y = op.out();
  const int64_t count = y.count();
  if (is_float(x.dtype) || is_float(y.dtype))
    for (int64_t i = 0; i < count; ++i) store(y, i, load(x, i));
  else
    for (int64_t i = 0; i < count; ++i) y.set_int(i, x.get_int(i));
}

void infer_bit_cast(Inference& in) {
  Type result = in.in(0).without_value();
  result.dtype = in.attrs().dtype("to");
  require(size_of(result.dtype) == size_of(in.dtype(0)), "{} and {} differ in width", in.dtype(0), result.dtype);
  in.set(std::move(result));
}

void run_bit_cast(Operands& op) {
  if (op.out().dtype == DType::boolean)
    run_cast(op);  // a bool must be 0 or 1
  else
    copy_elements(op.in(0), 0, op.out(), 0, op.out().count());
}

const OpRegistration kRegistration{
    // Where(condition, a, b): a where the condition holds, b elsewhere.
    {.name = "Where",
     .min_inputs = 3,
     .max_inputs = 3,
     .traits = kElementwise,
     .infer = infer_where,
     .reference = run_where},
    // Cast(x): integers wrap; floats truncate and saturate, NaN giving 0; anything but 0 is true.
    {.name = "Cast", .attrs = {{"to", DType::f32}}, .traits = kElementwise, .infer = infer_cast, .reference = run_cast},
    // BitCast(x): the same bits as another dtype of the same width.
    {.name = "BitCast",
     .attrs = {{"to", DType::f32}},
     .infer = infer_bit_cast,
     .reference = run_bit_cast,
     .map_axes = map_elementwise_axes},
};

}  // namespace
}  // namespace treadle::core
