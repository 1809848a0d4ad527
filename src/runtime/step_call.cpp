#include <algorithm>

#include "runtime/frame.h"

namespace treadle::core {

StepCall::StepCall(const Step& step, Frame& frame)
    : Call(step.node, &frame.session_.stream), step_(step), frame_(frame) {
  for (const int slot : step.inputs) inputs_.push_back(slot < 0 ? nullptr : &frame.slots_[slot]);
  for (const int slot : step.outputs) outputs_.push_back(&frame.slots_[slot]);
}

Session& StepCall::session() const { return frame_.session_; }
Slot& StepCall::input_slot(size_t input) const { return frame_.slots_[step_.inputs[input]]; }
Slot& StepCall::output_slot(size_t output) const { return frame_.slots_[step_.outputs[output]]; }

const View& StepCall::allocate(int output, const Shape& shape) {
  const int index = step_.outputs[output];
  Slot& slot = frame_.slots_[index];
  if (frame_.plan_.slots[index].kind == SlotPlan::kArena) {
    require(slot.shape == shape, "the kernel makes {} where {} was planned", shape, slot.shape);
    return slot;
  }
  slot.data = frame_.buffers_[index].reserve(checked_bytes(slot.dtype, shape));
  slot.shape = shape;
  return slot;
}

List StepCall::take_list(int input) {
  const std::shared_ptr<List> list = input_slot(input).list;
  release_lists();
  return list.use_count() == 1 ? std::move(*list) : List(*list);
}

void StepCall::set_list(int output, List list) { output_slot(output).list = std::make_shared<List>(std::move(list)); }

void StepCall::release_lists() {
  for (const int input : step_.last_list_reads) input_slot(input).list.reset();
}

void StepCall::set_scratch(void* data, size_t bytes) {
  scratch_ = data;
  scratch_bytes_ = bytes;
}

bool StepCall::has_work() const {
  return std::any_of(outputs_.begin(), outputs_.end(), [](const View* output) { return output->count() > 0; });
}

}  // namespace treadle::core
