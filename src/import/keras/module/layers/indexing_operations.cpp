// The operations that pick, repeat and make elements; see operations.cpp.

#include "import/keras/module/layers/operations.h"
#include "import/tensorflow/single_op.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

using tensorflow::convert_op;

bool is_keras3(const Call& call) { return call.version().major >= 3; }
Value* first_operand(const Call& call) { return operand(call, 0, {"x"}); }
Value* indices_of(const Call& call) { return cast(call.b, operand(call, 1, {"indices"}), DType::i64); }

// The input and its axis. Without one, NumPy's functions take all the elements in a row.
std::pair<Value*, int64_t> along_or_flat(const Call& call, const Config& axis) {
  if (axis) return {first_operand(call), axis.integer()};
  return {reshape(call.b, first_operand(call), Ints{-1}), 0};
}

Flows take(const Call& call) {
  const auto [x, axis] = along_or_flat(call, call["axis"]);
  if (operation_name(call.layer) == "take") return {{gather(call.b, x, indices_of(call), axis)}};
  Values sizes;
  for (int i = 0; i < x->rank(); ++i)
    sizes.push_back(i == normalize_axis(axis, x->rank()) ? call.b.integer(1) : axis_size(call.b, x, i));
  Value* indices = expand(call.b, indices_of(call), int_vector(call.b, sizes));
  return {{call.b.op(op::GatherElements, {x, indices}, {{"axis", axis}})}};
}

Flows gather_slices(const Call& call) {
  const Config& keywords = call.arguments.keywords;
  const int64_t batch_dims = keywords["batch_dims"].integer(0);
  const Values inputs{first_operand(call), indices_of(call)};
  if (operation_name(call.layer) == "gathernd")
    return {{call.b.op(op::GatherND, inputs, {{"batch_dims", batch_dims}})}};
  return {
      {call.b.op(op::Gather, inputs, {{"axis", keywords["axis"].integer(batch_dims)}, {"batch_dims", batch_dims}})}};
}

Flows slice_block(const Call& call) {
  Value* begin = sizes_of(call, setting(call, 1, {"begin", "start_indices"}), 0);
  Value* size = sizes_of(call, setting(call, 2, {"size", "shape"}), -1);
  return flows_of(convert_op(call.b, "Slice", {call.input(), begin, size}));
}

Flows strided_slice(const Call& call) {
  Attrs masks;
  for (const char* name : {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"})
    masks.set({name, call.arguments.keywords[name].integer(0)});
  Value *begin = sizes_of(call, call.argument(1, "begin"), 0), *end = sizes_of(call, call.argument(2, "end"), 0);
  const Config strides = call.argument(3, "strides");
  Value* steps = strides ? sizes_of(call, strides, 1) : fill_like(call.b, begin, 1);
  return flows_of(convert_op(call.b, "StridedSlice", {call.input(), begin, end, steps}, masks));
}

Flows unstack(const Call& call) {
  const int64_t axis = call.argument(2, "axis").integer(0);
  const Dim& size = call.input()->type.dim(axis);
  const int64_t count = size.is_constant() ? size.value() : call.argument(1, "num").integer();
  require(count <= call.conversion.calls_left, "it cannot make {} pieces", count);
  call.conversion.calls_left -= count;
  Flows pieces;
  for (int64_t i = 0; i < count; ++i) pieces.push_back({element(call.b, call.input(), axis, i)});
  return pieces;
}

Flows repeat(const Call& call) {
  Builder& b = call.b;
  const auto [x, axis] = along_or_flat(call, call.argument(2, "axis"));
  const Config repeats = call.argument(1, "repeats");
  Value* counts = expand(b, sizes_of(call, repeats, 1), int_vector(b, {axis_size(b, x, axis)}));
  if (!repeats.is_list() || repeats.size() == 1 ||
      (repeats.at(0).is_text() && call.tensors(repeats)[0].value->rank() == 0)) {
    Value* count = cast(b, reshape(b, sizes_of(call, repeats, 1), Ints{}), DType::i64);
    return {{gather(b, x, div(b, iota(b, mul(b, axis_size(b, x, axis), count)), count), axis)}};
  }
  Value* ends = b.op(op::CumSum, {cast(b, counts, DType::i64), b.integer(0)});
  Value* passed = b.op(op::LessOrEqual, {ends, unsqueeze(b, iota(b, element(b, ends, 0, -1)), {1})});
  return {{gather(b, x, reduce(b, op::ReduceSum, cast(b, passed, DType::i64), {1}, false), axis)}};
}

Flows roll(const Call& call) {
  const Ints axes = call.argument(2, "axis").ints();
  Value* shifts = expand(call.b, sizes_of(call, call.argument(1, "shift"), 0), call.b.ints({std::ssize(axes)}));
  return flows_of(convert_op(call.b, "Roll", {call.input(), shifts, call.b.ints(axes)}));
}

Flows move(const Call& call) {
  return {{move_axis(call.b, call.input(), call["source"].ints(1, 0)[0], call["destination"].ints(1, 0)[0])}};
}

Flows spread_one_hot(const Call& call) {
  Builder& b = call.b;
  require(!call["sparse"].flag(), "its output is sparse");
  const Config &keywords = call.arguments.keywords, on = keywords["on_value"], off = keywords["off_value"];
  const Config given = on ? on : off;
  const DType fallback = given.is_flag() ? DType::boolean : given.is_integer() ? DType::i32 : DType::f32;
  const DType dtype = dtype_of(is_keras3(call) ? call["dtype"] : keywords["dtype"], fallback);
  Value* depth = reshape(b, sizes_of(call, setting(call, 1, {"depth", "num_classes"}), 0), Ints{});
  return {{one_hot(b, call.input(), depth, b.scalar(dtype, on.real(1)), b.scalar(dtype, off.real(0)),
                   call.argument(4, "axis").integer(-1))}};
}

Flows sequence_mask(const Call& call) {
  Builder& b = call.b;
  const Config given = call.argument(1, "maxlen");
  Value* lengths = cast(b, call.input(), DType::i64);
  Value* longest = given ? reshape(b, sizes_of(call, given, 0), Ints{}) : b.op(op::ReduceMax, {lengths});
  Value* mask = b.op(op::Less, {iota(b, cast(b, longest, DType::i64)), unsqueeze(b, lengths, {-1})});
  return {{cast(b, mask, dtype_of(call.arguments.keywords["dtype"], DType::boolean))}};
}

Flows top_k(const Call& call) {
  Value* k = reshape(call.b, sizes_of(call, call.argument(1, "k"), 1), Ints{});
  return flows_of(convert_op(call.b, "TopKV2", {call.input(), k}));
}

Flows sort(const Call& call) {
  Builder& b = call.b;
  const Config axis_setting = call.argument(1, "axis");
  require(axis_setting || !is_keras3(call), "it needs an axis");
  const int64_t axis = axis_setting.integer(-1);
  const bool descends = call.arguments.keywords["direction"].text("") == "DESCENDING";
  const Node& sorted =
      b.node(op::TopK, {call.input(), axis_size(b, call.input(), axis)}, {{"axis", axis}, {"largest", descends}});
  return {{operation_name(call.layer) == "sort" ? sorted.output(0) : cast(b, sorted.output(1), DType::i32)}};
}

Flows band_part(const Call& call) {
  return flows_of(convert_op(call.b, "MatrixBandPart",
                             {call.input(), operand(call, 1, {"num_lower"}), operand(call, 2, {"num_upper"})}));
}

Flows triangle(const Call& call) {
  Builder& b = call.b;
  Value* x = call.input();
  Value* diagonals = sub(b, iota(b, axis_size(b, x, -1)), unsqueeze(b, iota(b, axis_size(b, x, -2)), {1}));
  Values ordered{diagonals, b.integer(call["k"].integer(0))};
  if (operation_name(call.layer) == "triu") std::swap(ordered[0], ordered[1]);
  return {{where(b, b.op(op::LessOrEqual, ordered), x, scalar_like(b, x, 0))}};
}

Flows range(const Call& call) {
  Builder& b = call.b;
  const Config limit = call.argument(1, "limit"), delta = call.argument(2, "delta");
  std::vector<Config> given{call.argument(0, "start")};
  for (const Config& argument : {limit, delta})
    if (argument) given.push_back(argument);
  Values bounds = operands(call, given);
  if (!limit) bounds.insert(bounds.begin(), scalar_like(b, bounds[0], 0));
  if (!delta) bounds.push_back(scalar_like(b, bounds[0], 1));
  const DType dtype = dtype_of(call.arguments.keywords["dtype"], bounds[0]->dtype());
  for (Value*& bound : bounds) bound = cast(b, bound, dtype);
  return {{b.op(op::Range, bounds)}};
}

// tf.keras writes a first argument that is a list as its elements, tensors and constants alike.
Value* shape_argument(const Call& call) {
  const Config shape = call.argument(0, "shape");
  Values parts;
  for (const Config& size : shape.at(0).is_text() ? std::vector{shape} : shape.items())
    parts.push_back(operands(call, {size})[0]);
  return int_vector(call.b, parts);
}

Flows filled(const Call& call) {
  const std::string name = operation_name(call.layer);
  if (name == "fill") return {{expand(call.b, operand(call, 1, {"value"}), shape_argument(call))}};
  return {{fill(call.b, shape_argument(call), dtype_of(call.arguments.keywords["dtype"], DType::f32),
                name == "ones" ? 1 : 0)}};
}

const LayerRegistration kLayers{
    {{"take", "takealongaxis"}, take},
    {{"gather", "gathernd", "embeddinglookup"}, gather_slices},
    {{"slice"}, slice_block},
    {{"stridedslice"}, strided_slice},
    {{"unstack"}, unstack},
    {{"repeat"}, repeat},
    {{"roll"}, roll},
    {{"moveaxis"}, move},
    {{"onehot"}, spread_one_hot},
    {{"sequencemask"}, sequence_mask},
    {{"topk"}, top_k},
    {{"sort", "argsort"}, sort},
    {{"bandpart"}, band_part},
    {{"tril", "triu"}, triangle},
    {{"range"}, range},
    {{"fill", "zeros", "ones"}, filled},
};

}  // namespace
}  // namespace treadle::core::keras
