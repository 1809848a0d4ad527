#include "ops/group_norm.h"

#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/compose.h"

namespace treadle::core {
namespace {

void infer_group_norm(Inference& in) {
  in.require_float(0);
  const Type& x = in.in(0);
  const int64_t groups = in.attrs().integer("groups");
  require(groups >= 0 && groups <= kMaxDimension, "groups is {}; it must be from 0 to {}", groups, kMaxDimension);
  for (const int input : {1, 2}) in.require_same_dtype(0, input);
  in.set(x.without_value());
  if (!x.has_rank()) return;
  require(x.rank() >= 2, "the input needs a batch axis and a channel axis");
  const Dim& channels = x.dim(1);
  if (groups > 0) {
    in.require_equal(floor_div(channels, groups) * groups, channels, "{} channels do not divide into {} groups",
                     channels, groups);
  }
  for (const int input : {1, 2}) {
    if (in.has(input)) in.unify(channels, in.dims(input, 1)[0], "the numbers of channels");
  }
}

void normalize_groups(Operands& operands) {
  const View& x = operands.in(0);
  const int64_t channels = x.shape[1], positions = x.shape.count(2, x.rank());
  const int64_t groups = operands.attrs().integer("groups");
  const int64_t size = (groups == 0 ? 1 : channels / groups) * positions;
  for (int64_t first = 0; first < x.count(); first += size) {
    double mean = 0, variance = 0;
    for (int64_t i = first; i < first + size; ++i) mean += x.get(i);
    mean /= static_cast<double>(size);
    for (int64_t i = first; i < first + size; ++i) variance += (x.get(i) - mean) * (x.get(i) - mean);
    const double deviation = std::sqrt(variance / static_cast<double>(size) + operands.attrs().real("epsilon"));
    for (int64_t i = first; i < first + size; ++i) {
      const int64_t channel = i / positions % channels;
      const double scale = operands.has(1) ? operands.in(1).get(channel) : 1;
      const double bias = operands.has(2) ? operands.in(2).get(channel) : 0;
      operands.out().set(i, (x.get(i) - mean) / deviation * scale + bias);
    }
  }
}

Values decompose_group_norm(Builder& b, const Node& node) {
  Value *x = node.input(0), *scale = node.input(1), *bias = node.input(2);
  const int64_t groups = node.attrs.integer("groups");
  const bool is_grouped = !x->type.has_rank() || x->rank() == 2 || (groups > 0 && x->type.dim(1) != groups);
  Value* count = groups > 0 ? b.integer(groups) : axis_size(b, x, 1);
  Value* y = is_grouped ? split_axis(b, x, 1, {count, b.integer(-1)}) : x;
  y = b.op("LayerNorm", {y}, {{"axis", 2}, {"epsilon", node.attrs.real("epsilon")}});
  if (is_grouped) y = merge_axes(b, y, 1);
  if (scale) y = mul(b, y, along_axis(b, scale, x, 1));
  return {bias ? add(b, y, along_axis(b, bias, x, 1)) : y};
}

const OpRegistration kOps{
    {.name = op::GroupNorm,
     .max_inputs = 3,
     .attrs = {{"groups", 0}, {"epsilon", 1e-5}},
     .infer = infer_group_norm,
     .reference = normalize_groups,
     .map_axes = [](AxisMapping& mapping) { mapping.pass(0, 0, 0); },
     .decompose = decompose_group_norm},
};

}  // namespace

}  // namespace treadle::core
