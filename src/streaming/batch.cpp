#include "streaming/batch.h"

#include <algorithm>

#include "ops/state_rows.h"
#include "streaming/rows.h"

namespace treadle::core::streaming {
namespace {

// Lowering widens 16-bit floats, which would change a record's layout.
std::optional<Tensor> one_row(Type type, int axis) {
  if (axis < 0 || type.dtype == DType::f16 || type.dtype == DType::bf16) return std::nullopt;
  (*type.shape)[axis] = 1;
  const std::optional<Shape> shape = type.fixed_shape();
  return shape ? std::optional(Tensor(type.dtype, *shape)) : std::nullopt;
}

std::optional<Batch> batch_along(const Split& split, const Model& step, const Dim& rows) {
  const std::optional<RowAxes> start = follow_rows(*split.start.graph, rows), axes = follow_rows(*step.graph, rows);
  if (!start || !axes) return std::nullopt;
  Batch batch{rows, start->inputs, axes->outputs};
  batch.outputs.resize(split.output_time_axes.size());
  if (std::ranges::max(batch.outputs) < 0) return std::nullopt;
  for (size_t i = 0; i < split.states.size(); ++i) {
    const StateInfo& state = split.states[i];
    const int axis = axes->inputs[state.input];
    if (axis != axes->outputs[state.output] || axis != start->outputs[i]) return std::nullopt;
    batch.states.push_back(axis);
    const std::optional<Tensor> row = one_row(step.graph->param(state.input)->type, axis);
    const std::optional<Tensor> next = one_row(step.graph->results()[state.output]->type, axis);
    if (row && next && row->shape == next->shape) batch.row_of_state.push_back(*row);
  }
  batch.has_records = batch.row_of_state.size() == split.states.size();
  return batch;
}

Model empty_like(const Model& model) {
  return {.precision = model.precision, .kernel_choices = model.kernel_choices, .keep_fp32 = model.keep_fp32};
}

Value* add_input(Model& model, const Type& type, const std::string& name) {
  model.input_names.push_back(name);
  return model.graph->add_param(type, name);
}

Value* store(Builder& b, Model& model, const Split& split, const Batch& batch, const Values& states) {
  Ints checked;
  for (const StateInfo& state : split.states) checked.push_back(state.is_finite);
  model.output_names.emplace_back("not finite");
  return store_rows(b, add_input(model, {DType::i64, {batch.rows}}, "next records"), states, batch.states, checked);
}

}  // namespace

std::optional<Batch> find_batch(const Split& split, const Model& step) {
  for (const Value* input : split.start.graph->params()) {
    const Dims dims = input->type.shape.value_or(Dims());
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      if (dims[axis].is_constant() || axis == split.input_time_axes[input->index()]) continue;
      if (std::optional<Batch> batch = batch_along(split, step, dims[axis])) return batch;
    }
  }
  return std::nullopt;
}

Model start_in_records(const Split& split, const Batch& batch) {
  Model model = split.start.clone();
  model.output_names.clear();
  Builder b(*model.graph);
  model.graph->set_results({store(b, model, split, batch, model.graph->results())});
  return model;
}

Model step_in_records(const Split& split, const Model& step, const Batch& batch) {
  Model model = empty_like(step);
  Values arguments(step.graph->param_count());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (std::ranges::count(split.states, i, &StateInfo::input) == 0)
      arguments[i] = add_input(model, step.graph->param(i)->type, step.input_names[i]);
  Builder b(*model.graph);
  const Values states =
      load_rows(b, add_input(model, {DType::i64, {batch.rows}}, "records"), batch.row_of_state, batch.states);
  for (size_t i = 0; i < states.size(); ++i) arguments[split.states[i].input] = states[i];

  Values results = b.inline_region(*step.graph, arguments), next;
  for (const StateInfo& state : split.states) next.push_back(results[state.output]);
  results.resize(batch.outputs.size());
  model.output_names.assign(step.output_names.begin(), step.output_names.begin() + std::ssize(results));
  results.push_back(store(b, model, split, batch, next));
  model.graph->set_results(results);
  return model;
}

}  // namespace treadle::core::streaming
