// Ops that read shapes, make tensors from them, or rearrange a whole tensor.

#include "import/tensorflow/converter.h"
#include "import/tensorflow/rewrites.h"

namespace treadle::core::tensorflow {
namespace {

Value* as_out_type(Call& c, Value* sizes) { return cast(c.b, sizes, c.node.dtype("out_type", DType::i32)); }

Values shapes(Call& c) {
  Values result;
  for (Value* x : c.inputs()) result.push_back(as_out_type(c, shape_of(c.b, x)));
  return result;
}

// Old graphs give a scalar for a vector of one size.
Value* as_vector(Builder& b, Value* sizes) {
  return sizes->type.has_rank() && sizes->rank() == 1 ? sizes : int_vector(b, {sizes});
}

Value* drop_axes(Call& c) {
  const Ints axes = c.node.ints("squeeze_dims");
  return axes.empty() ? c.b.op("Squeeze", {c.in(0)}) : squeeze(c.b, c.in(0), axes);
}

Value* broadcast_shapes(Call& c) {
  Value* sum = add(c.b, fill(c.b, c.in(0), DType::u8, 0), fill(c.b, c.in(1), DType::u8, 0));
  return cast(c.b, shape_of(c.b, sum), c.in(0)->dtype());
}

Value* linear_space(Call& c) {
  Builder& b = c.b;
  const DType dtype = c.in(0)->dtype();
  Value* gaps = cast(b, b.op("Max", {sub(b, c.in(2), 1.0), scalar_like(b, c.in(2), 1)}), dtype);
  Value* step = div(b, sub(b, c.in(1), c.in(0)), gaps);
  return add(b, c.in(0), mul(b, cast(b, iota(b, c.in(2)), dtype), step));
}

// From a row of (before, after) for each axis to all the befores, then all the afters.
Value* pads_of(Builder& b, Value* rows) {
  return reshape(b, transpose(b, cast(b, rows, DType::i64), {1, 0}), Ints{-1});
}

Value* pad(Call& c) { return c.b.op("Pad", {c.in(0), pads_of(c.b, c.in(1)), c.count() > 2 ? c.in(2) : nullptr}); }

Value* mirror_pad(Call& c) {
  const std::string_view mode = c.node.text("mode") == "REFLECT" ? "reflect" : "symmetric";
  return c.b.op("Pad", {c.in(0), pads_of(c.b, c.in(1))}, {{"mode", mode}});
}

// `rows` is for the axes from 1 on, as many as it has.
Value* pad_spatial_axes(Builder& b, Value* x, Value* rows) {
  const int64_t rest = x->rank() - 1 - fixed_size(rows, 0);
  require(rest >= 0, "{} has too few axes for the paddings {}", x->type, rows->type);
  const auto zeros = [&](int64_t count) { return b.constant(Tensor(DType::i64, {count, 2})); };
  Value* pads = pads_of(b, concat(b, {zeros(1), cast(b, rows, DType::i64), zeros(rest)}, 0));
  if (pads->constant() && pads->constant()->ints() == Ints(pads->constant()->count())) return x;
  return b.op("Pad", {x, pads});
}

Ints block_of(Call& c) {
  const Ints block = c.node.op.ends_with("ND") ? c.ints(1) : Ints(2, c.node.integer("block_size"));
  require(std::ssize(block) < c.in(0)->rank(), "{} has too few axes for the block {}", c.in(0)->type, block);
  for (const int64_t size : block) require(size >= 1 && size <= kMaxDimension, "the block {} is out of range", block);
  return block;
}

// Axis by axis from the last, each block's position becomes the outermost part of the batch.
Value* space_to_batch(Call& c) {
  const Ints block = block_of(c);
  Value* x = pad_spatial_axes(c.b, c.in(0), c.in(-1));
  for (int64_t axis = std::ssize(block); axis >= 1; --axis) {
    Value* size = c.b.integer(block[axis - 1]);
    x = split_axis(c.b, x, axis, {div(c.b, axis_size(c.b, x, axis), size), size});
    x = merge_axes(c.b, move_axis(c.b, x, axis + 1, 0), 0);
  }
  return x;
}

Value* batch_to_space(Call& c) {
  const Ints block = block_of(c);
  Value* x = c.in(0);
  for (int64_t axis = 1; axis <= std::ssize(block); ++axis) {
    Value* size = c.b.integer(block[axis - 1]);
    x = split_axis(c.b, x, 0, {size, div(c.b, axis_size(c.b, x, 0), size)});
    x = merge_axes(c.b, move_axis(c.b, x, 0, axis + 1), axis);
  }
  return pad_spatial_axes(c.b, x, c.b.op("Neg", {c.in(-1)}));
}

Value* move_blocks(Call& c) {
  const bool is_last = c.node.text("data_format", "NHWC") == "NHWC";
  const auto move = c.node.op == "DepthToSpace" ? depth_to_space : space_to_depth;
  Value* x = is_last ? transpose(c.b, c.in(0), {0, 3, 1, 2}) : c.in(0);
  x = move(c.b, x, c.node.integer("block_size"), BlockOrder::channel_last);
  return is_last ? transpose(c.b, x, {0, 2, 3, 1}) : x;
}

Value* reversed(Call& c) {
  Value* x = c.in(0);
  for (const int64_t axis : c.ints(1)) x = reverse(c.b, x, axis);
  return x;
}

Value* reverse_sequences(Call& c) {
  return c.b.op("ReverseSequence", c.inputs(),
                {{"batch_axis", c.node.integer("batch_dim", 0)}, {"time_axis", c.node.integer("seq_dim")}});
}

Value* roll(Call& c) {
  Builder& b = c.b;
  const Ints axes = c.ints(2);
  Value *x = c.in(0), *shifts = int_vector(b, {c.in(1)});
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    Value* size = axis_size(b, x, axes[i]);
    x = gather(b, x, b.op("Mod", {sub(b, iota(b, size), element(b, shifts, 0, i)), size}), axes[i]);
  }
  return x;
}

const ConverterRegistration kConverters{
    {"Shape VariableShape", [](Call& c) { return as_out_type(c, shape_of(c.b, c.in(0))); }},
    {"ShapeN", shapes, "output*N"},
    {"Size", [](Call& c) { return as_out_type(c, element_count(c.b, c.in(0))); }},
    {"Rank", [](Call& c) { return as_out_type(c, rank_of(c.b, c.in(0))); }},
    {"BroadcastArgs", broadcast_shapes},
    {"Fill", [](Call& c) { return expand(c.b, c.in(1), as_vector(c.b, c.in(0))); }},
    {"Empty", [](Call& c) { return fill(c.b, c.in(0), c.node.dtype("dtype"), 0); }},
    {"ZerosLike", [](Call& c) { return fill_like(c.b, c.in(0), 0); }},
    {"OnesLike", [](Call& c) { return fill_like(c.b, c.in(0), 1); }},
    {"Range", [](Call& c) { return c.b.op("Range", c.inputs()); }},
    {"LinSpace", linear_space},
    {"Reshape", [](Call& c) { return reshape(c.b, c.in(0), as_vector(c.b, c.in(1))); }},
    {"Squeeze", drop_axes},
    {"ExpandDims", [](Call& c) { return c.b.op("Unsqueeze", {c.in(0), int_vector(c.b, {c.in(1)})}); }},
    {"Transpose ConjugateTranspose", [](Call& c) { return transpose(c.b, c.in(0), c.ints(1)); }},
    {"BroadcastTo", [](Call& c) { return expand(c.b, c.in(0), c.in(1)); }},
    {"Tile", [](Call& c) { return c.b.op("Tile", c.inputs()); }},
    {"Pack", [](Call& c) { return stack(c.b, c.inputs(), c.node.integer("axis", 0)); }},
    {"Concat", [](Call& c) { return concat(c.b, c.inputs(1, c.count()), c.integer(0)); }},
    {"ConcatV2", [](Call& c) { return concat(c.b, c.inputs(0, c.count() - 1), c.integer(-1)); }},
    {"Pad PadV2", pad},
    {"MirrorPad", mirror_pad},
    {"SpaceToBatch SpaceToBatchND", space_to_batch},
    {"BatchToSpace BatchToSpaceND", batch_to_space},
    {kDilationPad, [](Call& c) { return pad_spatial_axes(c.b, c.in(0), sub(c.b, c.in(1), c.in(2))); }},
    {"DepthToSpace SpaceToDepth", move_blocks},
    {"ReverseV2", reversed},
    {"ReverseSequence", reverse_sequences},
    {"Roll", roll},
};

}  // namespace
}  // namespace treadle::core::tensorflow
