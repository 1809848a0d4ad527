// Ops whose steps each read a bounded run of their input's: convolutions, pools, padding, slices and frames.
#include <algorithm>

#include "ops/compose.h"
#include "ops/pad.h"
#include "passes/values.h"
#include "streaming/step_builder.h"

namespace treadle::core::streaming {
namespace {

Reach reach_of(const WindowAxis& window) {
  const int64_t extent = window.extent();
  if (window.padding == WindowAxis::Padding::given) {
    const int64_t overhung = std::min(window.pad_end + window.stride - 1, extent - 1);
    return {extent, window.stride, window.pad_begin, window.ceil_mode ? overhung : window.pad_end};
  }
  // The padding is most for an input one longer than a multiple of the stride, and least for the multiple.
  const int64_t before = window.resolved(1).pad_begin;
  require(window.resolved(window.stride).pad_begin == before,
          "has \"same\" padding and a stride of {}, so its first step depends on the length of the whole sequence; "
          "give its pads explicitly",
          window.stride);
  return {extent, window.stride, before, extent - 1 - before};
}

// The attributes of a convolution or a pool, with no padding along one axis. Nothing if others would change too.
std::optional<Attrs> without_padding(const Node& node, int axis) {
  if (!node.attrs.find("pads") || !node.attrs.find("padding")) return std::nullopt;
  const AxisMapping mapping(node);
  const int rank = mapping.rank() - 2;
  Ints pads(size_t{2} * rank);
  for (int i = 0; i < rank; ++i) {
    const Dim& size = node.input(0)->dims()[2 + i];
    WindowAxis window = mapping.flow(0, 2 + i).window;
    if (2 + i == axis) continue;
    if (window.padding != WindowAxis::Padding::given && !size.is_constant() && window.stride > 1) return std::nullopt;
    window = window.resolved(size.is_constant() ? size.value() : 1);
    pads[i] = window.pad_begin;
    pads[rank + i] = window.pad_end;
  }
  Attrs attrs = node.attrs;
  // "Same" padding overrides ceil_mode.
  if (attrs.text("padding") != "given" && attrs.find("ceil_mode")) attrs.set({"ceil_mode", false});
  return attrs.set({"pads", pads}).set({"padding", "given"});
}

}  // namespace

void StepBuilder::set_windowed(const Value* whole, Value* y, int axis, const Dim& trim, const Clock& clock) {
  set(whole, {Signal::kSeries, cropped(y, axis, trim, steps_of(clock)), {axis}, clock});
}

void StepBuilder::run_self_padding(const Node& node, Signals from, int input, const Stage& stage, int to) {
  const Segment segment = add_stage(node, from[input], stage);
  from[input].value = segment.value;
  const Node& copy = rebuild(node, from, {to}, steps_of(stage.output));
  set_windowed(node.output(), copy.output(), to, segment.trim, stage.output);
}

void StepBuilder::visit_window(const Node& node, Signals from, int input, const AxisFlow& flow) {
  require(std::ranges::count_if(from, &Signal::has_steps) == 1 && node.output_count() == 1,
          "has a window over time, and other operands or results that change with time");
  const Signal x = from[input];
  const int axis = x.place.axis;
  const Reach reach = reach_of(flow.window);
  const Clock clock = clock_after(x.clock, reach);
  // Where the padding can go into the segment, no output is computed twice.
  const bool is_padded = reach.before != 0 || reach.after != 0;
  const std::optional<Attrs> attrs = is_padded && flow.neutral ? without_padding(node, axis) : std::nullopt;
  const bool is_plain_pad = node.is(op::Pad) && flow.neutral;
  if (is_padded && !attrs && !is_plain_pad && !node.is(op::Slice))
    return run_self_padding(node, from, input, {Stage::kSelfPadding, reach, x.clock, clock, 1}, flow.to);

  const double fill = is_padded ? flow.neutral.value_or(0) : 0;
  Value* y = from[input].value = add_stage(node, x, {Stage::kPadded, reach, x.clock, clock}, fill).value;
  if (is_plain_pad) {
    Dims pads = *node.input(1)->type.contents;
    pads[axis] = pads[y->rank() + axis] = 0;
    require(!tracked_.is_in(pads), "uses the length of the whole sequence");
    if (std::ranges::count(pads, 0) < std::ssize(pads))
      y = b_.op(op::Pad, {y, sizes(pads), signal_of(node.input(2)).value});
  } else if (attrs) {
    require(std::ranges::count(from, Signal::kLength, &Signal::kind) == 0, "uses the length of the whole sequence");
    y = b_.node(node.op(), values_of(from), *attrs).output();
  } else if (!node.is(op::Slice) || reach.stride > 1 || node.input(1)->type.fixed_shape()->count() > 1) {
    y = rebuild(node, from, {flow.to}, steps_of(clock)).output();
  }
  set_windowed(node.output(), y, flow.to, 0, clock);
}

// Steps at either end that are copies of the first or last ones, or static.
bool StepBuilder::visit_extension(const Node& node, const Signals& from, int input) {
  const Signal& x = from[input];
  const int axis = x.place.axis;
  if (std::ranges::count_if(from, &Signal::has_steps) > 1) return false;
  Dims ends{0, 0};
  const PadMode mode = node.is(op::Pad) ? pad_mode(node.attrs) : PadMode::constant;
  if (node.is(op::Concat)) {
    for (int i = 0; i < std::ssize(from); ++i) {
      if (!node.input(i)->type.has_rank()) return false;
      if (i != input) ends[i > input] = ends[i > input] + node.input(i)->dims()[axis];
    }
  } else if (mode != PadMode::constant && mode != PadMode::wrap && node.input(1)->type.contents) {
    const Dims& pads = *node.input(1)->type.contents;
    ends = {pads[axis], pads[pads.size() / 2 + axis]};
  } else {
    return false;
  }
  const std::optional<Ints> added = to_ints(ends);
  if (!added || std::ranges::min(*added) < 0) return false;
  const Reach reach{.before = added->front(), .after = added->back()};
  const auto source_steps = [&](int64_t pad) {
    return mode == PadMode::reflect ? pad + 1 : mode == PadMode::symmetric ? std::max<int64_t>(pad, 1) : 1;
  };
  Clock clock = clock_after(x.clock, reach);
  if (mode != PadMode::constant && reach.before > 0)
    clock.start = std::max(clock.start, source_steps(reach.before) * x.clock.stride - x.clock.ready);
  run_self_padding(node, from, input, {Stage::kSelfPadding, reach, x.clock, clock, source_steps(reach.after)}, axis);
  return true;
}

// x[Range(first, ..., hop)[:, None] + offsets], as a short-time Fourier transform cuts its frames.
bool StepBuilder::visit_frames(const Node& node, const Signal& x) {
  const Node* sum = node.is(op::Gather) ? node.input(1)->producer(op::Add) : nullptr;
  const std::optional<passes::Operand> offsets = sum ? passes::constant_operand(*sum) : std::nullopt;
  const Node* range = offsets ? passes::skip_views(offsets->other)->producer(op::Range) : nullptr;
  const int axis = x.place.axis;
  if (!range || normalize_axis(node.attrs.integer("axis"), x.value->rank()) != axis ||
      node.attrs.integer("batch_dims") != 0 || tracked_.axis_in(node.input(1)) != 0 || !x.place.is_whole())
    return false;
  const Ints taps = offsets->value->constant()->ints();
  const std::optional<Dim> first = passes::contents_of(range->input(0)), limit = passes::contents_of(range->input(1));
  const std::optional<Dim> hop = passes::contents_of(range->input(2));
  if (taps.empty() || std::ranges::min(taps) < 0 || !first || !limit || !hop) return false;
  const int64_t extent = std::ranges::max(taps) + 1;
  const std::optional<Ints> sizes_of = to_ints({*first, *hop, node.input(0)->dims()[axis] - (*limit + extent - 1)});
  if (!sizes_of || std::ranges::min(*sizes_of) < 0) return false;

  const Reach reach{extent, hop->value(), -first->value(), -sizes_of->back()};
  const Clock clock = clock_after(x.clock, reach);
  Value* segment = add_stage(node, x, {Stage::kPadded, reach, x.clock, clock}).value;
  Dims column(node.input(1)->rank(), 1);
  column[0] = steps_of(clock);
  Value* starts = mul(b_, iota(b_, reshape(b_, sizes({column[0]}), Ints{})), static_cast<double>(reach.stride));
  Value* indices = add(b_, reshape(b_, starts, sizes(column)), cast(b_, signal_of(offsets->value).value, DType::i64));
  set_windowed(node.output(), gather(b_, segment, indices, axis), axis, 0, clock);
  return true;
}

// A chunk may complete no step, so the last one is state.
bool StepBuilder::visit_last_step(const Node& node, const Signal& x) {
  if (!node.is_any({op::Gather, op::Slice}) || !x.place.is_whole()) return false;
  const int axis = x.place.axis, rank = x.value->rank();
  const Dim& length = node.input(0)->dims()[axis];
  const std::optional<Dim> first = passes::contents_of(node.input(1));
  if (!first || (*first != -1 && *first != length - 1)) return false;
  if (node.is(op::Gather)) {
    if (normalize_axis(node.attrs.integer("axis"), rank) != axis) return false;
  } else {
    const Ints axes = AxisMapping(node).named_axes;
    const std::optional<Dim> end = passes::contents_of(node.input(2));
    if (axes.empty() || normalize_axis(axes[0], rank) != axis || !end ||
        (node.input(4) && passes::contents_of(node.input(4)) != 1) ||
        (*end != length && end->lower_bound() < kMaxDimension))
      return false;
  }
  Type type = x.whole->type.without_value();
  (*type.shape)[axis] = 1;
  Value* latest = concat(b_, {add_state(node, type), slice(b_, x.value, axis, -1, kOpenEnd)}, axis);
  Value* y = states.back().next = gather(b_, latest, b_.ints({-1}), axis);
  if (node.is(op::Gather)) y = gather(b_, y, b_.constant(Tensor(DType::i64, *node.input(1)->type.fixed_shape())), axis);
  set(node.output(), {Signal::kSoFar, y, {}, x.clock});
  return true;
}

}  // namespace treadle::core::streaming
