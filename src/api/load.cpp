#include "api/load.h"

#include <cstdlib>

#include "base/log.h"
#include "base/text.h"
#include "ir/inference.h"
#include "passes/optimize.h"
#include "passes/upgrade.h"
#include "runtime/engine_file.h"

namespace treadle::core {
namespace {

int input_index(const Model& model, const std::string& name) {
  const int index = find_port(model.input_names, name);
  require(index >= 0, "there is no input named '{}'; the inputs are: {}", name, joined(model.input_names));
  return index;
}

// Passes may have relied on a fixed size, so an engine's sizes can be fixed but not freed.
void fix_sizes(Model& model, const std::string& name, const Dims& wanted) {
  Type& type = model.graph->param(input_index(model, name))->type;
  if (!type.has_rank()) type.shape = wanted;
  bool fits = type.rank() == std::ssize(wanted);
  for (int axis = 0; fits && axis < type.rank(); ++axis) {
    const Dim old = type.dim(axis);
    fits = !old.is_constant() || old == wanted[axis];
    if (!wanted[axis].is_constant()) continue;
    for (Value* param : model.graph->params())
      for (size_t k = 0; fits && param->type.has_rank() && k < param->dims().size(); ++k)
        if (param->dims()[k] == old) (*param->type.shape)[k] = wanted[axis];
  }
  require(fits, "the engine's input '{}' is {}, which cannot become {}; build it again from the source model", name,
          type, wanted);
}

void choose_outputs(Model& model, const std::vector<std::string>& names) {
  Values results;
  for (const std::string& name : names) {
    const int index = find_port(model.output_names, name);
    require(index >= 0, "the engine has no output named '{}'; its outputs are: {}", name, joined(model.output_names));
    results.push_back(model.graph->results()[index]);
  }
  model.output_names = names;
  model.graph->set_results(results);
  model.graph->erase_dead();
}

// Development switches, described in CONTRIBUTING.md.
void dump(const Model& model, std::string_view stage) {
  if (std::getenv("TREADLE_DUMP")) fmt::print(stderr, "== {}\n{}", stage, to_string(*model.graph));
}

int64_t max_rewrites() {
  const char* text = std::getenv("TREADLE_MAX_REWRITES");
  return text ? std::atoll(text) : -1;
}

}  // namespace

void naming(const std::string& path, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

void cut_engine(Model& model, const ImportOptions& options) {
  for (const std::string& name : options.inputs) input_index(model, name);
  for (const auto& [name, shape] : options.shapes) fix_sizes(model, name, shape);
  if (!options.shapes.empty()) infer(*model.graph);
  if (!options.outputs.empty()) choose_outputs(model, options.outputs);
}

void run_passes(Model& model) {
  progress("optimising");
  optimize(model, max_rewrites());
  dump(model, "optimised");
}

bool is_engine(const std::string& path) { return path.ends_with(".treadle") || is_engine_file(path); }

Model read_model(const std::string& path, const ImportOptions& options) {
  progress("reading the model");
  if (!is_engine(path)) return import_model(path, options);
  Model model = upgraded(load_engine_file(path));
  naming(path, [&] { cut_engine(model, options); });
  return model;
}

Model load_model(const std::string& path, const ImportOptions& options) {
  Model model = read_model(path, options);
  dump(model, "as read");
  if (!is_engine(path)) naming(path, [&] { run_passes(model); });
  return model;
}

}  // namespace treadle::core
