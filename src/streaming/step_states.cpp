// States, cues and the stages that are made of them.
#include <algorithm>
#include <cmath>

#include "ops/compose.h"
#include "streaming/step_builder.h"

namespace treadle::core::streaming {

Value* StepBuilder::sizes(const Dims& dims) {
  Type type(DType::i64, {std::ssize(dims)});
  type.contents = dims;
  Value* vector = sizes_like(b_, type, origins_);
  require(vector != nullptr, "has a size that depends on the data");
  return vector;
}

Value* StepBuilder::sizes_at(const Value* whole, const Place& place, const Dim& steps) {
  require(tracked_.axis_in(whole) == place.axis, "relates every step to every other");
  Dims dims = whole->dims();
  dims[place.axis] = place.lead * steps * place.trail;
  return sizes(dims);
}

// A parameter's sizes must be numbers or bare symbols. An initial value gets its sizes from the inputs, so that the
// start does not run the network.
Value* StepBuilder::add_state(const Node& node, const Type& type, Value* initial, double fill) {
  Dims dims = type.dims();
  for (Dim& dim : dims) {
    const auto has_it = [&](const Signal& input) {
      return input.value->type.has_rank() && std::ranges::count(input.value->dims(), dim) > 0;
    };
    if (!dim.is_constant() && (dim == time_ || std::ranges::none_of(inputs, has_it))) dim = Dim::symbol();
  }
  if (!initial) initial = core::fill(b_, sizes(type.dims()), type.dtype, fill);
  Value* param = b_.graph().insert_param(inputs.size() + states.size(), {type.dtype, dims});
  param->name = "the state of " + node.label();
  states.push_back({{param->name, std::string(node.op().name), std::isfinite(fill)}, initial});
  origins_.note(param);
  return param;
}

Dim StepBuilder::add_cue(size_t index) {
  const Dim number = Dim::symbol();
  origins_.note(b_.graph().insert_param(inputs.size() + states.size() + index, {DType::u8, {0, number}}));
  return number;
}

Dim StepBuilder::steps_of(const Clock& clock) {
  if (is_steady_ || clock == Clock()) return time_;
  const size_t index = std::ranges::find(schedule.clocks, clock) - schedule.clocks.begin();
  if (index == schedule.clocks.size()) {
    clock_steps_.push_back(add_cue(3 * schedule.stages.size() + index));
    schedule.clocks.push_back(clock);
  }
  return clock_steps_[index];
}

Signal StepBuilder::absolute(const Node& node, Signal signal) {
  if (signal.kind != Signal::kPosition) return signal;
  auto offset = std::ranges::find(offsets_, signal.clock, &std::pair<Clock, Value*>::first);
  if (offset == offsets_.end()) {
    Value* before = add_state(node, {DType::i64, {1}});
    states.back().next = add(b_, before, sizes({steps_of(signal.clock)}));
    offset = offsets_.emplace(offsets_.end(), signal.clock, before);
  }
  signal.kind = Signal::kSeries;
  signal.value = add(b_, signal.value, mul(b_, cast(b_, offset->second, signal.value->dtype()), signal.spacing));
  return signal;
}

// A Pad, since its result's size is then `length` as written, which keeps expressions short however deep the model.
Value* StepBuilder::cropped(Value* x, int axis, const Dim& skip, const Dim& length, double fill) {
  Dims pads(size_t{2} * x->rank(), 0);
  pads[axis] = -skip;
  pads[x->rank() + axis] = skip + length - x->dims()[axis];
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return x;
  return b_.op(op::Pad, {x, sizes(pads), fill == 0 ? nullptr : scalar_like(b_, x, fill)});
}

StepBuilder::Segment StepBuilder::add_stage(const Node& node, const Signal& x, const Stage& stage, double fill) {
  require(x.place.is_whole(), "works along an axis in which time is merged with another");
  const int axis = x.place.axis;
  Value* joined = x.value;
  if (stage.history > 0) {
    Type type = x.whole->type.without_value();
    (*type.shape)[axis] = stage.history;
    joined = concat(b_, {add_state(node, type, nullptr, fill), x.value}, axis);
    states.back().next = slice(b_, joined, axis, -stage.history, kOpenEnd);
  }
  Dims cue;
  if (is_steady_) {
    const Stage::Cue first = stage.cue(stage.settled, stage.settled + 1, false);
    cue = {first.skip, time_ + (first.length - 1), first.trim};
  }
  while (cue.size() < 3) cue.push_back(add_cue(3 * schedule.stages.size() + cue.size()));
  schedule.add(stage);
  return {cropped(joined, axis, cue[0], cue[1], fill), cue[2]};
}

Clock StepBuilder::align(const Node& node, Signals& from) {
  Clock common = std::ranges::find_if(from, &Signal::has_steps)->clock;
  for (const Signal& signal : from) {
    if (!signal.has_steps()) continue;
    require(signal.clock.stride == common.stride && signal.clock.total == common.total,
            "combines series whose lengths differ for some length of the input");
    common.ready = std::min(common.ready, signal.clock.ready);
    common.start = std::max(common.start, signal.clock.start);
  }
  for (Signal& signal : from) {
    if (!signal.has_steps() || signal.clock == common) continue;
    Value* held = add_stage(node, signal, {Stage::kPadded, {}, signal.clock, common}).value;
    signal.value = cropped(held, signal.place.axis, 0, steps_of(common));
    signal.clock = common;
  }
  return common;
}

}  // namespace treadle::core::streaming
