#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

Values gather_along(Builder& b, SourceNode& n) {
  return {b.op(n.op_type(), n.inputs(), {{"axis", n.integer("axis", 0)}})};
}

Values gather_nd(Builder& b, SourceNode& n) {
  return {b.op("GatherND", n.inputs(), {{"batch_dims", n.integer("batch_dims", 0)}})};
}

Values scatter_elements(Builder& b, SourceNode& n) {
  return {b.op("ScatterElements", n.inputs(),
               {{"axis", n.integer("axis", 0)}, {"reduction", n.text("reduction", "none")}})};
}

Values scatter_nd(Builder& b, SourceNode& n) {
  return {b.op("ScatterND", n.inputs(), {{"reduction", n.text("reduction", "none")}})};
}

// Writes each row's update into a cache, from that row's own position.
Values tensor_scatter(Builder& b, SourceNode& n) {
  Value *cache = n.in(0), *update = n.in(1);
  const int64_t axis = n.integer("axis", -2);
  Value* positions = along_axis(b, iota(b, axis_size(b, update, axis)), update, axis);
  if (n.optional(2)) positions = add(b, positions, along_axis(b, n.in(2), update, 0));
  if (n.choice("mode", {"linear", "circular"}) == 1) positions = b.op("Mod", {positions, axis_size(b, cache, axis)});
  return {b.op("ScatterElements", {cache, expand(b, positions, shape_of(b, update)), update}, {{"axis", axis}})};
}

Values compress(Builder& b, SourceNode& n) {
  Value* x = n.has("axis") ? n.in(0) : reshape(b, n.in(0), Ints{-1});
  return {gather(b, x, squeeze(b, b.op("NonZero", {n.in(1)}), {0}), n.integer("axis", 0))};
}

Values one_hot_op(Builder& b, SourceNode& n) {
  Value *indices = cast(b, n.in(0), DType::i64), *depth = cast(b, as_scalar(b, n.in(1)), DType::i64);
  indices = where(b, less(b, indices, b.integer(0)), add(b, indices, depth), indices);
  return {one_hot(b, indices, depth, element(b, n.in(2), 0, 1), element(b, n.in(2), 0, 0), n.integer("axis", -1))};
}

Values trilu(Builder& b, SourceNode& n) {
  Value* x = n.in(0);
  Value* diagonal = sub(b, iota(b, axis_size(b, x, -1)), unsqueeze(b, iota(b, axis_size(b, x, -2)), {1}));
  Value* k = n.optional(1) ? as_scalar(b, n.in(1)) : b.integer(0);
  return {where(b, n.flag("upper", true) ? less(b, diagonal, k) : less(b, k, diagonal), scalar_like(b, x, 0), x)};
}

Values top_k(Builder& b, SourceNode& n) {
  Value* k = n.has("k") ? b.integer(n.integer("k")) : as_scalar(b, n.in(1));
  return b.node("TopK", {n.in(0), k}, {{"axis", n.integer("axis", -1)}, {"largest", n.flag("largest", true)}})
      .outputs();
}

Values unique(Builder& b, SourceNode& n) {
  Attrs attrs{{"sorted", n.flag("sorted", true)}};
  if (n.has("axis")) attrs.set({"axis", n.integer("axis")});
  return b.node("Unique", {n.in(0)}, attrs).outputs();
}

Values non_max_suppression(Builder& b, SourceNode& n) {
  const auto setting = [&](int input) { return is_empty(n.optional(input)) ? nullptr : as_scalar(b, n.in(input)); };
  return {b.op("NonMaxSuppression", {n.in(0), n.in(1), setting(2), setting(3), setting(4)},
               {{"center_boxes", n.flag("center_point_box")}})};
}

constexpr OpEntry kEntries[] = {
    {"Compress", compress},
    {"Gather", gather_along},
    {"GatherElements", gather_along},
    {"GatherND", gather_nd},
    {"NonMaxSuppression", non_max_suppression},
    {"NonZero", same_op},
    {"OneHot", one_hot_op},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"TensorScatter", tensor_scatter},
    {"TopK", top_k, "Always sorted"},
    {"Trilu", trilu},
    {"Unique", unique},
};
const OpFamily kFamily("Indexing and searching", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
