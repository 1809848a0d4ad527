#include <algorithm>
#include <cmath>

#include "ir/operands.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

Dim float_length(Inference& in) {
  const Tensor &start = in.in(0).constant, &limit = in.in(1).constant, &delta = in.in(2).constant;
  if (!start || !limit || !delta) return Inference::fresh();
  const double length = std::ceil((limit.get(0) - start.get(0)) / delta.get(0));
  require(delta.get(0) != 0 && length <= kMaxDimension, "the range from {} to {} by {} is endless or too long",
          start.get(0), limit.get(0), delta.get(0));
  return static_cast<int64_t>(std::max(length, 0.0));
}

void infer_range(Inference& in) {
  require(in.dtype(0) != DType::boolean, "a range cannot be bool");
  for (int input = 0; input < 3; ++input) {
    in.require_same_dtype(0, input);
    if (in.in(input).has_rank())
      in.require_equal(product(in.in(input).dims()), 1, "the start, limit and delta must have one element each");
  }
  if (is_float(in.dtype(0))) return in.set({in.dtype(0), {float_length(in)}});
  if (!in.contents(0) || !in.contents(1) || !in.ints(2)) return in.set({in.dtype(0), fresh_dims(1)});

  const Dim &start = in.contents(0)->front(), &limit = in.contents(1)->front(), &delta = in.contents(2)->front();
  require(delta != 0, "the delta must not be 0");
  const Dim length = delta.value() > 0 ? ceil_div(limit - start, delta) : ceil_div(start - limit, -delta);
  Type result(in.dtype(0), {max(length, 0)});
  set_contents(result, [&](int64_t i) { return start + delta * i; });
  in.set(std::move(result));
}

void run_range(Operands& op) {
  const View &start = op.in(0), &delta = op.in(2), &y = op.out();
  for (int64_t i = 0; i < y.shape[0]; ++i) {
    if (is_float(y.dtype))
      y.set(i, start.get(0) + static_cast<double>(i) * delta.get(0));
    else
      y.set_int(i, start.get_int(0) + i * delta.get_int(0));
  }
}

const OpRegistration kRegistration{
    // Range(start, limit, delta): start + i * delta, for as long as that is short of the limit.
    {.name = "Range",
     .min_inputs = 3,
     .max_inputs = 3,
     .size_inputs = input_mask(0, 1, 2),
     .infer = infer_range,
     .reference = run_range},
};

}  // namespace
}  // namespace treadle::core
