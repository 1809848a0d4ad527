// Which rule a node takes, and those of the nodes that treat each step alone.
#include "streaming/step_builder.h"

#include <algorithm>

#include "ops/compose.h"
#include "ops/recurrent.h"
#include "passes/values.h"

namespace treadle::core::streaming {
namespace {

bool has_kind(const std::vector<Signal>& signals, Signal::Kind kind) {
  return std::ranges::count(signals, kind, &Signal::kind) > 0;
}

int first_stepped(const std::vector<Signal>& signals) {
  return static_cast<int>(std::ranges::find_if(signals, &Signal::has_steps) - signals.begin());
}

bool keeps_positions(const Node& node) {
  return node.op().has(kView) || node.is_any({op::Transpose, op::Expand}) ||
         (node.is(op::Cast) && node.output()->dtype() != DType::boolean);
}

}  // namespace

Values values_of(const std::vector<Signal>& signals) {
  Values values;
  for (const Signal& signal : signals) values.push_back(signal.value);
  return values;
}

StepBuilder::StepBuilder(const Graph& whole, const Dim& time, Graph& step, bool is_steady)
    : time_(time), tracked_(time), b_(step), is_steady_(is_steady) {
  for (const Value* input : whole.params()) {
    const std::optional<int> axis = tracked_.axis_in(input);
    require(axis || !tracked_.is_in(input->type.shape), "the input '{}' has time along two axes", input->name);
    inputs.push_back(
        {axis ? Signal::kSeries : Signal::kStatic, step.add_param(input->type, input->name), {axis.value_or(0)}});
    // Sizes are read from the series if they can be, so that an initial state is needed on the first call alone.
    if (axis) origins_.note(inputs.back().value);
  }
  for (int i = 0; i < whole.param_count(); ++i) set(whole.param(i), inputs[i]);
  for (const Node* node : whole.nodes()) {
    b_.sources = node->sources;
    try {
      visit(*node);
    } catch (const Error& error) {
      fail("{} {}", node->label(), error.what());
    }
  }
  for (const Value* result : whole.results()) {
    const Signal signal = signal_of(result);
    require(signal.kind != Signal::kLength, "the output '{}' depends on the length of the whole", result->name);
    outputs.push_back(signal.kind == Signal::kPosition ? absolute(*result->producer(), signal) : signal);
  }
}

Signal StepBuilder::signal_of(const Value* whole) const { return whole ? signals_.at(whole) : Signal(); }

void StepBuilder::set(const Value* whole, Signal signal) {
  if (signal.value) origins_.note(signal.value);
  if (signal.has_steps() && signal.place.is_whole()) {
    const Dim& length = whole->dims()[signal.place.axis];
    if (length.symbol_id() && !tracked_.is_in(length)) tracked_.add_alias(length);
    require(tracked_.axis_in(whole) == signal.place.axis, "relates every step to every other");
    if (!clock_of(length)) lengths_.emplace_back(length, signal.clock);
  }
  signal.whole = whole;
  signals_[whole] = std::move(signal);
}

std::optional<Clock> StepBuilder::clock_of(const Dim& length) const {
  // A Range clamps its length at 0.
  const auto is_as_long = [&](const auto& known) { return length == known.first || length == max(known.first, 0); };
  const auto found = std::ranges::find_if(lengths_, is_as_long);
  return found == lengths_.end() ? std::nullopt : std::optional(found->second);
}

void StepBuilder::visit(const Node& node) {
  const bool gives_sizes = node.output_count() == 1 && node.output()->type.contents && !node.is(op::Const);
  if (gives_sizes) return visit_sizes(node);
  Signals from;
  for (const Value* input : node.inputs()) from.push_back(signal_of(input));
  if (std::ranges::none_of(from, &Signal::has_steps)) return visit_stepless(node, from);
  require(!has_kind(from, Signal::kSoFar), "looks ahead: it combines each step with a result of the whole sequence");
  visit_stepped(node, std::move(from));
}

void StepBuilder::visit_sizes(const Node& node) {
  const Type& type = node.output()->type;
  Signal signal{tracked_.is_in(type.contents) ? Signal::kLength : Signal::kStatic, sizes_like(b_, type, origins_)};
  if (!signal.value && signal.kind == Signal::kStatic) {
    Values values;
    for (const Value* input : node.inputs()) {
      values.push_back(signal_of(input).value);
      require(values.back() || !input, "uses the length of the whole sequence");
    }
    signal.value = b_.copy(node, values).output();
  }
  set(node.output(), signal);
}

void StepBuilder::visit_stepless(const Node& node, const Signals& from) {
  const bool is_so_far = has_kind(from, Signal::kSoFar), is_length = has_kind(from, Signal::kLength);
  const bool has_time =
      std::ranges::any_of(node.outputs(), [&](const Value* y) { return tracked_.is_in(y->type.shape); });
  require(!is_so_far || !has_time, "looks ahead: it gives every step a result of the whole sequence");
  require(!is_so_far || !is_length, "uses the length of the whole sequence");
  if (has_time && visit_source(node, from)) return;

  Signal signal{is_so_far ? Signal::kSoFar : is_length ? Signal::kLength : Signal::kStatic};
  bool is_computable = !has_time;
  for (size_t i = 0; i < from.size(); ++i) {
    is_computable &= from[i].value || !node.input(i);
    if (from[i].clock.delay() > signal.clock.delay()) signal.clock = from[i].clock;
  }
  const Node* copy = is_computable ? &b_.copy(node, values_of(from)) : nullptr;
  for (int i = 0; i < node.output_count(); ++i) {
    signal.value = copy ? copy->output(i) : nullptr;
    set(node.output(i), signal);
  }
}

// A series that no input gives: a static value at every step, positions, or the first rows of a table.
bool StepBuilder::visit_source(const Node& node, const Signals& from) {
  const Value* y = node.output();
  const std::optional<int> axis = tracked_.axis_in(y);
  if (!axis || from[0].kind != Signal::kStatic) return false;
  const bool takes_rows = node.is(op::Slice) && passes::contents_of(node.input(1)) == 0 &&
                          passes::contents_of(node.input(2)) &&
                          (!node.input(4) || passes::contents_of(node.input(4)) == 1);
  const std::optional<Clock> clock = clock_of(takes_rows ? *passes::contents_of(node.input(2)) : y->dims()[*axis]);
  if (!clock) return false;
  Signal signal{Signal::kSeries, nullptr, {*axis}, *clock};
  const auto positions = [&] { return iota(b_, reshape(b_, sizes({steps_of(*clock)}), Ints{})); };
  if (passes::before_broadcast(y)) {
    signal.value = expand(b_, from[0].value, sizes_at(y, signal.place, steps_of(*clock)));
  } else if (takes_rows) {
    signal.value = gather(b_, from[0].value, absolute(node, {Signal::kPosition, positions(), {}, *clock}).value, *axis);
  } else if (const auto spacing = node.is(op::Range) ? passes::scalar_of(node.input(2)) : std::nullopt) {
    signal.kind = Signal::kPosition;
    signal.spacing = *spacing;
    signal.value = add(b_, mul(b_, cast(b_, positions(), y->dtype()), *spacing), from[0].value);
  } else {
    return false;
  }
  set(y, signal);
  return true;
}

// Positions that are compared with an input make a mask, and that input holds the lengths within the chunk.
bool StepBuilder::applies_lengths(const Node& node, const Signals& from) const {
  if (!node.is_any({op::Less, op::LessOrEqual}) || !has_kind(from, Signal::kPosition)) return false;
  const int other = 1 - first_stepped(from);
  const Value* lengths = node.input(other);
  return !from[other].has_steps() && !lengths->constant() && !lengths->type.contents;
}

void StepBuilder::visit_stepped(const Node& node, Signals from) {
  const int first = first_stepped(from);
  const AxisMapping mapping(node);
  if (applies_lengths(node, from)) {
    require(from[first].clock == Clock() && from[1 - first].value, "applies lengths to steps that are not the input's");
    from[1 - first].kind = Signal::kStatic;
    return visit_straight(mapping, from, Signal::kSeries);
  }
  if (node.op().has(kView) && first == 0) return visit_view(node, from[0]);
  if (keeps_positions(node) && first == 0) return visit_straight(mapping, from, from[0].kind);
  if (first == 0 && visit_frames(node, absolute(node, from[0]))) return;
  for (Signal& signal : from) signal = absolute(node, signal);
  if (first == 0 && visit_last_step(node, from[0])) return;

  const AxisFlow& flow = mapping.flow(first, from[first].place.axis);
  // Even a window of one step takes a stage if it can, since its op may refuse an empty chunk.
  const bool takes_stage = flow.kind == AxisFlow::kWindow && from[first].place.is_whole();
  if (goes_straight_through(flow) && !takes_stage) return visit_straight(mapping, from, Signal::kSeries);
  require(flow.kind != AxisFlow::kReduced || is_recurrent(node), "reduces over time");
  for (const Signal& signal : from)
    require(signal.place.is_whole(), "works along an axis in which time is merged with another");
  if (is_recurrent(node)) return visit_recurrent(node, from);
  if (node.is(op::Loop)) return visit_loop(node, from);
  if (flow.kind == AxisFlow::kWindow) return visit_window(node, from, first, flow);
  if (flow.kind == AxisFlow::kCausal)
    return node.is_any({op::CumSum, op::CumProd}) ? visit_cumulative(node, from[0]) : visit_causal(mapping, from);
  if (visit_extension(node, from, first)) return;
  require(!node.is_any({op::ConvTranspose, op::Resize, op::Tile}), "makes new steps along time, which is not streamed");
  require(!node.is_any({op::Slice, op::Gather}), "picks or reorders steps by their place in the whole sequence");
  require(node.op().map_axes != nullptr, "does not say how it maps its axes, so a step may depend on any other");
  fail("works across time: a step may depend on any other");
}

// Time must keep its place among the elements.
void StepBuilder::visit_view(const Node& node, const Signal& x) {
  const std::optional<Place> place = tracked_.through_view(node, x.place);
  require(place.has_value(), "reshapes the steps into something else");
  Signal y = x;
  y.place = *place;
  // A chunk of one step must not lose its axis to a Squeeze of all, so only spelled-out axes stay as they are.
  if (node.is_any({op::Squeeze, op::Unsqueeze}) && node.input(1) && node.input(1)->constant())
    y.value = b_.copy(node, {x.value, signal_of(node.input(1)).value}).output();
  else
    y.value = reshape(b_, x.value, sizes_at(node.output(), *place, steps_of(x.clock)));
  set(node.output(), y);
}

void StepBuilder::visit_straight(const AxisMapping& mapping, Signals from, Signal::Kind kind) {
  const Node& node = mapping.node();
  const int first = first_stepped(from);
  Signal y = from[first];
  y.kind = kind;
  y.clock = align(node, from);
  std::vector<Place> places(node.output_count(), y.place);
  for (int output = 0; output < node.output_count(); ++output) {
    const int to = places[output].axis = mapping.flow(first, y.place.axis, output).to;
    for (int i = 0; i < std::ssize(from); ++i) {
      if (!from[i].has_steps()) {
        require(!mapping.passed_from(i, to, output) || from[i].kind == Signal::kLength,
                "meets an input whose length is fixed, or is another dynamic dimension; if two sizes are the same, "
                "give them one name in the shapes");
        continue;
      }
      const AxisFlow& flow = mapping.flow(i, from[i].place.axis, output);
      require(goes_straight_through(flow), "works across time: a step may depend on any other");
      require(flow.to == to, "relates every step to every other");
      require(from[i].place.lead == y.place.lead && from[i].place.trail == y.place.trail,
              "mixes steps in different orders");
    }
  }
  const Node& copy = rebuild(node, from, places[0], steps_of(y.clock));
  for (int output = 0; output < node.output_count(); ++output) {
    y.value = copy.output(output);
    y.place = places[output];
    set(node.output(output), y);
  }
}

Node& StepBuilder::rebuild(const Node& node, const Signals& from, const Place& place, const Dim& steps) {
  Values values = values_of(from);
  for (int i = 0; i < std::ssize(from); ++i) {
    if (node.is(op::Slice) && (i == 1 || i == 2) && node.input(i)->type.contents) {
      // Along time the bounds are left open: the stage, if there is one, has applied them.
      Dims bounds = *node.input(i)->type.contents;
      const Ints axes = AxisMapping(node).named_axes;
      for (size_t k = 0; k < axes.size(); ++k)
        if (normalize_axis(axes[k], node.output()->rank()) == place.axis) bounds[k] = i == 1 ? 0 : kMaxDimension;
      require(!tracked_.is_in(bounds), "uses the length of the whole sequence");
      values[i] = sizes(bounds);
    } else if (from[i].kind == Signal::kLength) {
      require(states_shape(node, i), "uses the length of the whole sequence");
      values[i] = sizes_at(node.output(), place, steps);
    }
  }
  return b_.copy(node, values);
}

}  // namespace treadle::core::streaming
