#include <algorithm>

#include "api/batcher.h"

namespace treadle {

using api::require;

struct Context::State : api::Runner {
  using Runner::Runner;
};

Context api::Access::context(std::shared_ptr<Compiled> compiled) {
  return Context(std::make_unique<Context::State>(std::move(compiled)));
}

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::span<const Tensor> Context::run(std::span<const Tensor> inputs) {
  state_->set_inputs(inputs);
  state_->context.enqueue();
  return state_->results(state_->compiled->outputs.size());
}

void Context::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  state_->set_inputs(inputs, nullptr, std::ranges::count(outputs, Place::gpu, &Tensor::place) > 0);
  state_->context.execute();
  state_->copy_results(outputs);
  wait();
}

std::vector<std::vector<Tensor>> Context::run_many(std::span<const std::vector<Tensor>> calls,
                                                   std::vector<std::string>* errors) {
  return state_->batcher().run(calls, errors);
}

void Context::enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs, CUstream_st* stream) {
  require(state_->compiled->is_on_gpu(), "the engine runs on the CPU, so it cannot use a CUDA stream");
  state_->set_inputs(inputs, stream, true);
  state_->offer_outputs(outputs);
  state_->context.enqueue();
  state_->copy_results(outputs);
  state_->context.precede(stream);
}

void Context::assume_tensors_ready() { state_->are_tensors_ready = true; }

void Context::wait() { state_->context.wait(); }

std::vector<Shape> Context::output_shapes(const std::vector<Shape>& input_shapes) const {
  return state_->output_sizes().of(input_shapes);
}

std::vector<KernelTime> Context::profile(std::span<const Tensor> inputs) {
  state_->set_inputs(inputs);
  return state_->context.profile();
}

void Context::cancel_when(std::function<bool()> should_stop) { state_->cancel_when(std::move(should_stop)); }

}  // namespace treadle
