#include "api/baked_sizes.h"
#include "api/load.h"
#include "api/model_state.h"
#include "api/network_state.h"
#include "export/onnx.h"
#include "runtime/engine_file.h"

namespace treadle {
namespace {

core::ImportOptions import_options(const Cut& cut, const Model::Examples& examples) {
  core::ImportOptions options = api::to_core(cut);
  for (const auto& [name, type] : examples) {
    api::require(type.shape.has_value(), "the example for the input '{}' has no rank", name);
    core::Dims dims;
    while (dims.size() < type.shape->size()) dims.push_back(core::Dim::symbol());
    options.examples[name] = {type.dtype, dims};
  }
  return options;
}

bool keeps_exported_sizes(const std::string& path, const Cut& cut) {
  return cut.shapes.empty() && !core::is_engine(path);
}

core::Model take_optimized(const Model& model) {
  api::ModelState& state = api::ModelState::of(model);
  if (!state.is_optimized) core::naming(state.path, [&] { run_passes(state.model); });
  return std::move(state.model);
}

}  // namespace

Model Model::read(const std::string& path, const Cut& cut, const Examples& examples) {
  return Model({core::read_model(path, import_options(cut, examples)), path, core::is_engine(path),
                keeps_exported_sizes(path, cut)});
}

Model Model::read_optimized(const std::string& path, const Cut& cut, const Examples& examples) {
  return Model({core::load_model(path, import_options(cut, examples)), path, true, keeps_exported_sizes(path, cut)});
}

Model Model::read_partly(const std::string& path, const Cut& cut) {
  core::ImportOptions options = api::to_core(cut);
  options.is_tolerant = true;
  return Model({core::read_model(path, options), path, core::is_engine(path)});
}

Model::Model(api::ModelState state) : state_(std::make_unique<api::ModelState>(std::move(state))) {}
Model::Model(const Model& other)
    : Model(api::ModelState{other.state_->model.clone(), other.state_->path, other.state_->is_optimized,
                            other.state_->has_exported_sizes}) {}
Model::Model(Model&&) noexcept = default;
Model::~Model() = default;

Model& Model::operator=(Model other) noexcept {
  state_.swap(other.state_);
  return *this;
}

std::vector<Port> Model::inputs() const {
  return api::to_ports(state_->model.input_names, state_->model.graph->params());
}

std::vector<Port> Model::outputs() const {
  return api::to_ports(state_->model.output_names, state_->model.graph->results());
}

void Model::save_onnx(const std::string& path) const { core::save_onnx(take_optimized(Model(*this)), path); }

Network::Network(Model model) : Network(api::Graphs::network(std::move(api::ModelState::of(model).model))) {}

Engine build(Model model, const Options& options) {
  const api::ModelState& state = api::ModelState::of(model);
  core::Model optimized = take_optimized(model);
  report_baked_sizes(optimized, state.has_exported_sizes);
  return api::make_engine(state.path, std::move(optimized), options);
}

bool is_engine_file(const std::string& path) { return core::is_engine_file(path); }

bool operator==(const Size& a, const Size& b) { return api::Access::dim(a) == api::Access::dim(b); }

}  // namespace treadle
