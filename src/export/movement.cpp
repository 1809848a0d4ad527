// Ops that move, pick and search. ONNX is stricter than the IR about the dtype and rank of sizes and indices.
#include <algorithm>

#include "export/writer.h"
#include "ops/compose.h"

namespace treadle::core::onnx {
namespace {

Value* as_int64(Builder& b, Value* x) { return x ? cast(b, x, DType::i64) : nullptr; }

Value* as_vector(Builder& b, Value* x) {
  return !x || (x->type.has_rank() && x->rank() == 1) ? x : reshape(b, x, Ints{-1});
}

Value* as_scalar(Builder& b, Value* x) {
  return !x || (x->type.has_rank() && x->rank() == 0) ? x : reshape(b, x, Ints{});
}

std::string op_of(const Node& n) { return std::string(n.op().name); }

// Of the same name, with every input after the first an int64 vector.
Texts with_sizes(Writer& w, Builder& b, Node& n, const Attrs& attrs) {
  Values inputs = n.inputs();
  for (size_t i = 1; i < inputs.size(); ++i) inputs[i] = as_vector(b, as_int64(b, inputs[i]));
  return w.emit(op_of(n), w(inputs), attrs, n.output_count());
}

Texts export_plain(Writer& w, Builder&, Node& n) { return w.emit(op_of(n), w(n.inputs()), n.attrs, n.output_count()); }

Texts export_sized(Writer& w, Builder& b, Node& n) {
  const bool has_no_axes =
      (n.is(op::Squeeze) || n.is(op::Unsqueeze)) && n.input(1) && n.input(1)->type.fixed_shape() == Shape{0};
  return has_no_axes ? Texts{w(n.input(0))} : with_sizes(w, b, n, n.attrs);
}

Texts export_reshape(Writer& w, Builder& b, Node& n) {
  const Tensor* shape = n.input(1)->constant();
  const bool may_be_zero = !shape || std::ranges::count(shape->ints(), 0) > 0;
  return with_sizes(w, b, n, may_be_zero && !n.attrs.flag("zero_copies") ? Attrs{{"allowzero", 1}} : Attrs());
}

Texts export_reduce(Writer& w, Builder& b, Node& n) {
  if (n.input(0)->dtype() == DType::boolean)
    return {w(cast(b, b.op(n.op().name, {cast(b, n.input(0), DType::i32), n.input(1)}, n.attrs), DType::boolean))};
  return with_sizes(w, b, n,
                    {{"keepdims", n.attrs.flag("keep_dims")}, {"noop_with_empty_axes", n.input(1) != nullptr}});
}

Texts export_arg(Writer& w, Builder&, Node& n) {
  return w.emit(op_of(n), w(n.inputs()),
                {{"axis", n.attrs.integer("axis")},
                 {"keepdims", n.attrs.flag("keep_dims")},
                 {"select_last_index", n.attrs.flag("last")}});
}

Texts export_indexed(Writer& w, Builder& b, Node& n) {
  Values inputs = n.inputs();
  inputs[1] = as_int64(b, inputs[1]);
  Attrs attrs;
  for (const Attr& attr : n.attrs.all())
    if (attr.name != "from_end") attrs.set(attr);
  return w.emit(op_of(n), w(inputs), attrs);
}

Texts export_gather(Writer& w, Builder& b, Node& n) {
  const int64_t axis = n.attrs.integer("axis"), batch = n.attrs.integer("batch_dims");
  Value* indices = as_int64(b, n.input(1));
  if (batch == 0) return w.emit("Gather", w({n.input(0), indices}), {{"axis", axis}});
  require(normalize_axis(axis, n.input(0)->rank()) == batch, "its axis does not follow its batch axes");
  return {w(b.op("GatherND", {n.input(0), unsqueeze(b, indices, {-1})}, {{"batch_dims", batch}}))};
}

Texts export_pad(Writer& w, Builder& b, Node& n) {
  require(n.attrs.text("mode") != "symmetric", "the standard has no symmetric padding");
  return w.emit("Pad", w({n.input(0), as_vector(b, as_int64(b, n.input(1))), as_scalar(b, n.input(2))}), n.attrs);
}

Texts export_scalars(Writer& w, Builder& b, Node& n) {
  Values inputs = n.inputs();
  for (size_t i = n.is(op::Range) ? 0 : 1; i < inputs.size(); ++i) inputs[i] = as_scalar(b, inputs[i]);
  return w.emit(op_of(n), w(inputs), n.attrs);
}

Texts export_unique(Writer& w, Builder&, Node& n) {
  Attrs attrs{{"sorted", n.attrs.flag("sorted")}};
  if (n.attrs.integer("axis") != n.op().attrs.integer("axis")) attrs.set({"axis", n.attrs.integer("axis")});
  return w.emit("Unique", w(n.inputs()), attrs, n.output_count());
}

Texts export_suppression(Writer& w, Builder& b, Node& n) {
  const auto as_float = [&](Value* x) { return x ? cast(b, x, DType::f32) : nullptr; };
  const Values inputs{as_float(n.input(0)), as_float(n.input(1)), as_vector(b, as_int64(b, n.input(2))),
                      as_vector(b, as_float(n.input(3))), as_vector(b, as_float(n.input(4)))};
  return w.emit("NonMaxSuppression", w(inputs), {{"center_point_box", n.attrs.flag("center_boxes")}});
}

// The steps that emit a label, counted along each row, give the sparse matrix.
Texts export_greedy_ctc(Writer& w, Builder& b, Node& n) {
  Value* logits = transpose(b, n.input(0), {1, 0, 2});
  Value* best = b.op("ArgMax", {logits}, {{"axis", 2}, {"keep_dims", false}});
  Value* is_taken = b.op("Less", {iota(b, axis_size(b, logits, 1)), unsqueeze(b, as_int64(b, n.input(1)), {1})});
  const auto differs = [&](Value* other) { return b.op("Not", {b.op("Equal", {best, other})}); };
  Value* blank = b.op("Mod", {b.integer(n.attrs.integer("blank")), axis_size(b, logits, 2)});
  Value* emits = b.op("And", {is_taken, differs(blank)});
  if (n.attrs.flag("merge_repeated"))
    emits = b.op("And", {emits, differs(slice(b, b.op("Pad", {best, b.ints({0, 1, 0, 0}), b.integer(-1)}), 1, 0, -1))});
  Value* counts = cast(b, emits, DType::i64);
  Value* places = transpose(b, b.op("NonZero", {emits}), {1, 0});
  Value* columns = b.op("GatherND", {sub(b, b.op("CumSum", {counts, b.integer(1)}), 1), places});
  Value* longest = reduce(b, "ReduceMax", reduce(b, "ReduceSum", counts, {1}, false), {0}, true);
  Value* peaks = where(b, is_taken, reduce(b, "ReduceMax", logits, {2}, false), scalar_like(b, logits, 0));
  return w({stack(b, {element(b, places, 1, 0), columns}, 1), b.op("GatherND", {best, places}),
            int_vector(b, {axis_size(b, logits, 0), longest}),
            b.op("Neg", {reduce(b, "ReduceSum", peaks, {1}, true)})});
}

const ExporterRegistration kExporters{
    {"Identity Shape Transpose Concat NonZero Det", export_plain},
    {"Squeeze Unsqueeze Slice Expand Tile TopK ReverseSequence", export_sized},
    {"Reshape", export_reshape},
    {"ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd", export_reduce},
    {"ArgMax ArgMin", export_arg},
    {"GatherElements GatherND ScatterElements ScatterND", export_indexed},
    {"Gather", export_gather},
    {"Pad", export_pad},
    {"Range CumSum", export_scalars},
    {"Unique", export_unique},
    {"NonMaxSuppression", export_suppression},
    {"CTCGreedyDecode", export_greedy_ctc},
    {"MatMul Softmax LogSoftmax LRN", export_plain},
};

}  // namespace
}  // namespace treadle::core::onnx
