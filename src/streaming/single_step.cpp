#include "streaming/single_step.h"

#include <algorithm>

#include "ops/compose.h"
#include "ops/control_flow.h"
#include "ops/recurrent.h"
#include "ops/recurrent_spelling.h"

namespace treadle::core::streaming {
namespace {

Type with_ones(Type type) {
  for (Dim& size : *type.shape)
    if (!size.is_constant()) size = 1;
  return type;
}

std::optional<Values> only_iteration(Builder& b, const Node& loop) {
  const LoopPorts ports = LoopPorts::of(loop);
  const auto has_one_step = [](const LoopPorts::Sliced& port) { return port.value->dims()[0] == Dim(1); };
  const auto has_length = [](const LoopPorts::Stacked& port) { return port.length != nullptr; };
  if (ports.count || ports.condition || ports.sliced.empty() || !std::ranges::all_of(ports.sliced, has_one_step) ||
      std::ranges::any_of(ports.stacked, has_length))
    return std::nullopt;
  Values arguments{b.integer(0)};
  arguments.insert(arguments.end(), ports.carried.begin(), ports.carried.end());
  for (const LoopPorts::Sliced& port : ports.sliced) arguments.push_back(squeeze(b, port.value, {0}));
  arguments.insert(arguments.end(), ports.invariant.begin(), ports.invariant.end());
  Values outputs = b.inline_region(loop.region(), arguments);
  outputs.erase(outputs.begin());
  for (size_t i = ports.carried.size(); i < outputs.size(); ++i) outputs[i] = unsqueeze(b, outputs[i], {0});
  return outputs;
}

// The step with every dynamic dimension as 1, and with no recurrence left.
std::unique_ptr<Graph> flattened(const Graph& step) {
  auto graph = std::make_unique<Graph>();
  for (const Value* param : step.params()) graph->add_param(with_ones(param->type), param->name);
  graph->set_results(Builder(*graph).inline_region(step, Values(graph->params())));
  for (Node* node : graph->nodes()) {
    Builder b(*node);
    const std::optional<Values> outputs = is_recurrent(*node)  ? cell_as_one_step(b, *node)
                                          : node->is(op::Loop) ? only_iteration(b, *node)
                                                               : std::nullopt;
    for (int i = 0; outputs && i < node->output_count(); ++i) graph->replace(node->output(i), (*outputs)[i]);
  }
  graph->erase_dead();
  graph->sweep();
  return graph;
}

Model as_one_iteration(const Split& split, const Model& step) {
  const std::unique_ptr<Graph> flat = flattened(*step.graph);
  Model model{.input_names = step.input_names,
              .output_names = step.output_names,
              .precision = step.precision,
              .keep_fp32 = step.keep_fp32};
  for (const Value* param : flat->params()) model.graph->add_param(param->type, param->name);
  Builder b(*model.graph);
  LoopPorts ports{.count = b.integer(1)};
  for (const StateInfo& state : split.states) ports.carried.push_back(model.graph->param(state.input));
  Values results(flat->results().size());
  const auto is_state = [&](size_t output) { return std::ranges::count(split.states, output, &StateInfo::output) > 0; };

  const Node& loop = build_loop(b, ports, [&](Builder& inner, const LoopArguments& arguments) {
    Values inputs(model.graph->params());
    for (size_t i = 0; i < split.states.size(); ++i) inputs[split.states[i].input] = arguments.carried[i];
    for (Value*& input : inputs) input = inner.capture(input);
    const Values outputs = inner.inline_region(*flat, inputs);
    LoopResults next;
    for (const StateInfo& state : split.states) next.carried.push_back(outputs[state.output]);
    for (size_t i = 0; i < outputs.size(); ++i)
      if (!is_state(i)) next.stacked.push_back(outputs[i]);
    return next;
  });
  size_t port = 0;
  for (const StateInfo& state : split.states) results[state.output] = loop.output(port++);
  for (Value*& result : results)
    if (!result) result = squeeze(b, loop.output(port++), {0});
  model.graph->set_results(results);
  return model;
}

}  // namespace

std::optional<Model> single_step(const Split& split, const Model& step) {
  const auto is_tensor = [](const Value* port) { return port->type.has_rank() && !port->type.is_list; };
  if (split.states.empty() || !split.schedule.stages.empty() || !split.schedule.clocks.empty() ||
      !std::ranges::all_of(step.graph->params(), is_tensor))
    return std::nullopt;
  try {
    return as_one_iteration(split, step);
  } catch (const Error&) {  // a shape rule needs more than one step or row
    return std::nullopt;
  }
}

}  // namespace treadle::core::streaming
