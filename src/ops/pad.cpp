#include "ops/pad.h"

#include <algorithm>

#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/choice.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

void infer_pad(Inference& in) {
  const Type& x = in.in(0);
  const PadMode mode = pad_mode(in.attrs());
  const std::optional<int> length = vector_length(in, 1);
  in.require_same_dtype(0, 2);
  if (in.has(2) && in.in(2).has_rank())
    in.require_equal(product(in.in(2).dims()), 1, "the value to pad with must have one element");
  if (!x.has_rank()) return in.set(unsized_type(x.dtype, length ? std::optional(*length / 2) : std::nullopt));
  require(!length || *length == 2 * x.rank(), "there must be {} pads, two for each axis", 2 * x.rank());
  const std::optional<Dims>& pads = in.contents(1);
  if (!pads) return in.set({x.dtype, fresh_dims(x.rank())});

  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim &before = (*pads)[axis], &after = (*pads)[x.rank() + axis];
    for (const Dim& pad : {before, after})
      require(pad.lower_bound() <= kMaxDimension && pad.upper_bound() >= -kMaxDimension, "the pad {} is too large",
              pad);
    dims.push_back(x.dim(axis) + before + after);
    in.require_at_least(dims.back(), 0, "the pads {} remove more than axis {} holds", *pads, axis);
    if (mode != PadMode::constant && (before != 0 || after != 0))
      in.require_at_least(x.dim(axis) + min(before, 0) + min(after, 0), min(dims.back(), 1),
                          "axis {} is empty, so it has nothing to pad with", axis);
  }
  in.set({x.dtype, std::move(dims)});
}

// Cropping comes first: what is reflected or wrapped is what is left.
int64_t source_index(const Operands& op, PadMode mode, int axis, int64_t index) {
  const View &x = op.in(0), &pads = op.in(1);
  const int64_t before = pads.get_int(axis), after = pads.get_int(x.rank() + axis);
  const int64_t first = std::max<int64_t>(-before, 0), kept = x.shape[axis] - first + std::min<int64_t>(after, 0);
  const int64_t source = padded_index(mode, index - before - first, kept);
  return source < 0 ? -1 : first + source;
}

// The start of the input's row that an output row reads, or -1.
int64_t source_row(const Operands& op, PadMode mode, const Shape& index) {
  const Shape& shape = op.in(0).shape;
  int64_t row = 0;
  for (int axis = 0; axis + 1 < shape.rank(); ++axis) {
    const int64_t source = source_index(op, mode, axis, index[axis]);
    if (source < 0) return -1;
    row = row * shape[axis] + source;
  }
  return row * shape.back();
}

void run_pad(Operands& op) {
  const View &x = op.in(0), &y = op.out();
  if (y.rank() == 0) return copy_elements(x, 0, y, 0);
  const PadMode mode = pad_mode(op.attrs());
  uint64_t zero = 0;
  const View value = op.has(2) ? op.in(2) : View{y.dtype, {}, &zero};
  const int last = y.rank() - 1;
  const int64_t width = y.shape.back(), before = op.in(1).get_int(last);
  // The columns that come straight from the input.
  const int64_t begin = std::clamp<int64_t>(before, 0, width), end = std::clamp(before + x.shape.back(), begin, width);
  Shape rows = y.shape, index = y.shape;
  rows[last] = 1;
  for (int axis = 0; axis <= last; ++axis) index[axis] = 0;
  int64_t target = 0;
  do {
    const int64_t row = source_row(op, mode, index);
    for (int64_t column = 0; column < width;) {
      const int64_t source = row < 0 ? -1 : source_index(op, mode, last, column);
      const int64_t run = source >= 0 && column == begin && begin < end ? end - begin : 1;
      copy_elements(source < 0 ? value : x, source < 0 ? 0 : row + source, y, target + column, run);
      column += run;
    }
    target += width;
  } while (advance(index, rows));
}

void map_pad_axes(AxisMapping& mapping) {
  const Node& node = mapping.node();
  const int rank = mapping.rank();
  if (node.input(1)->type.fixed_shape() != Shape{int64_t{2} * rank}) return;
  mapping.layouts = AxisMapping::Layouts::any;
  mapping.per_axis_inputs = {{1, 2}};
  const std::optional<Dims>& pads = node.input(1)->type.contents;
  const Value* value = node.input(2);
  for (int axis = 0; axis < rank; ++axis) {
    AxisFlow flow{AxisFlow::kMixed, axis};
    const std::optional<Ints> ends = pads ? to_ints({(*pads)[axis], (*pads)[rank + axis]}) : std::nullopt;
    if (ends == Ints{0, 0}) {
      flow.kind = AxisFlow::kPassed;
    } else if (ends && pad_mode(node.attrs) == PadMode::constant) {
      flow = {AxisFlow::kWindow, axis, {.pad_begin = ends->front(), .pad_end = ends->back()}};
      if (!value || value->constant()) flow.neutral = value ? value->constant()->get(0) : 0;
    }
    mapping.set(0, axis, flow);
  }
}

const OpRegistration kRegistration{
    // Pad(x, pads, value?): the pads are all beginnings, then all ends; negative ones crop. The modes are NumPy's.
    {.name = "Pad",
     .min_inputs = 2,
     .max_inputs = 3,
     .attrs = {{"mode", "constant"}},
     .size_inputs = input_mask(1),
     .infer = infer_pad,
     .reference = run_pad,
     .map_axes = map_pad_axes},
};

}  // namespace

PadMode pad_mode(const Attrs& attrs) {
  constexpr std::string_view kNames[] = {"constant", "reflect", "edge", "wrap", "symmetric"};
  return choice_of<PadMode>(attrs, "mode", kNames);
}

int64_t padded_index(PadMode mode, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  if (mode == PadMode::constant) return -1;
  if (mode == PadMode::edge || size == 1) return index < 0 ? 0 : size - 1;
  const int64_t period = mode == PadMode::wrap ? size : mode == PadMode::reflect ? 2 * size - 2 : 2 * size;
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - phase - (mode == PadMode::symmetric ? 1 : 0);
}

}  // namespace treadle::core
