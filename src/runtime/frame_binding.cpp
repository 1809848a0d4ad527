// What a frame does when sizes change: check them, shape the slots, bind the kernels and place the buffers.
#include <cstring>

#include "ir/inference.h"
#include "runtime/frame.h"

namespace treadle::core {
namespace {

std::vector<Type> infer_on(const Node& node, const std::vector<std::optional<Type>>& inputs) {
  std::vector<const Type*> types;
  for (const auto& input : inputs) types.push_back(input ? &*input : nullptr);
  return infer_outputs(node, std::move(types));
}

size_t bind_kernel(const Step& step, StepCall& call) {
  try {
    return step.kernel->bind(call);
  } catch (const Error& error) {
    fail("{}: {}", step.node->label(), error.what());
  }
}

}  // namespace

void Frame::bind(const Segment& segment, SegmentState& state) {
  for (const Check& one : segment.checks) check(one);
  shape_slots(segment);
  place_slots(segment, state);
  state.tasks.clear();
  state.batches.clear();
  for (size_t i = 0; i < segment.steps.size(); ++i) {
    const Step& step = segment.steps[i];
    if (!state.calls[i].has_work()) continue;
    if (state.batches.empty() || state.batches.back().on_stream != step.on_stream)
      state.batches.push_back({state.tasks.size(), state.tasks.size(), step.on_stream, true});
    state.tasks.push_back({step.kernel.get(), &state.calls[i]});
    ++state.batches.back().end;
    state.batches.back().is_recordable &= step.is_recordable;
  }
  state.is_bound = true;
}

void Frame::check(const Check& check) const {
  const int64_t a = check.a(session_.variables), b = check.b(session_.variables);
  if (a == b || (check.kind == SizeCheck::kAtLeast && a > b) ||
      (check.kind == SizeCheck::kBroadcastable && (a == 1 || b == 1)))
    return;
  // The shape rule words the error, once it sees the actual sizes.
  const auto substitute = [&](std::optional<Dims>& dims) {
    for (size_t i = 0; dims && i < dims->size(); ++i)
      (*dims)[i] = session_.program.formula((*dims)[i])(session_.variables);
  };
  std::vector<std::optional<Type>> inputs;
  for (const Value* input : check.node->inputs()) {
    std::optional<Type>& type = inputs.emplace_back(input ? std::optional(input->type) : std::nullopt);
    if (!type) continue;
    substitute(type->shape);
    substitute(type->contents);
    if (type->contents)
      type->constant = Tensor::from_ints(type->dtype, *type->fixed_shape(), *to_ints(*type->contents));
  }
  if (check.node->region_count() == 0) infer_on(*check.node, inputs);
  fail("{}: expected a size of {}{}, found {}", check.node->label(),
       check.kind == SizeCheck::kAtLeast ? "at least " : "", b, a);
}

void Frame::shape_slots(const Segment& segment) {
  for (const int index : segment.slots) {
    const SlotPlan& plan = plan_.slots[index];
    Slot& slot = slots_[index];
    slot.shape = expected_shape(index);
    try {
      checked_bytes(slot.dtype, slot.shape);
    } catch (const Error& error) {
      fail("{}: {}", plan.value->producer() ? plan.value->producer()->label() : plan.value->name, error.what());
    }
    if (plan.kind == SlotPlan::kAlias) slot.data = slots_[plan.root].data;
    if (plan.kind != SlotPlan::kSizes) continue;
    int64_t staged[kSmallTensor];
    slot.data = buffers_[index].reserve(slot.bytes());
    const View host{slot.dtype, slot.shape, plan.on_device ? staged : slot.data};
    for (int i = 0; i < std::ssize(plan.contents); ++i) host.set_int(i, plan.contents[i](session_.variables));
    if (plan.on_device && slot.count() > 0)
      session_.stream.copy(slot.data, staged, slot.bytes(), Stream::Copy::to_device);
  }
}

void Frame::place_slots(const Segment& segment, SegmentState& state) {
  const auto layout = [&](bool on_device) -> ArenaLayout& { return on_device ? device_layout_ : host_layout_; };
  const auto has_device_scratch = [&](const Step& step) { return step.on_stream && session_.memory; };
  host_layout_.clear();
  device_layout_.clear();
  offsets_.clear();
  for (int i = 0; i < std::ssize(segment.steps); ++i) {
    const Step& step = segment.steps[i];
    StepCall& call = state.calls[i];
    for (const int output : step.outputs)
      offsets_.push_back(
          layout(plan_.slots[output].on_device).place(slots_[output].bytes(), i, plan_.slots[output].last_step));
    call.set_scratch(nullptr, call.has_work() ? bind_kernel(step, call) : 0);
    offsets_.push_back(layout(has_device_scratch(step)).place(call.scratch_bytes(), i, i));
  }

  char* host = state.host_arena.reserve(host_layout_.size());
  char* device = device_layout_.size() > 0 ? state.device_arena.reserve(device_layout_.size()) : nullptr;
  auto offset = offsets_.begin();
  for (size_t i = 0; i < segment.steps.size(); ++i) {
    const Step& step = segment.steps[i];
    for (const int output : step.outputs)
      slots_[output].data = (plan_.slots[output].on_device ? device : host) + *offset++;
    state.calls[i].set_scratch((has_device_scratch(step) ? device : host) + *offset++, state.calls[i].scratch_bytes());
  }
  for (const int index : segment.slots)
    if (plan_.slots[index].kind == SlotPlan::kAlias) slots_[index].data = slots_[plan_.slots[index].root].data;
}

void Frame::bind_last_step(const Step& step, SegmentState& state) {
  StepCall& call = state.calls.back();
  const OpDef& op = step.node->op();
  key_.assign(1, 0);  // never empty, as an unbound signature is
  for (int i = 0; i < call.input_count(); ++i) {
    if (!call.has(i)) continue;
    const View& input = call.in(i);
    key_.push_back(input.rank());
    key_.insert(key_.end(), input.shape.begin(), input.shape.end());
    if (!op.is_size_input(i) || input.count() == 0) continue;
    const size_t end = key_.size();
    key_.resize(end + (input.bytes() + 7) / 8);
    std::memcpy(key_.data() + end, input.data, input.bytes());
  }
  if (key_ == state.signature) return;
  state.signature.clear();

  if (step.runs_rule) {
    std::vector<std::optional<Type>> inputs(call.input_count());
    for (int i = 0; i < call.input_count(); ++i) {
      if (!call.has(i)) continue;
      const View& input = call.in(i);
      // A rule may also have relied on the value of a constant.
      if (op.is_size_input(i))
        inputs[i] = Type::of_constant(Tensor::copy_of(input));
      else
        inputs[i] =
            step.node->input(i)->constant() ? step.node->input(i)->type : Type(input.dtype, to_dims(input.shape));
    }
    const std::vector<Type> outputs = infer_on(*step.node, inputs);
    for (int i = 0; i < call.output_count() && !step.sizes_itself; ++i) {
      const std::optional<Shape> shape = outputs.at(i).fixed_shape();
      if (!shape) fail("{}: cannot work out the sizes of {}", step.node->label(), outputs[i]);
      if (step.kernel)
        call.allocate(i, *shape);
      else
        call.output_slot(i).shape = *shape;
    }
  }
  const size_t scratch = step.kernel && (step.sizes_itself || call.has_work()) ? bind_kernel(step, call) : 0;
  call.set_scratch(scratch > 0 ? state.scratch.reserve(scratch) : nullptr, scratch);
  state.signature = key_;
}

}  // namespace treadle::core
