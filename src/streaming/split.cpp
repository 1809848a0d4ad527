#include "streaming/split.h"

#include <algorithm>

#include "ir/inference.h"
#include "ops/variables.h"
#include "streaming/step_builder.h"
#include "streaming/time_axis.h"

namespace treadle::core::streaming {
namespace {

// With the model's inputs and settings, and an empty graph.
Model empty_like(const Model& model) {
  return {.input_names = model.input_names,
          .precision = model.precision,
          .kernel_choices = model.kernel_choices,
          .keep_fp32 = model.keep_fp32};
}

void finish(Model& model, const Values& results) {
  model.graph->set_results(results);
  model.graph->erase_dead();
  model.graph->sweep();
  infer(*model.graph);
}

Model start_of(Model& step, const StepBuilder& builder) {
  Values initial;
  for (const StepBuilder::State& state : builder.states) initial.push_back(state.initial);
  step.graph->set_results(initial);
  Model start = step.clone();
  for (const StepBuilder::State& state : builder.states) start.output_names.push_back(state.info.name);
  finish(start, Values(start.graph->results()));
  for (int i = start.graph->param_count() - 1; i >= std::ssize(builder.inputs); --i) {
    require(!start.graph->param(i)->is_used(), "it has a state whose size depends on the data");
    start.graph->erase_param(i);
  }
  return start;
}

void finish_step(Model& step, const StepBuilder& builder, const Model& whole) {
  Values results = values_of(builder.outputs);
  step.output_names = whole.output_names;
  for (const StepBuilder::State& state : builder.states) {
    results.push_back(state.next);
    step.input_names.push_back(state.info.name);
    step.output_names.push_back(state.info.name);
  }
  step.input_names.resize(step.graph->param_count(), "cue");
  finish(step, results);
}

void erase_initial_inputs(Model& step, const std::vector<bool>& is_initial) {
  for (int i = static_cast<int>(is_initial.size()) - 1; i >= 0; --i) {
    if (!is_initial[i]) continue;
    step.graph->erase_param(i);
    step.input_names.erase(step.input_names.begin() + i);
  }
}

int time_axis_of(const Signal& signal) { return signal.has_steps() ? signal.place.axis : -1; }

void note_time_axes(Split& parts, const Graph& whole) {
  const std::optional<Dim> time = find_time(whole);
  const auto time_axis = [&](const Value* port) { return time ? Tracked(*time).axis_in(port).value_or(-1) : -1; };
  for (const Value* input : whole.params()) parts.input_time_axes.push_back(time_axis(input));
  for (const Value* output : whole.results()) parts.output_time_axes.push_back(time_axis(output));
}

// Each call is one of the whole model, as in TensorFlow, and the variables are the states.
Split split_at_variables(const Model& model) {
  Split parts{.start = model.clone(), .step = model.clone(), .runs_whole = true};
  parts.is_initial.resize(model.input_names.size());
  note_time_axes(parts, *model.graph);
  Values initial;
  parts.start.output_names.clear();
  for (const Node* node : parts.start.graph->nodes()) {
    if (!node->is(op::Variable)) continue;
    initial.push_back(node->input(0));
    parts.start.output_names.push_back(node->attrs.text("name"));
  }
  finish(parts.start, initial);

  Graph& graph = *parts.step.graph;
  for (const Node* node : graph.nodes()) {
    if (node->is(op::Assign)) graph.replace(node->output(), node->input(0));
    if (!node->is(op::Variable)) continue;
    const std::string& name = node->attrs.text("name");
    const Node* assignment = last_assignment(graph, name);
    require(assignment != nullptr, "it changes the variable {} in part or in a branch, which is not carried", name);
    Values results = graph.results();
    parts.states.push_back({.name = name, .input = graph.params().size(), .output = results.size()});
    results.push_back(assignment->input(1));
    graph.set_results(results);
    Type type = node->output()->type;
    for (int axis = 0; type.has_rank() && axis < type.rank(); ++axis)
      if (!type.dim(axis).is_constant() && !type.dim(axis).symbol_id()) (*type.shape)[axis] = Dim::symbol();
    graph.replace(node->output(), graph.add_param(type, name));
    parts.step.input_names.push_back(name);
    parts.step.output_names.push_back(name);
  }
  finish(parts.step, Values(graph.results()));
  return parts;
}

}  // namespace

Split split(const Model& model) {
  if (std::ranges::any_of(model.graph->nodes(),
                          [](const Node* node) { return node->is_any({op::Variable, op::Assign}); }))
    return split_at_variables(model);
  const Dim time = require_time(*model.graph);
  Split parts{.step = empty_like(model)};
  const StepBuilder builder(*model.graph, time, *parts.step.graph, false);
  parts.schedule = builder.schedule;
  parts.start = start_of(parts.step, builder);
  finish_step(parts.step, builder, model);

  size_t passed = 0;
  for (const Signal& input : builder.inputs) {
    const bool is_initial =
        !input.has_steps() && !input.value->is_used() && parts.start.graph->param(input.value->index())->is_used();
    parts.is_initial.push_back(is_initial);
    parts.input_time_axes.push_back(time_axis_of(input));
    passed += is_initial ? 0 : 1;
  }
  for (const Signal& output : builder.outputs) {
    parts.output_time_axes.push_back(time_axis_of(output));
    parts.delay = std::max(parts.delay, output.clock.delay());
  }
  for (const StepBuilder::State& state : builder.states) {
    const size_t index = parts.states.size();
    StateInfo& info = parts.states.emplace_back(state.info);
    info.input = passed + index;
    info.output = builder.outputs.size() + index;
  }
  erase_initial_inputs(parts.step, parts.is_initial);

  if (!parts.schedule.stages.empty() && parts.schedule.period == 1) {
    Model& steady = parts.steady_step.emplace(empty_like(model));
    finish_step(steady, StepBuilder(*model.graph, time, *steady.graph, true), model);
    erase_initial_inputs(steady, parts.is_initial);
  }
  return parts;
}

Split split_at_ports(const Model& model, std::vector<StateInfo> states) {
  Split parts{.start = empty_like(model), .states = std::move(states), .runs_whole = true};
  note_time_axes(parts, *model.graph);
  for (const Value* input : model.graph->params()) parts.start.graph->add_param(input->type, input->name);
  parts.is_initial.resize(model.input_names.size());
  Values initial;
  for (const StateInfo& state : parts.states) {
    parts.is_initial[state.input] = true;
    parts.input_time_axes[state.input] = -1;
    initial.push_back(parts.start.graph->param(state.input));
    parts.start.output_names.push_back(state.name);
  }
  parts.start.graph->set_results(initial);
  return parts;
}

}  // namespace treadle::core::streaming
