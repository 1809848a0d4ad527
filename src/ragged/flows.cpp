#include "ragged/flows.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/checks.h"
#include "ops/recurrent.h"
#include "ops/resize.h"

namespace treadle::core::ragged {
namespace {

bool are_at_least(const Value* numbers, int64_t least) {
  return numbers->constant() && std::ranges::all_of(numbers->constant()->ints(), [&](int64_t n) { return n >= least; });
}

bool slices_forwards(const Node& slice) {
  return are_at_least(slice.input(1), 0) && (!slice.input(4) || are_at_least(slice.input(4), 1));
}

// Whether each output is a copy of an element that is chosen without regard to the axis' size.
bool repeats_elements(const Node& resize, int axis) {
  const Resampling how = Resampling::of(resize.attrs);
  const Value* scales = resize.input(kResizeScales);
  if (how.mode != Resampling::Mode::nearest || resize.input(kResizeSizes) || !scales || !scales->constant())
    return false;
  if (how.coordinates == Resampling::Coordinates::asymmetric) return how.rounding == Resampling::Rounding::floor;
  return how.coordinates == Resampling::Coordinates::half_pixel && how.rounding != Resampling::Rounding::ceil &&
         scales->constant()->get(axis) >= 1;
}

// The lengths hide the padded keys and values.
std::optional<AxisFlow> attention_flow(int input, int axis) {
  const bool is_score = input == Attention::kBias || input == Attention::kMask;
  if (axis == 0) return AxisFlow{AxisFlow::kPassed, 0};
  if (axis == 2 && (input == Attention::kQuery || is_score)) return AxisFlow{AxisFlow::kPassed, 2};
  if (axis == (is_score ? 3 : 2)) return AxisFlow{AxisFlow::kCausal};
  return std::nullopt;
}

}  // namespace

AxisFlow ragged_flow(const AxisMapping& mapping, int input, int axis, int output) {
  const Node& node = mapping.node();
  AxisFlow flow = mapping.flow(input, axis, output);
  const AxisFlow harmless{AxisFlow::kCausal, flow.to};
  if (node.is(op::Attention)) return attention_flow(input, axis).value_or(flow);
  if (flow.kind == AxisFlow::kPassed) return flow;
  if (is_recurrent(node) && axis == 0 && (input == kRecurrentX || input == kRecurrentMask)) return harmless;
  if (node.is(op::Concat) && input + 1 == std::ssize(node.inputs())) return harmless;
  if (node.is(op::Slice) && flow.to >= 0 && slices_forwards(node)) return harmless;
  if (node.is(op::Resize) && flow.to >= 0 && repeats_elements(node, axis)) return harmless;
  if (node.is(op::Gather) && input == 0 && are_at_least(node.input(1), 0)) return {AxisFlow::kCausal};
  if (node.is(op::ConvTranspose) && input == 0 && axis >= 2 && !node.input(3) && node.attrs.text("padding") == "given")
    flow.neutral = 0;
  return flow;
}

bool only_sizes_output(const Node& node, int input) {
  if (node.is(op::Slice)) return input == 2 && slices_forwards(node);
  return input == 1 && node.is_any({op::Reshape, op::Expand, op::Tile, op::Range, op::CheckLengths});
}

Dim leading_pad(const WindowAxis& window, const Dim& size) {
  const Dim total = max((window.output_size(size) - 1) * window.stride + window.extent() - size, 0);
  return window.padding == WindowAxis::Padding::same_upper ? floor_div(total, 2) : ceil_div(total, 2);
}

}  // namespace treadle::core::ragged
