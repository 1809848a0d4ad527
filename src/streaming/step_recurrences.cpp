// Ops whose steps may depend on all that came before: cells, loops, running totals and causal attention.
#include <algorithm>

#include "ops/compose.h"
#include "ops/control_flow.h"
#include "ops/recurrent.h"
#include "passes/values.h"
#include "streaming/step_builder.h"

namespace treadle::core::streaming {
namespace {

bool is_true(const Value* condition) { return !condition || passes::scalar_of(condition).value_or(0) != 0; }

void require_static(const Signal& signal) {
  require(signal.kind == Signal::kStatic, "starts from, or is steered by, something that changes with time");
}

// What every element of an integer tensor holds, if that is one expression.
std::optional<Dim> uniform_size(Value* value) {
  value = passes::skip_views_and_casts(value);
  if (Value* repeated = passes::before_broadcast(value)) return uniform_size(repeated);
  const std::optional<Dims>& sizes = value->type.contents;
  if (!sizes || sizes->empty() || std::ranges::count(*sizes, sizes->front()) < std::ssize(*sizes)) return std::nullopt;
  return sizes->front();
}

}  // namespace

void StepBuilder::visit_recurrent(const Node& node, Signals from) {
  require(from[kRecurrentX].has_steps() && from[kRecurrentX].place.axis == 0,
          "steps through something other than the stream's time");
  Cell cell = Cell::of(node);
  require(cell.direction == Cell::Direction::forward, "looks ahead: it also runs backwards through time");
  from.resize(kRecurrentInputCount);
  for (int i = kRecurrentW; i < kRecurrentInputCount; ++i)
    if (i != kRecurrentLengths && i != kRecurrentMask) require_static(from[i]);
  require(!node.input(kRecurrentMask) || from[kRecurrentMask].has_steps(), "has a mask that is not one of the steps'");
  const Clock clock = align(node, from);
  if (Value* lengths = node.input(kRecurrentLengths)) {
    const std::optional<Dim> size = uniform_size(lengths);
    if (size == node.input(kRecurrentX)->dims()[0]) {
      from[kRecurrentLengths] = {};
    } else {
      require(!size && !lengths->constant(), "stops after a number of steps that is not the sequence's length");
      require(clock == Clock() && from[kRecurrentLengths].value, "applies lengths to steps that are not the input's");
    }
  }
  const Value* initial = node.input(kRecurrentH0);
  const bool skips = from[kRecurrentLengths].value || node.input(kRecurrentMask);
  require(!skips || cell.skipped != Cell::Skipped::repeat || !initial || passes::splat_of(initial) == 0.0,
          "repeats its last output at masked steps and also has an initial state, so that output is not carried");
  // From a state of zeros, the last output is the state.
  if (cell.skipped == Cell::Skipped::repeat) cell.skipped = Cell::Skipped::state;

  const size_t first_state = states.size();
  for (int output = 1; output < node.output_count(); ++output) {
    Value*& state = from[output == 1 ? kRecurrentH0 : kRecurrentC0].value;
    state = add_state(node, node.output(output)->type, state);
  }
  const Node& copy = b_.node(node.op(), values_of(from), cell.attrs());
  set(node.output(), {Signal::kSeries, copy.output(), {}, clock});
  for (int output = 1; output < node.output_count(); ++output) {
    states[first_state + output - 1].next = copy.output(output);
    set(node.output(output), {Signal::kSoFar, copy.output(output), {}, clock});
  }
}

void StepBuilder::visit_loop(const Node& node, Signals from) {
  const LoopPorts ports = LoopPorts::of(node);
  const Graph& body = node.region();
  require(!ports.sliced.empty(), "reads all the steps on each iteration");
  for (const LoopPorts::Sliced& port : ports.sliced) {
    require(signal_of(port.value).has_steps() && signal_of(port.value).place.axis == 0,
            "steps through something other than the stream's time");
    require(!port.reversed, "looks ahead: it runs backwards through time");
  }
  const auto is_all_steps = [&](const Value* count) {
    return !count || passes::contents_of(count) == ports.sliced[0].value->dims()[0];
  };
  require(is_all_steps(ports.count) && is_true(ports.condition) && is_true(body.results()[0]),
          "may stop before the end of the sequence");
  require(!body.param(0)->is_used(), "uses the number of its iteration, which is not carried");
  for (const Value* value : ports.invariant) require_static(signal_of(value));
  const Clock clock = align(node, from);

  // With no count and no lengths, the sequences decide.
  Values values = values_of(from);
  values[0] = nullptr;
  std::fill(values.begin() + 1 + body.param_count(), values.end(), nullptr);
  const size_t first_state = states.size();
  for (size_t i = 0; i < ports.carried.size(); ++i) {
    require_static(signal_of(ports.carried[i]));
    const Type& type = node.output(i)->type;
    require(!type.is_list && type.has_rank(), "carries a list, which is not streamed");
    Value*& state = values[1 + LoopPorts::carried_param(i)];
    state = add_state(node, type, state);
  }
  const Node& copy = b_.copy(node, values);
  for (size_t i = 0; i < ports.carried.size(); ++i) {
    states[first_state + i].next = copy.output(i);
    set(node.output(i), {Signal::kSoFar, copy.output(i), {}, clock});
  }
  for (size_t i = 0; i < ports.stacked.size(); ++i) {
    const size_t output = ports.stacked_output(i);
    require(!ports.stacked[i].reversed && is_all_steps(ports.stacked[i].length), "gives its steps out of order");
    require(node.output(output)->type.has_rank(), "gives steps whose rank is not known");
    set(node.output(output), {Signal::kSeries, copy.output(output), {}, clock});
  }
}

// The total so far goes before the chunk, as its first element.
void StepBuilder::visit_cumulative(const Node& node, const Signal& x) {
  const int axis = x.place.axis;
  Type type = x.whole->type.without_value();
  (*type.shape)[axis] = 1;
  Value* joined = concat(b_, {add_state(node, type, nullptr, node.is(op::CumProd) ? 1 : 0), x.value}, axis);
  Value* totals = b_.node(node.op(), {joined, b_.integer(axis)}).output();
  states.back().next = slice(b_, totals, axis, -1, kOpenEnd);
  set_windowed(node.output(), totals, axis, node.attrs.flag("exclusive") ? 0 : 1, x.clock);
}

// Each input comes with as much of its past as the op may read.
void StepBuilder::visit_causal(const AxisMapping& mapping, Signals from) {
  const Node& node = mapping.node();
  require(node.output_count() == 1, "is causal, but has several results");
  const Clock clock = align(node, from);
  int to = -1;
  for (int i = 0; i < std::ssize(from); ++i) {
    Signal& x = from[i];
    if (!x.has_steps()) {
      for (int axis = 0; x.value && x.kind == Signal::kStatic && axis < x.value->rank(); ++axis)
        require(mapping.flow(i, axis).kind != AxisFlow::kCausal, "counts its steps from the end of the sequence");
      continue;
    }
    const int axis = x.place.axis;
    const AxisFlow& flow = mapping.flow(i, axis);
    require(flow.kind == AxisFlow::kCausal && (to < 0 || flow.to == to),
            "works across time: a step may depend on any other");
    to = flow.to;
    if (flow.reach > 1) {
      const Reach reach{.extent = flow.reach, .before = flow.reach - 1};
      x.value = add_stage(node, x, {Stage::kPast, reach, clock, clock_after(clock, reach)}).value;
    } else if (flow.reach == 0) {
      Type type = x.whole->type.without_value();
      (*type.shape)[axis] = 0;
      Value* none = fill(b_, sizes(type.dims()), type.dtype, 0);
      (*type.shape)[axis] = Dim::symbol();
      x.value = concat(b_, {add_state(node, type, none), x.value}, axis);
      states.back().next = x.value;
    }
  }
  const Dim steps = steps_of(clock);
  Value* y = rebuild(node, from, {to}, steps).output();
  set_windowed(node.output(), y, to, y->dims()[to] - steps, clock);
}

}  // namespace treadle::core::streaming
