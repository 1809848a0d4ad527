#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

Values shape(Builder& b, SourceNode& n) {
  return {axis_sizes(b, n.in(0), n.wide_integer("start", 0), n.wide_integer("end", kOpenEnd))};
}

Values reshape_op(Builder& b, SourceNode& n) {
  return {b.op("Reshape", {n.in(0), n.ints_or_input("shape", 1)}, {{"zero_copies", !n.flag("allowzero")}})};
}

Values squeeze_op(Builder& b, SourceNode& n) {
  Value* axes = n.ints_or_input("axes", 1);
  return {b.op("Squeeze", {n.in(0), is_empty(axes) ? nullptr : axes})};
}

Values slice_op(Builder& b, SourceNode& n) {
  return {b.op("Slice", {n.in(0), n.ints_or_input("starts", 1), n.ints_or_input("ends", 2), n.ints_or_input("axes", 3),
                         n.optional(4)})};
}

Values split_op(Builder& b, SourceNode& n) {
  Value* sizes = n.ints_or_input("split", 1);
  const int64_t axis = n.integer("axis", 0);
  return is_empty(sizes) ? split_evenly(b, n.in(0), axis, n.output_count())
                         : split(b, n.in(0), axis, sizes, n.output_count());
}

Values pad(Builder& b, SourceNode& n) {
  Value *x = n.in(0), *pads = n.ints_or_input("pads", 1);
  Value* value = n.has("value") ? scalar_like(b, x, n.real("value")) : n.optional(2);
  value = is_empty(value) ? nullptr : as_scalar(b, value);
  const Attrs attrs{{"mode", n.text("mode", "constant")}};
  if (!n.optional(3)) return {b.op("Pad", {x, pads, value}, attrs)};
  const Values halves = split_evenly(b, n.in(1), 0, 2);
  return {pad_axes(b, x, halves[0], halves[1], n.in(3), value, attrs)};
}

Values center_crop_pad(Builder& b, SourceNode& n) {
  Value *x = n.in(0), *axes = n.has("axes") ? b.ints(n.ints("axes")) : nullptr;
  Value* growth = sub(b, spread(b, int_vector(b, {n.in(1)}), axes, shape_of(b, x)), shape_of(b, x));
  Value* before = div(b, growth, 2.0);
  return {pad_axes(b, x, before, sub(b, growth, before), nullptr)};
}

template <auto kMove>
Values move_blocks(Builder& b, SourceNode& n) {
  const BlockOrder order = n.choice("mode", {"DCR", "CRD"}) == 0 ? BlockOrder::channel_last : BlockOrder::channel_first;
  return {kMove(b, n.in(0), n.integer("blocksize"), order)};
}

Values reverse_sequence(Builder& b, SourceNode& n) {
  return {b.op("ReverseSequence", n.inputs(),
               {{"batch_axis", n.integer("batch_axis", 1)}, {"time_axis", n.integer("time_axis", 0)}})};
}

constexpr OpEntry kEntries[] = {
    {"CenterCropPad", center_crop_pad},
    {"Concat", [](Builder& b, SourceNode& n) { return Values{concat(b, n.inputs(), n.integer("axis"))}; }},
    {"DepthToSpace", move_blocks<depth_to_space>},
    {"Expand", same_op},
    {"Flatten", [](Builder& b, SourceNode& n) { return Values{flatten(b, n.in(0), n.integer("axis", 1))}; }},
    {"Pad", pad},
    {"Reshape", reshape_op},
    {"ReverseSequence", reverse_sequence},
    {"Shape", shape},
    {"Size", [](Builder& b, SourceNode& n) { return Values{element_count(b, n.in(0))}; }},
    {"Slice", slice_op},
    {"SpaceToDepth", move_blocks<space_to_depth>},
    {"Split", split_op},
    {"Squeeze", squeeze_op},
    {"Tile", same_op},
    {"Transpose", [](Builder& b, SourceNode& n) { return Values{transpose(b, n.in(0), n.ints("perm"))}; }},
    {"Unsqueeze",
     [](Builder& b, SourceNode& n) { return Values{b.op("Unsqueeze", {n.in(0), n.ints_or_input("axes", 1)})}; }},
};
const OpFamily kFamily("Shapes and layout", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
