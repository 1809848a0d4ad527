#include "streaming/split.h"

#include <algorithm>
#include <utility>

#include "ir/inference.h"
#include "ops/compose.h"
#include "ops/control_flow.h"
#include "ops/recurrent.h"
#include "ops/sizes.h"
#include "ops/window.h"
#include "streaming/time_axis.h"

namespace treadle::core::streaming {
namespace {

// Gives each carrier a parameter for its state, and gathers what that starts as and what it becomes.
class StateMaker {
 public:
  explicit StateMaker(Graph& graph) : graph_(graph) {}

  void carry(const Carrier& carrier) {
    Node& node = *carrier.node;
    if (node.is(op::Conv)) return carry_window(node, carrier.axis);
    if (is_recurrent(node)) return carry_cell(node);
    for (size_t i = 0; i < LoopPorts::of(node).carried.size(); ++i) {
      const size_t input = 1 + LoopPorts::carried_param(i);
      node.set_input(input, add_state(node, node.output(i)->type, node.input(input)));
      next.push_back(node.output(i));
    }
  }

  Values initial, next;
  std::vector<std::string> names;

 private:
  // A parameter's sizes must be numbers or symbols of the parameters.
  Value* add_state(const Node& node, const Type& type, Value* start) {
    Dims dims = type.dims();
    for (Dim& dim : dims) {
      const auto has_it = [&](const Value* param) {
        return param->type.has_rank() && std::ranges::count(param->dims(), dim) > 0;
      };
      if (!dim.is_constant() && std::ranges::none_of(graph_.params(), has_it)) dim = Dim::symbol();
    }
    initial.push_back(start ? start : zeros(node, type));
    return graph_.add_param({type.dtype, dims}, names.emplace_back("the state of " + node.label()));
  }

  // Its sizes come from the inputs, so that the start does not run the network.
  Value* zeros(const Node& node, const Type& type) {
    SymbolOrigins origins;
    for (Value* param : graph_.params()) origins.note(param);
    Type sizes(DType::i64, {type.rank()});
    sizes.contents = type.dims();
    Builder b(graph_);
    Value* shape = sizes_like(b, sizes, origins);
    require(shape != nullptr, "{} has a state whose size depends on the data", node.label());
    return fill(b, shape, type.dtype, 0);
  }

  void carry_cell(Node& node) {
    for (int output = 1; output < node.output_count(); ++output) {
      const size_t input = output == 1 ? kRecurrentH0 : kRecurrentC0;
      node.set_input(input, add_state(node, node.output(output)->type, node.input(input)));
      next.push_back(node.output(output));
    }
    // From a state of zeros, the last output is the state.
    Cell cell = Cell::of(node);
    if (cell.skipped == Cell::Skipped::repeat) cell.skipped = Cell::Skipped::state;
    node.attrs = cell.attrs();
  }

  // The last steps of the chunk before take the place of the padding.
  void carry_window(Node& node, int axis) {
    Ints pads = node.attrs.ints("pads");
    const int64_t kept = std::exchange(pads[axis - 2], 0);
    Type type = node.input(0)->type.without_value();
    (*type.shape)[axis] = kept;
    Builder b(node);
    Value* joined = concat(b, {add_state(node, type, nullptr), node.input(0)}, axis);
    next.push_back(slice(b, joined, axis, -kept, kOpenEnd));
    node.set_input(0, joined);
    node.attrs.set({"pads", pads});
  }

  Graph& graph_;
};

void finish(Model& model, const Values& results) {
  model.graph->set_results(results);
  model.graph->erase_dead();
  model.graph->sweep();
  infer(*model.graph);
}

}  // namespace

Split split(const Model& model) {
  Split parts{.step = model.clone()};
  Graph& graph = *parts.step.graph;
  const std::optional<Dim> time = find_time(graph);
  require(time.has_value(),
          "it has no recurrence along a dynamic dimension. If its length is fixed, free it with a shape; if it passes "
          "its state "
          "in and out, tie those");
  StateMaker states(graph);
  for (const Carrier& carrier : find_carriers(graph, *time)) states.carry(carrier);
  require(!states.next.empty(), "it has no state to carry, so an ordinary run of each chunk does the same");

  Values results = graph.results();
  graph.set_results(states.initial);
  parts.start = parts.step.clone();
  parts.start.output_names = states.names;
  finish(parts.start, Values(parts.start.graph->results()));
  while (parts.start.graph->param_count() > model.graph->param_count())
    parts.start.graph->erase_param(parts.start.graph->param_count() - 1);

  results.insert(results.end(), states.next.begin(), states.next.end());
  for (auto* names : {&parts.step.input_names, &parts.step.output_names})
    names->insert(names->end(), states.names.begin(), states.names.end());
  finish(parts.step, results);
  parts.is_initial.resize(model.input_names.size());
  for (int i = model.graph->param_count() - 1; i >= 0; --i) {
    parts.is_initial[i] = !graph.param(i)->is_used() && parts.start.graph->param(i)->is_used();
    if (!parts.is_initial[i]) continue;
    graph.erase_param(i);
    parts.step.input_names.erase(parts.step.input_names.begin() + i);
  }
  return parts;
}

}  // namespace treadle::core::streaming
