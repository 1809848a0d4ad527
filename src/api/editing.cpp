// Finding and changing the nodes and ports of a Network. Nodes are never freed here, so handles stay valid.
#include <fnmatch.h>

#include <algorithm>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "api/network_state.h"
#include "base/text.h"
#include "import/foreign.h"
#include "ir/inference.h"
#include "ops/compose.h"
#include "passes/values.h"

namespace treadle {
namespace {

using api::Graphs;
using api::require;

// Visits what the outputs need or, while there are none, everything.
void for_each_live_node(const core::Graph& graph, const std::function<void(core::Node&)>& visit) {
  const std::vector<core::Node*> needed =
      core::passes::cone_of(graph.results(), [](const core::Value*) { return false; });
  const std::unordered_set<const core::Node*> live(needed.begin(), needed.end());
  for (core::Node* node : graph.nodes()) {
    if (!graph.results().empty() && !live.contains(node)) continue;
    visit(*node);
    for (int i = 0; i < node->region_count(); ++i) for_each_live_node(node->region(i), visit);
  }
}

// Undone if the shape rules reject it.
void redirect(core::Model& model, core::Value* from, core::Value* to) {
  core::Graph& graph = from->graph();
  const std::vector<core::Node*> sources = core::passes::cone_of({to}, [](const core::Value*) { return false; });
  const std::unordered_set<const core::Node*> spared(sources.begin(), sources.end());
  std::vector<std::pair<core::Node*, size_t>> uses;
  for (core::Node* user : std::unordered_set(from->users().begin(), from->users().end()))
    for (size_t i = 0; i < user->inputs().size() && !spared.contains(user); ++i)
      if (user->input(i) == from) uses.emplace_back(user, i);
  const core::Values results = graph.results();
  const auto point_at = [&](core::Value* value) {
    for (const auto& [user, input] : uses) user->set_input(input, value);
    core::Values changed = results;
    std::ranges::replace(changed, from, value);
    graph.set_results(changed);
    graph.sort();
    infer(*model.graph);
  };
  try {
    point_at(to);
  } catch (const Error&) {
    point_at(from);
    throw;
  }
}

core::Ints inverse_of(const Shape& order, const core::Type& type, const std::string& port) {
  core::Ints inverse(order.size());
  std::iota(inverse.begin(), inverse.end(), 0);
  require(std::ssize(order) == type.rank() && std::ranges::is_permutation(order, inverse),
          "expected an order of the axes of '{}', {}, found {}", port, type, order);
  for (int axis = 0; axis < type.rank(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

[[noreturn]] void report_missing_port(const core::Model& model, const std::string& port) {
  api::fail("there is no input or output named '{}'; the inputs are {} and the outputs {}", port,
            core::joined(model.input_names), core::joined(model.output_names));
}

}  // namespace

std::vector<Node> Network::find(const std::string& op, const std::string& name) const {
  std::vector<Node> found;
  for_each_live_node(*state_->model.graph, [&](const core::Node& node) {
    const std::string source = node.sources.empty() ? "" : node.sources[0];
    if (op.empty() ? node.is(core::op::Const) : shown_op(node) != op) return;
    if (!name.empty() && name != source && fnmatch(name.c_str(), source.c_str(), 0) != 0) return;
    found.push_back({shown_op(node), source, Graphs::wrap(*this, node.inputs()), Graphs::wrap(*this, node.outputs()),
                     api::to_public(node.attrs)});
  });
  return found;
}

Value Network::tensor(const std::string& name) const {
  const core::Model& model = state_->model;
  std::vector<std::string> names = model.input_names;
  core::Values values = model.graph->params();
  names.insert(names.end(), model.output_names.begin(), model.output_names.end());
  values.insert(values.end(), model.graph->results().begin(), model.graph->results().end());
  for_each_node(*model.graph, [&](const core::Node& node) {
    for (core::Value* output : node.outputs()) {
      names.push_back(output->name);
      values.push_back(output);
    }
  });
  const int index = name.empty() ? -1 : core::find_port(names, name);
  require(index >= 0, "the network has no tensor named '{}'", name);
  return Graphs::wrap(*this, values[index]);
}

void Network::replace(const Value& from, const Value& to) {
  require(state_->callbacks.empty(), "a network cannot be edited from inside a callback");
  core::Value* old = Graphs::unwrap(*this, from);
  require(old && to, "replace needs a value of the network, and what to read instead");
  core::Builder b(old->graph());
  redirect(state_->model, old, Graphs::operand(*this, b, to, old));
}

void Network::remove(const Node& node) {
  require(!node.inputs.empty() && node.inputs[0] && !node.outputs.empty(), "{} has no input to take its place",
          node.name);
  replace(node.outputs[0], node.inputs[0]);
}

void Network::rename(const std::string& port, const std::string& name) {
  core::Model& model = state_->model;
  const int input = core::find_port(model.input_names, port);
  std::vector<std::string>& names = input >= 0 ? model.input_names : model.output_names;
  const int index = core::find_port(names, port);
  if (index < 0) report_missing_port(model, port);
  require(!name.empty() && (names[index] == name || std::ranges::count(names, name) == 0),
          "cannot rename '{}' to '{}', which is empty or taken", port, name);
  names[index] = name;
  if (input >= 0) model.graph->param(input)->name = name;
}

void Network::transpose_port(const std::string& port, const Shape& order) {
  core::Model& model = state_->model;
  core::Graph& graph = *model.graph;
  core::Builder b(graph);
  b.sources = {port};
  if (const int input = core::find_port(model.input_names, port); input >= 0) {
    core::Value* value = graph.param(input);
    const core::Type type = value->type;
    const core::Ints inverse = inverse_of(order, type, port);
    for (int axis = 0; axis < type.rank(); ++axis) (*value->type.shape)[axis] = type.dim(order[axis]);
    return redirect(model, value, b.op("Transpose", {value}, {{"perm", inverse}}));
  }
  const int output = core::find_port(model.output_names, port);
  if (output < 0) report_missing_port(model, port);
  core::Values results = graph.results();
  inverse_of(order, results[output]->type, port);
  results[output] = core::transpose(b, results[output], order);
  graph.set_results(results);
}

void Network::cast_port(const std::string& port, DType dtype) {
  core::Model& model = state_->model;
  core::Graph& graph = *model.graph;
  core::Builder b(graph);
  b.sources = {port};
  const int input = core::find_port(model.input_names, port), output = core::find_port(model.output_names, port);
  if (input < 0 && output < 0) report_missing_port(model, port);
  if (input >= 0 && graph.param(input)->dtype() != dtype) {
    core::Value* value = graph.param(input);
    const DType old = std::exchange(value->type.dtype, dtype);
    redirect(model, value, core::cast(b, value, old));
  }
  if (output < 0) return;
  core::Values results = graph.results();
  results[output] = core::cast(b, results[output], dtype);
  graph.set_results(results);
}

void Network::bind(const std::string& input, const Tensor& value) {
  core::Model& model = state_->model;
  const size_t index = api::port_index(model.input_names, input, "input");
  core::Value* param = model.graph->param(index);
  const core::View given = api::host_view(value);
  const auto fits = [](const core::Dim& dim, int64_t size) { return !dim.is_constant() || dim == size; };
  require(given.dtype == param->dtype() &&
              (!param->type.has_rank() || std::ranges::equal(param->dims(), given.shape, fits)),
          "cannot bind the input '{}': expected {}, found {}", input, param->type, given);
  core::Builder b(*model.graph);
  b.sources = {input};
  redirect(model, param, b.constant(core::Tensor::copy_of(given)));
  state_->retired.push_back(model.graph->erase_param(index));
  model.input_names.erase(model.input_names.begin() + static_cast<int64_t>(index));
}

}  // namespace treadle
