#include <algorithm>

#include "api/batcher.h"
#include "api/load.h"
#include "base/file.h"
#include "ir/fold.h"
#include "passes/upgrade.h"
#include "runtime/engine_file.h"
#include "treadle/memory.h"
#include "treadle/model.h"

namespace treadle {

using api::Access;
using api::require;

struct Engine::State {
  // A runner that nobody else is using, until the pointer goes.
  auto borrow() {
    std::unique_lock lock(mutex);
    std::unique_ptr<api::Runner> runner;
    if (!idle.empty()) {
      runner = std::move(idle.back());
      idle.pop_back();
    }
    lock.unlock();
    const auto give_back = [this](api::Runner* used) {
      const std::lock_guard guard(mutex);
      idle.emplace_back(used);
    };
    return std::unique_ptr<api::Runner, decltype(give_back)>(runner ? runner.release() : new api::Runner(compiled),
                                                             give_back);
  }

  std::shared_ptr<api::Compiled> compiled;
  std::map<std::string, std::string> settings;
  std::mutex mutex;
  std::vector<std::unique_ptr<api::Runner>> idle;
};

namespace api {

Engine Access::engine(std::shared_ptr<Compiled> compiled, std::map<std::string, std::string> settings) {
  return Engine(std::make_shared<Engine::State>(std::move(compiled), std::move(settings)));
}

const std::shared_ptr<Compiled>& Access::compiled(const Engine& engine) { return engine.state_->compiled; }

const std::map<std::string, std::string>& Access::settings(const Engine& engine) { return engine.state_->settings; }

static void require_quantized(const core::Model& model, Precision precision) {
  bool is_quantized = false;
  for_each_node(*model.graph, [&](const core::Node& node) {
    is_quantized |= node.is(core::op::Dequantize) && node.attrs.flag("fp8") == (precision == Precision::fp8);
  });
  require(is_quantized,
          "the model is not quantised to {0}, and that takes the ranges of its activations\n  build it with "
          "--calibrate PATH: images, "
          ".npy or .npz files, or a TensorRT calibration cache\n  exec takes --{0} --calib=PATH, and Python and C++ "
          "have calibrate()",
          to_string(precision));
}

Engine make_engine(core::Model model, const Options& options) {
  if (options.precision == Precision::int8 || options.precision == Precision::fp8)
    require_quantized(model, *options.precision);
  model.precision = options.precision.value_or(model.precision);
  for (const std::string& name : options.keep_fp32) {
    bool is_known = false;
    for_each_node(*model.graph,
                  [&](const core::Node& node) { is_known |= std::ranges::count(node.sources, name) > 0; });
    require(is_known, "cannot keep '{}' in fp32: the model computes no node of that name", name);
    if (std::ranges::count(model.keep_fp32, name) == 0) model.keep_fp32.push_back(name);
  }
  std::map<std::string, std::string> settings = std::move(model.settings);
  return Access::engine(std::make_shared<Compiled>(std::move(model), options), std::move(settings));
}

}  // namespace api

const std::vector<Port>& Engine::inputs() const { return state_->compiled->inputs; }
const std::vector<Port>& Engine::outputs() const { return state_->compiled->outputs; }
Device Engine::device() const { return state_->compiled->device; }
Precision Engine::precision() const { return state_->compiled->model().precision; }
Context Engine::context() const { return Access::context(state_->compiled); }

Stream Engine::stream(const std::map<std::string, std::string>& ties) const {
  return Access::stream(state_->compiled, ties);
}

namespace {

std::vector<const Tensor*> in_order(const Engine& engine, const Tensors& inputs) {
  const std::vector<std::string>& names = Access::compiled(engine)->model().input_names;
  std::vector<const Tensor*> ordered(names.size());
  for (const auto& [name, tensor] : inputs) ordered[api::port_index(names, name, "input")] = &tensor;
  for (size_t i = 0; i < names.size(); ++i)
    require(ordered[i] != nullptr, "the input '{}', {}, is missing", names[i], engine.inputs()[i].type);
  return ordered;
}

}  // namespace

Tensors Engine::run(const Tensors& inputs) const {
  const std::vector<const Tensor*> ordered = in_order(*this, inputs);
  const auto runner = state_->borrow();
  runner->begin();
  Place place = Place::host;
  for (const Tensor* input : ordered) {
    runner->add(*input);
    place = std::max(place, input->place());
  }
  runner->set_inputs();
  runner->context.execute();
  Tensors results;
  for (size_t i = 0; i < outputs().size(); ++i) {
    results[outputs()[i].name] = runner->copy_of(runner->context.result(i), place);
  }
  runner->context.wait();
  return results;
}

std::vector<Tensors> Engine::run_many(const std::vector<Tensors>& calls, std::vector<std::string>* errors) const {
  // A call whose names are wrong is left empty, fails, and then gets the better message.
  std::vector<std::vector<Tensor>> ordered(calls.size());
  std::map<size_t, std::string> misnamed;
  for (size_t k = 0; k < calls.size(); ++k) {
    try {
      for (const Tensor* input : in_order(*this, calls[k])) ordered[k].push_back(*input);
    } catch (const Error& error) {
      require(errors != nullptr, "call {}: {}", k, error.what());
      misnamed[k] = error.what();
    }
  }
  const std::vector<std::vector<Tensor>> results = state_->borrow()->batcher().run(ordered, errors);
  std::vector<Tensors> named(calls.size());
  for (size_t k = 0; k < calls.size(); ++k)
    for (size_t i = 0; i < results[k].size() && !misnamed.contains(k); ++i) named[k][outputs()[i].name] = results[k][i];
  for (const auto& [k, message] : misnamed) (*errors)[k] = message;
  return named;
}

Tensor Engine::copy_to(Place place, const Tensor& tensor) const {
  Tensor result = state_->compiled->allocate(place, tensor.dtype(), tensor.shape());
  copy(result, tensor);
  return result;
}

void Engine::copy(const Tensor& to, const Tensor& from) const {
  require(to.dtype() == from.dtype() && to.shape() == from.shape(), "cannot copy {} into {}",
          core::View(Access::view(from)), core::View(Access::view(to)));
  const auto runner = state_->borrow();
  runner->context.follow(nullptr);
  runner->context.copy(Access::view(to), Access::view(from));
  runner->context.wait();
}

namespace {

core::Model model_to_save(const Engine& engine) {
  const api::Compiled& compiled = *Access::compiled(engine);
  core::Model model = compiled.model().clone();
  for (const auto& [key, choice] : compiled.engine.backend().choices()) model.kernel_choices[key] = choice;
  model.settings = Access::settings(engine);
  return model;
}

}  // namespace

void Engine::save(const std::string& path) const { save_engine_file(model_to_save(*this), path); }

std::string serialize(const Engine& engine) { return engine_file_bytes(model_to_save(engine)); }

Engine build(const std::string& path, const Options& options, const Cut& cut) {
  return build(Model::read_optimized(path, cut), options);
}

Engine load(const std::string& path, const Options& options) {
  return api::make_engine(path, core::upgraded(core::load_engine_file(path)), options);
}

Engine api::make_engine(const std::string& path, core::Model model, const Options& options) {
  try {
    return make_engine(std::move(model), options);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

core::ImportOptions api::to_core(const Cut& cut) {
  core::ImportOptions options{.inputs = cut.inputs, .outputs = cut.outputs, .signature = cut.signature};
  NamedSizes names;
  for (const auto& [input, sizes] : cut.shapes) options.shapes[input] = names.dims(sizes, input);
  return options;
}

}  // namespace treadle
