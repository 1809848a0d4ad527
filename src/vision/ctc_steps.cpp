#include "vision/ctc_steps.h"

#include <algorithm>
#include <cmath>

#include "ops/compose.h"

namespace treadle::core::vision {

Model likeliest_classes(DType scores, const std::vector<bool>& is_allowed) {
  Model model{.input_names = {"scores"}, .output_names = {"likeliest"}};
  Builder b(*model.graph);
  Value* x = cast(b, model.graph->add_param(Type(scores, {Dim::symbol(), std::ssize(is_allowed)})), DType::f32);
  const auto over_classes = [&](OpHandle op, Value* values) { return reduce(b, op, values, {1}, true); };
  const auto is_less = [&](Value* value, double bound) {
    return b.op(op::Less, {value, scalar_like(b, value, bound)});
  };

  const Tensor allowed =
      Tensor::from_ints(DType::boolean, {std::ssize(is_allowed)}, Ints(is_allowed.begin(), is_allowed.end()));
  Value* counts = b.op(op::And, {b.constant(allowed), b.op(op::Equal, {x, x})});
  Value* candidates = where(b, counts, x, scalar_like(b, x, -HUGE_VAL));
  Value* best = b.op(op::ArgMax, {candidates}, {{"axis", 1}, {"keep_dims", true}});
  Value* score = b.op(op::GatherElements, {candidates, best}, {{"axis", 1}});

  Value* highest = over_classes(op::ReduceMax, x);
  Value* log_total = add(b, highest, b.op(op::Log, {over_classes(op::ReduceSum, b.op(op::Exp, {sub(b, x, highest)}))}));
  // A sum in float16 is this far off.
  Value* sums_to_one = is_less(b.op(op::Abs, {sub(b, over_classes(op::ReduceSum, x), 1.0)}), 0.01);
  Value* are_probabilities = b.op(op::And, {sums_to_one, b.op(op::Not, {is_less(over_classes(op::ReduceMin, x), 0)})});
  Value* odds = where(b, are_probabilities, b.op(op::Log, {score}), sub(b, score, log_total));
  model.graph->set_results({concat(b, {cast(b, best, DType::f32), odds}, 1)});
  return model;
}

}  // namespace treadle::core::vision
