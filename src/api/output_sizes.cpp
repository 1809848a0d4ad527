#include "api/output_sizes.h"

#include <algorithm>

#include "ir/formula.h"

namespace treadle::api {

OutputSizes::OutputSizes(const core::Model& model) : model_(model) {
  core::Dims symbols;
  for (const core::Value* input : model.graph->params())
    if (input->type.has_rank()) symbols.insert(symbols.end(), input->dims().begin(), input->dims().end());
  const core::VariableOf variable = [&](const core::Dim& symbol) -> std::optional<int64_t> {
    const auto found = std::ranges::find(symbols, symbol);
    return found == symbols.end() ? std::nullopt : std::optional(found - symbols.begin());
  };
  for (const core::Value* output : model.graph->results()) {
    if (!output->type.has_rank()) return;
    std::vector<core::Ints> shape;
    for (const core::Dim& dim : output->dims())
      if (!encode_formula(dim, variable, shape.emplace_back())) return;
    formulas_.push_back(std::move(shape));
  }
}

std::vector<Shape> OutputSizes::of(const std::vector<Shape>& input_shapes) const {
  require(input_shapes.size() == model_.input_names.size(), "expected the shapes of {} inputs, found {}",
          model_.input_names.size(), input_shapes.size());
  core::Ints variables;
  for (size_t i = 0; i < input_shapes.size(); ++i) {
    const core::Type& type = model_.graph->param(i)->type;
    if (!type.has_rank()) continue;
    const auto fits = [](const core::Dim& dim, int64_t size) { return dim.is_constant() ? dim == size : size >= 0; };
    require(std::ranges::equal(type.dims(), input_shapes[i], fits), "the input '{}' is {}, so its shape cannot be {}",
            model_.input_names[i], type, input_shapes[i]);
    variables.insert(variables.end(), input_shapes[i].begin(), input_shapes[i].end());
  }
  std::vector<Shape> shapes;
  for (const core::Value* output : model_.graph->results()) {
    const size_t index = shapes.size();
    const std::string& name = model_.output_names[index];
    require(index < formulas_.size(), "the {} of '{}' depends on the data", output->type.has_rank() ? "shape" : "rank",
            name);
    Shape& shape = shapes.emplace_back();
    for (const core::Ints& code : formulas_[index])
      require(shape.emplace_back(core::evaluate_formula(code, variables.data())) >= 0,
              "the inputs are too small for the output '{}', {}", name, output->type);
  }
  return shapes;
}

bool OutputSizes::foresee(std::span<const core::PlacedView> inputs, std::span<const Tensor> outputs) {
  if (formulas_.size() != model_.output_names.size() || outputs.size() != formulas_.size()) return false;
  variables_.clear();
  for (size_t i = 0; i < inputs.size(); ++i)
    if (model_.graph->param(i)->type.has_rank())
      variables_.insert(variables_.end(), inputs[i].shape.begin(), inputs[i].shape.end());
  const auto size_from = [&](const core::Ints& code) { return core::evaluate_formula(code, variables_.data()); };
  for (size_t i = 0; i < outputs.size(); ++i)
    if (outputs[i].dtype() != model_.graph->results()[i]->dtype() ||
        !std::ranges::equal(formulas_[i], outputs[i].shape(), {}, size_from))
      return false;
  return true;
}

}  // namespace treadle::api
