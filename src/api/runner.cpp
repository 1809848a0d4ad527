#include "api/runner.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>

#include "api/batcher.h"

namespace treadle::api {
namespace {

// A mapped output holds this NaN until the kernel writes it. Watching for that ends 3 us sooner than a wait.
constexpr uint32_t kUnwritten = 0x7fa5c3e1;
// After this long the kernel may have failed, or that may be its answer.
constexpr std::chrono::microseconds kLongestWatch{100};

std::span<uint32_t> words_of(void* data, size_t bytes) {
  return {static_cast<uint32_t*>(data), bytes / sizeof(uint32_t)};
}

using Bytes = std::span<const std::byte>;

Bytes bytes_of(const core::View& view) { return {static_cast<const std::byte*>(view.data), view.bytes()}; }

bool overlap(Bytes a, Bytes b) {
  return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size());
}

}  // namespace

Runner::Buffers::Buffers(core::Memory* memory)
    : device(memory), mapped(memory ? memory->mapped() : nullptr), last_mapped(memory ? memory->mapped() : nullptr) {}

core::PlacedView Runner::Buffers::room_for(const core::View& view, bool on_device) {
  return {{view.dtype, view.shape, (on_device ? device : host).reserve(view.bytes())}, on_device};
}

Runner::Runner(std::shared_ptr<Compiled> compiled)
    : compiled(std::move(compiled)), context(this->compiled->engine), outputs_(this->compiled->outputs.size()) {
  core::Memory* memory = this->compiled->engine.memory();
  while (input_buffers_.size() < this->compiled->inputs.size()) input_buffers_.emplace_back(memory);
  while (output_buffers_.size() < outputs_.size()) output_buffers_.emplace_back(memory);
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

OutputSizes& Runner::output_sizes() {
  if (!output_sizes_) output_sizes_.emplace(compiled->model());
  return *output_sizes_;
}

void Runner::begin(bool maps_ports) {
  maps_ports_ = maps_ports;
  inputs_.clear();
  borrowed_.clear();
  has_gpu_input_ = false;
}

void Runner::add(const Tensor& input) {
  core::PlacedView view = Access::view(input);
  has_gpu_input_ |= view.on_device;
  if (maps_ports_ && !view.on_device && view.count() > 0) {
    Buffers& buffers = input_buffers_[inputs_.size()];
    std::swap(buffers.mapped, buffers.last_mapped);
    view.data = std::memcpy(buffers.mapped.reserve(view.bytes()), view.data, view.bytes());
    view.on_device = true;
  } else if (Access::holder(input) == this && inputs_.size() < input_buffers_.size()) {
    // The last call's output, fed back: this call would overwrite it.
    const core::PlacedView copy = input_buffers_[inputs_.size()].room_for(view, view.on_device);
    context.copy(copy, view);
    view = copy;
  }
  borrowed_.push_back(bytes_of(view));
  inputs_.push_back(view);
}

bool Runner::overlaps_an_input(const core::View& view) const {
  return std::ranges::any_of(borrowed_, [&](Bytes input) { return overlap(input, bytes_of(view)); });
}

void Runner::set_inputs(void* queue, bool always_follows) {
  if ((has_gpu_input_ || always_follows) && (queue || !are_tensors_ready)) context.follow(queue);
  context.set_inputs(std::span<const core::PlacedView>(inputs_));
  if (maps_ports_ && !has_gpu_input_) offer_mapped_outputs();
}

void Runner::offer_outputs(std::span<const Tensor> outputs) {
  if (!output_sizes().foresee(inputs_, outputs)) return;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const core::PlacedView view = Access::view(outputs[i]);
    const auto overlaps = [&](const Tensor& other) { return overlap(bytes_of(view), bytes_of(Access::view(other))); };
    if (view.on_device == compiled->is_on_gpu() &&
        reinterpret_cast<uintptr_t>(view.data) % core::kDeviceAlignment == 0 && Access::holder(outputs[i]) != this &&
        !overlaps_an_input(view) && std::ranges::count_if(outputs, overlaps) == 1)
      context.offer(i, view.data, view.bytes());
  }
}

void Runner::offer_mapped_outputs() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const core::Buffer& mapped = output_buffers_[i].mapped;
    std::ranges::fill(words_of(mapped.data(), mapped.size()), kUnwritten);
    context.offer(i, mapped.data(), mapped.size());
  }
}

bool Runner::await_mapped_outputs(size_t count) const {
  const auto deadline = std::chrono::steady_clock::now() + kLongestWatch;
  for (size_t i = 0; i < count; ++i) {
    const core::View result = context.result(i);
    if (result.data != output_buffers_[i].mapped.data() || size_of(result.dtype) < 4 || result.count() == 0)
      return false;
    for (uint32_t& word : words_of(result.data, result.bytes())) {
      while (std::atomic_ref(word).load(std::memory_order_acquire) == kUnwritten)
        if (std::chrono::steady_clock::now() > deadline) return false;
    }
  }
  return count > 0;
}

void Runner::set_inputs(std::span<const Tensor> inputs, void* queue, bool always_follows) {
  begin();
  for (const Tensor& input : inputs) add(input);
  set_inputs(queue, always_follows);
}

Place Runner::place_for(std::span<const Tensor> inputs) const {
  return output_place.value_or(std::ranges::count(inputs, Place::gpu, &Tensor::place) > 0 ? Place::gpu : Place::host);
}

std::span<const Tensor> Runner::results(size_t count) {
  const bool to_gpu = output_place ? output_place == Place::gpu : has_gpu_input_;
  for (size_t i = 0; i < count; ++i) {
    core::PlacedView result = context.result(i);
    Buffers& buffers = output_buffers_[i];
    // A model may pass an input through, and the caller may free or refill that.
    if (result.on_device != to_gpu || overlaps_an_input(result)) {
      const bool is_mapped = maps_ports_ && !to_gpu;
      const core::PlacedView copy =
          is_mapped ? core::PlacedView{{result.dtype, result.shape, buffers.mapped.reserve(result.bytes())}}
                    : buffers.room_for(result, to_gpu);
      context.copy_later(copy, result);
      result = copy;
    }
    Access::point(outputs_[i], result, this);
  }
  context.flush();
  if (!maps_ports_ || to_gpu || !await_mapped_outputs(count)) context.wait();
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
  for (size_t i = 0; i < outputs.size(); ++i) context.copy_later(Access::view(outputs[i]), context.result(i));
  context.flush();
  if (std::ranges::count(outputs, Place::host, &Tensor::place) > 0) context.wait();
}

}  // namespace treadle::api
