// The operations that rearrange a tensor; see operations.cpp.

#include <algorithm>

#include "import/keras/module/layers/operations.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

Flows shape(const Call& call) { return {{cast(call.b, shape_of(call.b, call.input()), DType::i32)}}; }

Flows reshape_to(const Call& call) {
  const Config sizes = call.argument(1, call.version().major >= 3 ? "newshape" : "shape");
  return {{reshape(call.b, call.input(), sizes_of(call, sizes, -1))}};
}

Flows broadcast_to(const Call& call) {
  return {{expand(call.b, call.input(), sizes_of(call, call.argument(1, "shape"), 1))}};
}

Flows expand_dims(const Call& call) { return {{unsqueeze(call.b, call.input(), call.argument(1, "axis").ints())}}; }

Flows squeeze_axes(const Call& call) {
  const Config axes = call.argument(1, "axis");
  return {{call.b.op("Squeeze", {call.input(), axes ? call.b.ints(axes.ints()) : nullptr})}};
}

Flows permute(const Call& call) {
  const Config order = call.argument(1, call.version().major >= 3 ? "axes" : "perm");
  return {{call.b.op("Transpose", {call.input()}, {{"perm", order ? order.ints() : Ints()}})}};
}

Flows swap(const Call& call) {
  return {{swap_axes(call.b, call.input(), call["axis1"].integer(), call["axis2"].integer())}};
}

Flows flip(const Call& call) {
  Value* x = call.input();
  for (const int64_t axis : call.argument(1, "axis").ints()) x = reverse(call.b, x, axis);
  return {{x}};
}

Flows tile(const Call& call) {
  const Config repeats = call.argument(1, call.version().major >= 3 ? "repeats" : "multiples");
  return {{call.b.op("Tile", {call.input(), sizes_of(call, repeats, 1)})}};
}

Values joined_inputs(const Call& call) {
  const Config parts = call.argument(0, "values");
  require(!call.inputs.empty() && call.inputs.size() == parts.size(), "only tensors of the model can be joined");
  Values values;
  for (const Flow& input : call.inputs) values.push_back(input.value);
  return values;
}

Flows concatenate(const Call& call) {
  return {{concat(call.b, joined_inputs(call), call.argument(1, "axis").integer(0))}};
}
Flows stack_inputs(const Call& call) {
  return {{stack(call.b, joined_inputs(call), call.argument(1, "axis").integer(0))}};
}

Flows split_input(const Call& call) {
  Builder& b = call.b;
  const bool is_keras3 = call.version().major >= 3;
  const Config pieces = call.argument(1, is_keras3 ? "indices_or_sections" : "num_or_size_splits");
  const int64_t axis = call.argument(2, "axis").integer(0);
  Values parts;
  if (!pieces.is_list()) {
    require(pieces.integer() >= 1 && pieces.integer() <= call.conversion.calls_left, "it cannot make {} pieces",
            pieces.integer());
    call.conversion.calls_left -= pieces.integer();
    parts = split_evenly(b, call.input(), axis, pieces.integer());
  } else if (!is_keras3) {
    parts = split(b, call.input(), axis, b.ints(pieces.ints()), std::ssize(pieces.ints()));
  } else {
    Ints ends = pieces.ints();
    ends.push_back(kOpenEnd);
    for (size_t i = 0; i < ends.size(); ++i)
      parts.push_back(slice(b, call.input(), axis, i == 0 ? 0 : ends[i - 1], ends[i]));
  }
  return flows_of(parts);
}

Flows pad(const Call& call) {
  const bool is_keras3 = call.version().major >= 3;
  Value* x = call.input();
  const size_t rank = x->rank();
  const Ints amounts = call.argument(1, is_keras3 ? "pad_width" : "paddings").ints(2 * rank, 0);
  Ints pads(2 * rank);
  for (size_t i = 0; i < amounts.size(); ++i) pads[i % 2 * rank + i / 2] = amounts[i];
  std::string mode = call.argument(2, "mode").text("constant");
  std::transform(mode.begin(), mode.end(), mode.begin(), [](unsigned char c) { return std::tolower(c); });
  Value* value = scalar_like(call.b, x, call.argument(3, "constant_values").real(0));
  return {{call.b.op("Pad", {x, call.b.ints(pads), value}, {{"mode", mode}})}};
}

bool is_ellipsis(const Config& key) { return key["class_name"].text("") == "__ellipsis__"; }

// NumPy's basic indexing: numbers, slices, None and an ellipsis. A number may be a tensor of the model.
Flows get_item(const Call& call) {
  Builder& b = call.b;
  const Config whole = call.argument(1, call.version().major >= 3 ? "key" : "slice_spec");
  const std::vector<Config> keys = whole.is_list() && !whole.at(0).is_text() ? whole.items() : std::vector{whole};
  Value* x = call.input();
  int64_t axis = 0;
  for (auto key = keys.begin(); key != keys.end(); ++key) {
    if (!*key) {
      x = unsqueeze(b, x, {axis++});
    } else if (is_ellipsis(*key)) {
      axis =
          x->rank() - std::count_if(key + 1, keys.end(), [](const Config& later) { return static_cast<bool>(later); });
    } else if (key->is_object() && !(*key)["config"]["keras_history"]) {
      const Config range = (*key)["config"] ? (*key)["config"] : *key;
      const int64_t step = range["step"].integer(1);
      Value* start = int_vector(b, {sizes_of(call, range["start"], step < 0 ? -1 : 0)});
      Value* stop = int_vector(b, {sizes_of(call, range["stop"], step < 0 ? -kOpenEnd : kOpenEnd)});
      x = b.op(op::Slice, {x, start, stop, b.ints({axis++}), step == 1 ? nullptr : b.ints({step})});
    } else {
      Value* index = operands(call, {*key})[0];
      require(index->rank() == 0 && is_integer(index->dtype()), "an index must be one integer, not {}", index->type);
      x = gather(b, x, index, axis);
    }
  }
  return {{x}};
}

const LayerRegistration kLayers{
    {{"shape"}, shape},
    {{"size"}, [](const Call& call) { return Flows{{cast(call.b, element_count(call.b, call.input()), DType::i32)}}; }},
    {{"reshape"}, reshape_to},
    {{"broadcastto"}, broadcast_to},
    {{"expanddims"}, expand_dims},
    {{"squeeze"}, squeeze_axes},
    {{"transpose"}, permute},
    {{"concatenate", "concat"}, concatenate},
    {{"swapaxes"}, swap},
    {{"flip", "reverse"}, flip},
    {{"tile"}, tile},
    {{"stack"}, stack_inputs},
    {{"split"}, split_input},
    {{"pad"}, pad},
    {{"getitem"}, get_item},
};

}  // namespace
}  // namespace treadle::core::keras
