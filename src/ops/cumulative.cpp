#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/lanes.h"

namespace treadle::core {
namespace {

enum Code : uint8_t { kSum, kProduct };

void infer_cumulative(Inference& inference) {
  const Type& x = inference.in(0);
  require(x.dtype != DType::boolean, "the input must hold numbers, not bool");
  inference.require_integer(1);
  if (const auto axis = inference.ints(1)) {
    require(axis->size() == 1, "the axis is {}; expected one number", *axis);
    if (x.has_rank()) normalize_axis(axis->front(), x.rank());
  }
  inference.set(x.without_value());
}

// Replaces each element with its lane's running total.
template <class T>
void accumulate(const Operands& operands, std::vector<T>& values) {
  const bool multiplies = operands.node().op().code == kProduct;
  const bool exclusive = operands.attrs().flag("exclusive"), reverse = operands.attrs().flag("reverse");
  const Lanes lanes(operands.in(0).shape, operands.in(1).get_int(0));
  for (int64_t lane = 0; lane < lanes.count; ++lane) {
    T total = multiplies ? 1 : 0;
    for (int64_t i = 0; i < lanes.size; ++i) {
      T& value = values[lanes.offset(lane, reverse ? lanes.size - 1 - i : i)];
      const T before = total;
      total = multiplies ? total * value : total + value;
      value = exclusive ? before : total;
    }
  }
}

void cumulative(Operands& operands) {
  const View &x = operands.in(0), &y = operands.out();
  if (is_float(x.dtype)) {
    std::vector<double> values = x.doubles();
    accumulate(operands, values);
    return y.assign(values);
  }
  const Ints integers = x.ints();
  std::vector<uint64_t> values(integers.begin(), integers.end());
  accumulate(operands, values);
  for (int64_t i = 0; i < y.count(); ++i) y.set_int(i, static_cast<int64_t>(values[i]));
}

void map_cumulative_axes(AxisMapping& mapping) {
  const std::optional<Ints> axes = mapping.axes_input(1);
  if (!axes) return;
  const Node& node = mapping.node();
  mapping.pass_except(*axes, {.kind = node.attrs.flag("reverse") ? AxisFlow::kMixed : AxisFlow::kCausal,
                              .neutral = node.op().code == kProduct ? 1 : 0});
  mapping.layouts = AxisMapping::Layouts::any;
}

// CumX(x, axis){exclusive, reverse}: running totals. Exclusive ones leave out their own element. Integers wrap.
OpDef cumulative_op(std::string_view name, Code code) {
  return {.name = name,
          .min_inputs = 2,
          .max_inputs = 2,
          .attrs = {{"exclusive", false}, {"reverse", false}},
          .size_inputs = input_mask(1),
          .infer = infer_cumulative,
          .reference = cumulative,
          .map_axes = map_cumulative_axes,
          .code = code};
}

const OpRegistration kOps{cumulative_op("CumSum", kSum), cumulative_op("CumProd", kProduct)};

}  // namespace
}  // namespace treadle::core
