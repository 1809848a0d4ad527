#include "passes/loops/batching.h"

#include <algorithm>
#include <numeric>

#include "ops/axis_mapping.h"
#include "ops/compose.h"
#include "ops/resize.h"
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

Value* with_leading_axis(Builder& b, const AxisMapping& mapping, const Values& values, int rank) {
  return with_moved_axes(b, mapping, values, run_of(1, rank)).output();
}

// Every input gets the steps' axis, unless broadcasting will give it.
Value* batch_joined(Builder& b, const AxisMapping& mapping, const Inputs& inputs) {
  const Node& node = mapping.node();
  const int rank = node.output()->rank();
  Value* stepped = std::ranges::find(inputs, true, &BatchedInput::has_steps)->value;
  Values values = values_of(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int missing = rank - node.input(i)->rank();
    if (inputs[i].has_steps && missing > 0) values[i] = unsqueeze(b, values[i], run_of(1, missing));
    if (inputs[i].has_steps || node.op().has(kElementwise)) continue;
    Value* shape = int_vector(b, {axis_size(b, stepped, 0), shape_of(b, values[i])});
    values[i] = expand(b, unsqueeze(b, values[i], {0}), shape);
  }
  return with_leading_axis(b, mapping, values, rank);
}

// Whether the inputs with steps, and they alone, pass their axis 0 to the output's.
bool has_batch_axis(const AxisMapping& mapping, const Inputs& inputs) {
  const Node& node = mapping.node();
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const std::optional<int> axis = mapping.passed_from(i, 0);
    if (inputs[i].has_steps ? axis != 0 || node.input(i)->dims()[0] != node.output()->dims()[0] : axis.has_value())
      return false;
  }
  return true;
}

// The steps join the batch.
Value* batch_merged(Builder& b, const Node& node, const Inputs& inputs) {
  Values values = values_of(inputs);
  Value* leading = axis_sizes(b, std::ranges::find(inputs, true, &BatchedInput::has_steps)->value, 0, 2);
  for (size_t i = 0; i < inputs.size(); ++i)
    if (inputs[i].has_steps) values[i] = merge_axes(b, values[i], 0);
  if (node.is(op::Resize) && node.input(kResizeSizes))
    values[kResizeSizes] = int_vector(b, {axis_size(b, values[0], 0), slice(b, values[kResizeSizes], 0, 1, kOpenEnd)});
  return split_axis(b, rebuild(b, node, values, node.attrs), 0, {leading});
}

Value* batch_rearranged(Site& at, const Node& node, Value* x) {
  if (node.is(op::Transpose)) {
    Ints perm{0};
    const Ints given = *permutation_of(node);
    for (const int64_t axis : given) perm.push_back(axis + 1);
    return rebuild(at.b, node, {x}, {{"perm", perm}});
  }
  Dims dims = node.output()->dims();
  dims.insert(dims.begin(), x->dims()[0]);
  return at.knows(node.output()->dims()) ? at.view_as(x, dims) : nullptr;
}

Value* batch_by_mapping(Site& at, const Node& node, const Inputs& inputs) {
  const AxisMapping mapping(node);
  const bool takes_leading_axis = mapping.layouts != AxisMapping::Layouts::fixed && mapping.per_axis_inputs.empty();
  if (takes_leading_axis && mapping.joins_inputs) return batch_joined(at.b, mapping, inputs);
  if (std::ranges::count(inputs, true, &BatchedInput::has_steps) == 1) {
    if (inputs[0].has_steps && only_rearranges(node)) return batch_rearranged(at, node, inputs[0].value);
    if (inputs[0].has_steps && takes_leading_axis)
      return with_leading_axis(at.b, mapping, values_of(inputs), mapping.rank());
    // The indices' axes come first in the result, however many they are.
    if (node.is(op::Gather) && node.attrs.integer("axis") == 0 && node.attrs.integer("batch_dims") == 0)
      return rebuild(at.b, node, values_of(inputs), node.attrs);
  }
  // Repeating the elements of all steps at once would save no work, and take more memory.
  if (node.is_any({op::Expand, op::Tile})) return nullptr;
  return has_batch_axis(mapping, inputs) ? batch_merged(at.b, node, inputs) : nullptr;
}

}  // namespace

Value* batch(Site& at, const Node& node, const Inputs& inputs) {
  try {
    return node.is_dynamic || node.region_count() > 0 ? nullptr : batch_by_mapping(at, node, inputs);
  } catch (const Error&) {
    return nullptr;  // all the steps together are past a limit on rank or size
  }
}

}  // namespace treadle::core::passes
