// Running a plan.
#include "runtime/frame.h"

#include <algorithm>
#include <utility>

namespace treadle::core {

Frame::SegmentState::SegmentState(const Segment& segment, Frame& frame)
    : bound_values(segment.variables.size()),
      device_arena(frame.session_.memory),
      scratch(segment.last && segment.last->on_stream ? frame.session_.memory : nullptr) {
  for (const Step& step : segment.steps) calls.emplace_back(step, frame);
  if (segment.last) calls.emplace_back(*segment.last, frame);
}

Frame::Frame(const Plan& plan, Session& session) : plan_(plan), session_(session), slots_(plan.slots.size()) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    const SlotPlan& slot = plan.slots[i];
    slots_[i].dtype = slot.value->dtype();
    buffers_.emplace_back(slot.on_device ? session.memory : nullptr);
    if (slot.value->type.is_list) list_slots_.push_back(static_cast<int>(i));
    if (slot.kind != SlotPlan::kConstant) continue;
    slots_[i].shape = slot.value->constant()->shape;
    slots_[i].data = slot.constant;
  }
  for (const Segment& segment : plan.segments) segments_.emplace_back(segment, *this);
}

void Frame::offer(size_t result, void* data, size_t bytes) {
  const SlotPlan& slot = plan_.slots[plan_.results[result]];
  const int root = slot.kind == SlotPlan::kAlias ? slot.root : plan_.results[result];
  if (plan_.slots[root].kind != SlotPlan::kArena || slot.on_device != (session_.memory != nullptr)) return;
  auto movable = std::ranges::find(movable_, root, &MovableSlot::root);
  if (movable == movable_.end()) {
    movable = movable_.insert(movable, {root});
    for (int i = 0; i < std::ssize(slots_); ++i)
      if (plan_.slots[i].kind == SlotPlan::kAlias && plan_.slots[i].root == root) movable->aliases.push_back(i);
  }
  movable->offered = data;
  movable->offered_bytes = bytes;
}

void Frame::move_results(int segment) {
  for (MovableSlot& movable : movable_) {
    if (plan_.slots[movable.root].segment != segment) continue;
    Slot& slot = slots_[movable.root];
    if (movable.home) slot.data = std::exchange(movable.home, nullptr);
    if (movable.offered && slot.bytes() <= movable.offered_bytes)
      movable.home = std::exchange(slot.data, movable.offered);
    for (const int alias : movable.aliases) slots_[alias].data = slot.data;
  }
}

void Frame::run() {
  // An offer holds for one run, even if that fails.
  const auto withdraw = [](std::vector<MovableSlot>* all) {
    for (MovableSlot& movable : *all) movable.offered = nullptr;
  };
  const std::unique_ptr<std::vector<MovableSlot>, decltype(withdraw)> offers(&movable_, withdraw);
  session_.poll();
  apply(plan_.binders);
  auto state = segments_.begin();
  for (const Segment& segment : plan_.segments) {
    for (size_t i = 0; i < segment.variables.size(); ++i) {
      const int64_t value = session_.variables[segment.variables[i]];
      state->is_bound &= state->bound_values[i] == value;
      state->bound_values[i] = value;
    }
    const auto index = static_cast<int>(&segment - plan_.segments.data());
    if (!state->is_bound) {
      for (MovableSlot& movable : movable_)
        if (plan_.slots[movable.root].segment == index) movable.home = nullptr;  // binding gives it a new one
      bind(segment, *state);
    }
    move_results(index);
    for (const int alias : segment.outer_aliases) slots_[alias].data = slots_[plan_.slots[alias].root].data;
    run_batches(segment, *state);
    if (segment.last) run_last_step(*segment.last, *state);
    apply(segment.binders);
    ++state;
  }
}

void Frame::release_lists() {
  for (const int slot : list_slots_) slots_[slot].list.reset();
}

void Frame::apply(const std::vector<Binder>& binders) {
  for (const Binder& binder : binders) session_.variables[binder.variable] = slots_[binder.slot].shape[binder.axis];
}

Shape Frame::expected_shape(int slot) const {
  Shape shape;
  for (const Formula& dim : plan_.slots[slot].dims) shape.push_back(dim(session_.variables));
  return shape;
}

void Frame::run_batches(const Segment& segment, const SegmentState& state) {
  const auto address = [](const void* pointer) { return reinterpret_cast<intptr_t>(pointer); };
  for (const Batch& batch : state.batches) {
    const std::span tasks(state.tasks.data() + batch.begin, batch.end - batch.begin);
    if (session_.profiler) {
      for (const Task& task : tasks) session_.profiler(task, batch.on_stream);
    } else if (!batch.on_stream || !session_.memory) {
      for (const Task& task : tasks) {
        task.run();
        session_.poll();
      }
    } else {
      key_.clear();
      if (batch.is_recordable) {
        // The sizes decide the tasks and their places in the arena.
        key_.insert(key_.end(), {address(tasks[0].call), address(state.device_arena.data())});
        key_.insert(key_.end(), state.bound_values.begin(), state.bound_values.end());
        for (const int slot : segment.outer_device_slots) key_.push_back(address(slots_[slot].data));
        for (const MovableSlot& movable : movable_) key_.push_back(address(slots_[movable.root].data));
      }
      session_.stream.run(tasks, key_);
    }
  }
}

void Frame::run_last_step(const Step& step, SegmentState& state) {
  StepCall& call = state.calls.back();
  if (step.runs_rule || step.on_stream) bind_last_step(step, state);
  if (step.sizes_itself)
    for (const int output : step.outputs) slots_[output].shape = expected_shape(output);

  const Task task{step.kernel.get(), &call};
  const bool has_regions_to_profile = !step.on_stream && step.node->region_count() > 0;
  if (!step.kernel)
    call.output_slot(0).data = call.in(0).data;
  else if (!step.sizes_itself && !call.has_work())
    return;
  else if (session_.profiler && !has_regions_to_profile)
    session_.profiler(task, step.on_stream);
  else if (step.on_stream)
    session_.stream.run({&task, 1}, {});
  else
    task.run();
  call.release_lists();

  // Later steps trust the types, so whatever was sized by data must be seen to agree with them.
  for (const int output : step.outputs) {
    const Type& type = plan_.slots[output].value->type;
    if (!type.has_rank() || type.is_list) continue;
    const Shape &found = slots_[output].shape, expected = expected_shape(output);
    bool agrees = found.rank() == expected.rank();
    for (int axis = 0; axis < found.rank(); ++axis)
      agrees &= expected[axis] == SlotPlan::kOpen || expected[axis] == found[axis];
    if (!agrees) fail("{}: expected a result of shape {}, found {}", step.node->label(), expected, found);
  }
}

}  // namespace treadle::core
