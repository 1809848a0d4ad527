#include "streaming/rows.h"

#include <algorithm>
#include <unordered_map>

#include "ops/control_flow.h"
#include "passes/values.h"
#include "streaming/place.h"

namespace treadle::core::streaming {
namespace {

struct Role {
  enum Kind : uint8_t {
    kShared,
    kRows,   // each row is what it would be alone
    kMixed,  // depends on other rows, or on how many there are
  };
  Kind kind = kShared;
  Place place = {};

  bool operator==(const Role&) const = default;
};

using Roles = std::vector<Role>;

class RowAnalysis {
 public:
  explicit RowAnalysis(const Dim& rows) : rows_(rows) {}

  // The roles of the results.
  Roles follow(const Graph& graph, const Roles& params) {
    for (int i = 0; i < graph.param_count(); ++i) roles_[graph.param(i)] = params[i];
    for (const Node* node : graph.nodes()) {
      const Roles outputs = visit(*node);
      for (int i = 0; i < node->output_count(); ++i) roles_[node->output(i)] = outputs[i];
    }
    return roles_of(graph.results());
  }

 private:
  Roles roles_of(const Values& values) {
    Roles roles;
    for (const Value* value : values) roles.push_back(roles_[value]);
    return roles;
  }

  Roles visit(const Node& node) {
    Roles inputs = roles_of(node.inputs()), outputs(node.output_count());
    if (std::ranges::count(inputs, Role()) == std::ssize(inputs)) return outputs;
    const std::optional<Dims>& contents = node.output()->type.contents;
    if (node.op().has(kShapeOnly) || (contents && node.output_count() == 1))
      return {{contents && !rows_.is_in(contents) ? Role::kShared : Role::kMixed}};
    if (node.is(op::Loop)) return visit_loop(node, inputs);
    for (int i = 0; i < std::ssize(inputs); ++i)
      if (states_shape(node, i) && node.input(i) && node.input(i)->type.contents) inputs[i] = {};
    const AxisMapping mapping(node);
    for (int i = 0; i < node.output_count(); ++i) outputs[i] = output_role(mapping, inputs, i);
    return outputs;
  }

  Role output_role(const AxisMapping& mapping, const Roles& inputs, int output) {
    const Node& node = mapping.node();
    const Role mixed{Role::kMixed};
    const std::optional<int> axis = rows_.axis_in(node.output(output));
    if (!axis) return mixed;
    if (inputs[0].kind == Role::kShared && passes::before_broadcast(node.output(output)))
      return node.output()->dims()[*axis].symbol_id() ? Role{Role::kRows, {*axis}} : mixed;
    if (std::ranges::count(inputs, Role::kMixed, &Role::kind) > 0) return mixed;
    if (node.op().has(kView)) {
      const auto place = inputs[0].kind == Role::kRows ? rows_.through_view(node, inputs[0].place) : std::nullopt;
      return place ? Role{Role::kRows, *place} : mixed;
    }
    std::optional<Place> place;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i].kind == Role::kShared) {
        if (mapping.passed_from(i, *axis, output)) return mixed;
        continue;
      }
      const Place& from = inputs[i].place;
      const AxisFlow& flow = mapping.flow(i, from.axis, output);
      const Place to{flow.to, from.lead, from.trail};
      if (!goes_straight_through(flow) || to.axis != *axis || place.value_or(to) != to) return mixed;
      place = to;
    }
    return place ? Role{Role::kRows, *place} : mixed;
  }

  // Every row must take the same iterations, and what is carried must keep its role.
  Roles visit_loop(const Node& node, const Roles& inputs) {
    const LoopPorts ports = LoopPorts::of(node);
    const Roles all_mixed(node.output_count(), {Role::kMixed});
    // After the count and the condition come the body's parameters but for its index, and then the lengths.
    const auto lengths = inputs.begin() + 1 + node.region().param_count();
    Roles params(inputs.begin() + 1, lengths);
    const auto is_shared = [](const Role& role) { return role.kind == Role::kShared; };
    if (!is_shared(inputs[0]) || !is_shared(inputs[1]) || !std::all_of(lengths, inputs.end(), is_shared))
      return all_mixed;
    for (size_t i = 0; i < ports.sliced.size(); ++i) {
      Role& step = params[ports.sliced_param(i)];
      if (step.kind == Role::kMixed || (step.kind == Role::kRows && --step.place.axis < 0)) return all_mixed;
    }
    const Roles results = follow(node.region(), params);
    Roles outputs(results.begin() + 1, results.end());
    const auto stacked = outputs.begin() + std::ssize(ports.carried);
    if (!is_shared(results[0]) || !std::equal(outputs.begin(), stacked, params.begin() + 1)) return all_mixed;
    for (Role& role : std::span(stacked, outputs.end())) role.place.axis += role.kind == Role::kRows ? 1 : 0;
    return outputs;
  }

  Tracked rows_;
  std::unordered_map<const Value*, Role> roles_;
};

}  // namespace

std::optional<RowAxes> follow_rows(const Graph& graph, const Dim& rows) {
  const Tracked tracked(rows);
  RowAxes axes;
  Roles params;
  for (const Value* param : graph.params()) {
    const std::optional<int> axis = tracked.axis_in(param);
    if (!axis && tracked.is_in(param->type.shape)) return std::nullopt;
    params.push_back(axis ? Role{Role::kRows, {*axis}} : Role());
    axes.inputs.push_back(axis.value_or(-1));
  }
  for (const Role& role : RowAnalysis(rows).follow(graph, params)) {
    if (role.kind == Role::kMixed || !role.place.is_whole()) return std::nullopt;
    axes.outputs.push_back(role.kind == Role::kRows ? role.place.axis : -1);
  }
  return axes;
}

RowAxes find_row_axes(const Graph& graph) {
  if (graph.param_count() == 0) return {};
  for (const Dim& rows : graph.param(0)->type.shape.value_or(Dims())) {
    const std::optional<RowAxes> axes = rows.is_constant() ? std::nullopt : follow_rows(graph, rows);
    if (axes && std::ranges::count(axes->inputs, -1) + std::ranges::count(axes->outputs, -1) == 0) return *axes;
  }
  return {};
}

}  // namespace treadle::core::streaming
