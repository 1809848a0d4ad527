#include <algorithm>

#include "api/batcher.h"
#include "ir/formula.h"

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
  state_->context.enqueue();
  state_->copy_results(outputs);
  state_->context.precede(stream);
}

void Context::wait() { state_->context.wait(); }

std::vector<Shape> Context::output_shapes(const std::vector<Shape>& input_shapes) const {
  const core::Model& model = state_->compiled->model();
  require(input_shapes.size() == model.input_names.size(), "expected the shapes of {} inputs, found {}",
          model.input_names.size(), input_shapes.size());
  core::Dims symbols;
  core::Ints values;
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    const core::Type& type = model.graph->param(i)->type;
    if (!type.has_rank()) continue;
    const auto fits = [](const core::Dim& dim, int64_t size) { return dim.is_constant() ? dim == size : size >= 0; };
    require(std::ranges::equal(type.dims(), input_shapes[i], fits), "the input '{}' is {}, so its shape cannot be {}",
            model.input_names[i], type, input_shapes[i]);
    symbols.insert(symbols.end(), type.dims().begin(), type.dims().end());
    values.insert(values.end(), input_shapes[i].begin(), input_shapes[i].end());
  }
  const core::VariableOf variable = [&](const core::Dim& symbol) -> std::optional<int64_t> {
    const auto found = std::ranges::find(symbols, symbol);
    return found == symbols.end() ? std::nullopt : std::optional(found - symbols.begin());
  };
  std::vector<Shape> shapes;
  for (const core::Value* output : model.graph->results()) {
    const std::string& name = model.output_names[shapes.size()];
    Shape& shape = shapes.emplace_back();
    require(output->type.has_rank(), "the rank of '{}' depends on the data", name);
    for (const core::Dim& dim : output->dims()) {
      core::Ints code;
      require(encode_formula(dim, variable, code), "the shape of '{}' depends on the data", name);
      require(shape.emplace_back(core::evaluate_formula(code, values.data())) >= 0,
              "the inputs are too small for the output '{}', {}", name, output->type);
    }
  }
  return shapes;
}

std::vector<KernelTime> Context::profile(std::span<const Tensor> inputs) {
  state_->set_inputs(inputs);
  return state_->context.profile();
}

void Context::cancel_when(std::function<bool()> should_stop) { state_->cancel_when(std::move(should_stop)); }

}  // namespace treadle
