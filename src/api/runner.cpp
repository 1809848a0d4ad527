#include "api/runner.h"

#include <algorithm>

#include "api/batcher.h"

namespace treadle::api {

core::PlacedView Runner::Buffers::room_for(const core::View& view, bool on_device) {
  return {{view.dtype, view.shape, (on_device ? device : host).reserve(view.bytes())}, on_device};
}

Runner::Runner(std::shared_ptr<Compiled> compiled)
    : compiled(std::move(compiled)), context(this->compiled->engine), outputs_(this->compiled->outputs.size()) {
  core::Memory* memory = this->compiled->engine.memory();
  while (input_buffers_.size() < this->compiled->inputs.size())
    input_buffers_.push_back({core::Buffer(), core::Buffer(memory)});
  while (output_buffers_.size() < outputs_.size()) output_buffers_.push_back({core::Buffer(), core::Buffer(memory)});
}

Runner::~Runner() = default;

Tensor Runner::copy_of(const core::PlacedView& view, Place place) {
  Tensor copy = compiled->allocate(place, view.dtype, {view.shape.begin(), view.shape.end()});
  context.copy(Access::view(copy), view);
  return copy;
}

void Runner::cancel_when(std::function<bool()> should_stop) {
  should_stop_ = std::move(should_stop);
  context.cancel_when(should_stop_ ? std::function<bool()>(std::ref(should_stop_)) : nullptr);
}

Batcher& Runner::batcher() {
  if (!batcher_) batcher_ = std::make_unique<Batcher>(*this);
  return *batcher_;
}

void Runner::begin() {
  inputs_.clear();
  has_gpu_input_ = false;
}

void Runner::add(const Tensor& input) {
  core::PlacedView view = Access::view(input);
  has_gpu_input_ |= view.on_device;
  // The last call's output, fed back: this call would overwrite it.
  if (Access::holder(input) == this && inputs_.size() < input_buffers_.size()) {
    const core::PlacedView copy = input_buffers_[inputs_.size()].room_for(view, view.on_device);
    context.copy(copy, view);
    view = copy;
  }
  inputs_.push_back(view);
}

void Runner::set_inputs(void* queue, bool always_follows) {
  if (has_gpu_input_ || always_follows) context.follow(queue);
  context.set_inputs(std::span<const core::PlacedView>(inputs_));
}

void Runner::set_inputs(std::span<const Tensor> inputs, void* queue, bool always_follows) {
  begin();
  for (const Tensor& input : inputs) add(input);
  set_inputs(queue, always_follows);
}

std::span<const Tensor> Runner::results(size_t count) {
  bool uploaded = false;
  for (size_t i = 0; i < count; ++i) {
    core::PlacedView result = context.result(i);
    if (result.on_device != has_gpu_input_) {
      const core::PlacedView copy = output_buffers_[i].room_for(result, has_gpu_input_);
      context.copy(copy, result);
      result = copy;
      uploaded |= has_gpu_input_;
    }
    Access::point(outputs_[i], result, this);
  }
  if (uploaded) context.wait();
  return std::span(outputs_).first(count);
}

void Runner::copy_results(std::span<const Tensor> outputs) {
  require(outputs.size() == outputs_.size(), "expected {} tensors for the outputs, found {}", outputs_.size(),
          outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const core::View result = context.result(i), given = Access::view(outputs[i]);
    require(result.dtype == given.dtype && result.shape == given.shape,
            "the output '{}' is {}, but the tensor given for it is {}", compiled->outputs[i].name, result, given);
    require(compiled->is_on_gpu() || outputs[i].place() == Place::host,
            "the tensor given for '{}' is on a GPU, but the engine runs on the CPU", compiled->outputs[i].name);
  }
  for (size_t i = 0; i < outputs.size(); ++i) context.copy(Access::view(outputs[i]), context.result(i));
}

}  // namespace treadle::api
