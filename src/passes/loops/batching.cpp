#include "passes/loops/batching.h"

#include <algorithm>
#include <numeric>

#include "ops/compose.h"
#include "ops/reduce.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

using Inputs = std::vector<BatchedInput>;

Values values_of(const Inputs& inputs) {
  Values values;
  for (const BatchedInput& input : inputs) values.push_back(input.value);
  return values;
}

Value* rebuild(Builder& b, const Node& node, const Values& inputs, const Attrs& attrs) {
  Node& copy = b.node(node.op(), inputs, attrs);
  copy.sources = node.sources;
  return copy.output();
}

Ints run_of(int64_t first, int64_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

// Negative axes count from the end, and so stay as they are.
Ints past_steps(Ints axes) {
  for (int64_t& axis : axes) axis += axis >= 0 ? 1 : 0;
  return axes;
}

Value* with_shifted_axis(Builder& b, const Node& node, const Inputs& inputs) {
  return rebuild(b, node, values_of(inputs),
                 Attrs(node.attrs).set({"axis", past_steps({node.attrs.integer("axis")})[0]}));
}

// `absent` is what the input means when it is left out.
Value* with_shifted_axes(Builder& b, const Node& node, const Inputs& inputs, size_t position, const Ints& absent) {
  const auto axes = node.input(position) ? constant_ints(node.input(position)) : absent;
  if (!axes) return nullptr;
  Values values = values_of(inputs);
  values.resize(std::max(values.size(), position + 1));
  values[position] = b.ints(past_steps(*axes));
  return rebuild(b, node, values, node.attrs);
}

Value* batch_elementwise(Builder& b, const Node& node, const Inputs& inputs) {
  Values values = values_of(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int missing = node.output()->rank() - node.input(i)->rank();
    if (inputs[i].has_steps && missing > 0) values[i] = unsqueeze(b, values[i], run_of(1, missing));
  }
  return rebuild(b, node, values, node.attrs);
}

Value* batch_concat(Builder& b, const Node& node, Inputs inputs) {
  Value* steps = axis_size(b, std::ranges::find(inputs, true, &BatchedInput::has_steps)->value, 0);
  for (BatchedInput& input : inputs)
    if (!input.has_steps)
      input.value = expand(b, unsqueeze(b, input.value, {0}), int_vector(b, {steps, shape_of(b, input.value)}));
  return with_shifted_axis(b, node, inputs);
}

// Whether a Resize leaves axis 0 alone, however long it is.
bool resizes_each_image(const Node& node) {
  const std::string& coordinates = node.attrs.text("coordinates");
  const Value* scales = node.input(1);
  return node.input(0)->rank() > 0 && node.input(0)->dims()[0] == node.output()->dims()[0] &&
         !coordinates.starts_with("tf_") && (!scales || (scales->constant() && scales->constant()->get(0) == 1));
}

// The steps join the batch.
Value* batch_images(Builder& b, const Node& node, const Inputs& inputs) {
  Values values = values_of(inputs);
  Value* leading = axis_sizes(b, values[0], 0, 2);
  values[0] = merge_axes(b, values[0], 0);
  if (node.is(op::Resize) && node.input(2))
    values[2] = int_vector(b, {axis_size(b, values[0], 0), slice(b, values[2], 0, 1, kOpenEnd)});
  return split_axis(b, rebuild(b, node, values, node.attrs), 0, {leading});
}

// For a node of which only the first input has steps.
Value* batch_first_input(Site& at, const Node& node, const Inputs& inputs) {
  Builder& b = at.b;
  Value* x = inputs[0].value;
  if (node.op().has(kView)) {
    Dims dims = node.output()->dims();
    dims.insert(dims.begin(), x->dims()[0]);
    return at.knows(node.output()->dims()) ? at.view_as(x, dims) : nullptr;
  }
  if (node.is(op::Transpose)) {
    Ints perm = past_steps(*permutation_of(node));
    perm.insert(perm.begin(), 0);
    return rebuild(b, node, {x}, {{"perm", perm}});
  }
  if (node.is(op::MatMul))
    return node.input(1)->rank() <= 2 ? rebuild(b, node, values_of(inputs), node.attrs) : nullptr;
  if (node.is(op::Slice))
    return with_shifted_axes(b, node, inputs, 3, run_of(0, product(node.input(1)->dims()).value()));
  if (as_reduction(node)) return with_shifted_axes(b, node, inputs, 1, run_of(0, node.input(0)->rank()));
  if (node.is(op::Softmax) || node.is(op::LogSoftmax) || node.is(op::LayerNorm) ||
      (node.is(op::Gather) && node.attrs.integer("batch_dims") == 0))
    return with_shifted_axis(b, node, inputs);
  if (node.is(op::Conv) || node.is(op::MaxPool) || node.is(op::AveragePool) ||
      (node.is(op::Resize) && resizes_each_image(node)))
    return batch_images(b, node, inputs);
  return nullptr;
}

Value* batch_by_op(Site& at, const Node& node, const Inputs& inputs) {
  if (node.op().has(kElementwise)) return batch_elementwise(at.b, node, inputs);
  if (node.is(op::Concat)) return batch_concat(at.b, node, inputs);
  if (std::ranges::count(inputs, true, &BatchedInput::has_steps) != 1) return nullptr;
  if (inputs[0].has_steps) return batch_first_input(at, node, inputs);
  const bool looks_up = node.is(op::Gather) && node.attrs.integer("axis") == 0 && node.attrs.integer("batch_dims") == 0;
  return looks_up ? rebuild(at.b, node, values_of(inputs), node.attrs) : nullptr;
}

}  // namespace

Value* batch(Site& at, const Node& node, const Inputs& inputs) {
  try {
    return node.is_dynamic || node.region_count() > 0 ? nullptr : batch_by_op(at, node, inputs);
  } catch (const Error&) {
    return nullptr;  // all the steps together are past a limit on rank or size
  }
}

}  // namespace treadle::core::passes
