#include <algorithm>

#include "import/keras/module/call.h"
#include "import/keras/module/layers/normalization.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

// Since Keras 3.4 a merged step counts if it does in any input; before, it had to in all of them.
bool masks_unite(const Call& call) { return call.version().at_least(3, 4); }

Value* merged_mask(const Call& call) {
  Value* merged = nullptr;
  for (const Flow& input : call.inputs) {
    if (input.mask == nullptr && masks_unite(call)) return nullptr;
    if (input.mask == nullptr) continue;
    merged = merged == nullptr ? input.mask : call.b.op(masks_unite(call) ? "Or" : "And", {merged, input.mask});
  }
  return merged;
}

// With one dtype, which is the layer's if any is a float.
Flows merge_inputs(const Call& call) {
  require(!call.inputs.empty(), "it has no input");
  Flows inputs = call.inputs;
  const bool has_float =
      std::any_of(inputs.begin(), inputs.end(), [](const Flow& input) { return is_float(input.value->dtype()); });
  for (Flow& input : inputs)
    input.value = cast(call.b, input.value, has_float ? call.dtype() : inputs[0].value->dtype());
  return inputs;
}

// An input of lower rank gains axes after its batch axis.
Flows aligned_inputs(const Call& call) {
  Flows inputs = merge_inputs(call);
  int rank = 0;
  for (const Flow& input : inputs) rank = std::max(rank, input.value->rank());
  for (Flow& input : inputs) {
    while (input.value->rank() < rank) input = {unsqueeze(call.b, input.value, {1})};
  }
  return inputs;
}

Value* combine_all(const Call& call, std::string_view op) {
  Value* y = nullptr;
  for (const Flow& input : aligned_inputs(call)) y = y == nullptr ? input.value : call.b.op(op, {y, input.value});
  return y;
}

Value* unless_masked(Builder& b, const Flow& flow, Value* otherwise) {
  return flow.mask == nullptr ? flow.value : where(b, unsqueeze(b, flow.mask, {-1}), flow.value, otherwise);
}

Flows add_layer(const Call& call) { return {{combine_all(call, "Add"), merged_mask(call)}}; }
Flows subtract(const Call& call) { return {{combine_all(call, "Sub"), merged_mask(call)}}; }

Flows average(const Call& call) {
  return {{div(call.b, combine_all(call, "Add"), static_cast<double>(call.inputs.size())), merged_mask(call)}};
}

// Where masks unite, a masked input takes no part in a product, a maximum or a minimum.
Flows multiply(const Call& call) {
  Builder& b = call.b;
  Flow result{nullptr, merged_mask(call)};
  if (!masks_unite(call)) return {{combine_all(call, "Mul"), result.mask}};
  for (const Flow& input : aligned_inputs(call)) {
    Value* factor = unless_masked(b, input, scalar_like(b, input.value, 1));
    result.value = result.value == nullptr ? factor : mul(b, result.value, factor);
  }
  return {{unless_masked(b, result, scalar_like(b, result.value, 0)), result.mask}};
}

Flows extreme(const Call& call) {
  Builder& b = call.b;
  const std::string_view op = call.layer.kind == "Maximum" ? "Max" : "Min";
  if (!masks_unite(call)) return {{combine_all(call, op), merged_mask(call)}};
  const Flows inputs = aligned_inputs(call);
  Flow result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) {
    Value* next = unless_masked(b, inputs[i], result.value);
    const bool both_masked = result.mask != nullptr && inputs[i].mask != nullptr;
    result = {b.op(op, {unless_masked(b, result, next), next}),
              both_masked ? b.op("Or", {result.mask, inputs[i].mask}) : nullptr};
  }
  return {result};
}

Flows concatenate(const Call& call) {
  Builder& b = call.b;
  const Flows inputs = merge_inputs(call);
  const int rank = inputs[0].value->rank(), axis = normalize_axis(call["axis"].integer(-1), rank);
  Values values, masks;
  for (const Flow& input : inputs) values.push_back(input.value);
  Value* y = concat(b, values, axis);
  if (std::all_of(inputs.begin(), inputs.end(), [](const Flow& input) { return input.mask == nullptr; })) return {{y}};

  for (const auto& [x, mask] : inputs) {
    Value* steps = mask != nullptr ? mask : fill(b, axis_sizes(b, x, 0, rank - 1), DType::boolean, 1);
    masks.push_back(steps->rank() < rank ? unsqueeze(b, steps, {-1}) : steps);
  }
  return {{y, reduce(b, masks_unite(call) ? "ReduceMax" : "ReduceMin", concat(b, masks, axis), {-1}, false)}};
}

// Contracts one axis of each input, row by row of the batch.
Flows dot(const Call& call) {
  Flows inputs = merge_inputs(call);
  require(inputs.size() == 2, "it takes two inputs, not {}", inputs.size());
  const Ints axes = call["axes"].ints(2, -1);
  std::string terms[2], result = "a";
  char next = 'c';
  for (const int i : {0, 1}) {
    Value*& x = inputs[i].value;
    const int axis = normalize_axis(axes[i], x->rank());
    require(axis > 0, "it cannot contract the batch axis");
    if (call["normalize"].flag()) x = l2_normalize(call.b, x, {axis}, call.version().major >= 3 ? 1e-14 : 1e-12);
    terms[i] = "a";
    for (int other = 1; other < x->rank(); ++other) {
      terms[i] += other == axis ? 'b' : next++;
      if (other != axis) result += terms[i].back();
    }
  }
  Value* y = einsum(call.b, terms[0] + "," + terms[1] + "->" + result, {inputs[0].value, inputs[1].value});
  return {{y->rank() == 1 ? unsqueeze(call.b, y, {1}) : y}};
}

const LayerRegistration kLayers{
    {{"Add"}, add_layer},     {{"Subtract"}, subtract},          {{"Average"}, average},
    {{"Multiply"}, multiply}, {{"Maximum", "Minimum"}, extreme}, {{"Concatenate"}, concatenate},
    {{"Dot"}, dot},
};

}  // namespace
}  // namespace treadle::core::keras
