// Decides what runs each node, and on which side.
#include "runtime/planner.h"

#include <algorithm>

#include "ops/control_flow.h"
#include "runtime/in_place.h"
#include "runtime/kernels.h"

namespace treadle::core {
namespace {

using Side = Planner::Side;

bool is_known(const Value* value) { return value->constant() || value->type.contents; }

bool is_small(const Value* value) {
  const std::optional<Shape> shape = value->type.fixed_shape();
  return shape && shape->count() <= kSmallTensor;
}

std::vector<const Value*> outputs_of(const Node& node) {
  const Values outputs = node.outputs();
  return {outputs.begin(), outputs.end()};
}

bool holds_always(const Value* condition) {
  return !condition || (condition->constant() && condition->constant()->get(0) != 0);
}

}  // namespace

Program::Program(Backend& backend, const Graph& graph, int64_t max_loop_trips)
    : backend(backend), max_loop_trips(max_loop_trips) {
  static const OpDef copy{.name = "Copy", .min_inputs = 0};
  copies.insert(nullptr, copy, {}, {});
  Planner planner(*this, graph);
  for (int i = 0; i < graph.param_count(); ++i) planner.add_param(false);
  planner.add_nodes();
  plan = planner.finish(std::vector(graph.results().size(), Side::either));
}

Formula Program::formula(const Dim& dim) const {
  if (dim.is_constant()) return {{}, dim.value()};
  Formula formula;
  const VariableOf variable = [&](const Dim& symbol) -> std::optional<int64_t> {
    const auto found = variables.find(*symbol.symbol_id());
    return found == variables.end() ? std::nullopt : std::optional(found->second);
  };
  require(encode_formula(dim, variable, formula.code), "the size {} is needed before it is known", dim);
  return formula;
}

Planner::Planner(Program& program, const Graph& graph) : program_(program), graph_(graph) {
  plan_.segments.emplace_back();
}

void Planner::add_nodes() {
  for (const Node* node : graph_.nodes()) add_node(*node);
}

bool Planner::is_control(const Value* value) const {
  return (is_known(value) && is_small(value)) || controls_.contains(value);
}

bool Planner::is_control_arithmetic(const Node& node) const {
  if (!node.op().reference) return false;
  if (node.op().has(kShapeOnly)) return true;
  bool reads_open_shape = false;  // the shape of a tensor of unknown rank: small, though not provably
  for (int i = 0; i < std::ssize(node.inputs()); ++i) {
    const Value* input = node.input(i);
    if (!input || node.op().is_size_input(i)) continue;
    if (!is_control(input)) return false;
    reads_open_shape |= !is_small(input);
  }
  const Values outputs = node.outputs();
  return reads_open_shape || std::all_of(outputs.begin(), outputs.end(), is_small);
}

void Planner::add_node(const Node& node) {
  for (const SizeCheck& check : node.checks)
    segment().checks.push_back({check.kind, formula(check.a), formula(check.b), &node});
  const Values outputs = node.outputs();
  if (!node.is_dynamic && std::all_of(outputs.begin(), outputs.end(), is_known)) return;
  if (node.op().has(kView)) return add_view(node);

  const bool is_control = is_control_arithmetic(node), is_region_op = node.is(op::Loop) || node.is(op::If);
  // A back end on the host is offered arithmetic on sizes too, since its kernels are the quicker.
  const bool is_offered = is_region_op ? !node.is_dynamic && program_.max_loop_trips == 0
                                       : !node.op().has(kShapeOnly) && !(is_control && program_.backend.memory());
  if (std::unique_ptr<Kernel> kernel = is_offered ? program_.backend.kernel(node) : nullptr)
    return add_kernel(node, std::move(kernel), true);
  if (is_region_op) return node.is(op::Loop) ? add_loop(node) : add_if(node);

  if (!node.op().reference) fail("{}: this device has no kernel for it", node.label());
  if (is_control)
    controls_.insert(outputs.begin(), outputs.end());
  else
    ++program_.host_ops[std::string(node.op().name)];
  add_kernel(node, make_reference_kernel(), false);
}

void Planner::add_view(const Node& node) {
  if (is_control(node.input(0))) controls_.insert(node.output());
  if (node.is_dynamic) return add_kernel(node, nullptr, false);
  add_alias(node.output(), slot(node.input(0), Side::either));
}

void Planner::add_kernel(const Node& node, std::unique_ptr<Kernel> kernel, bool on_stream) {
  Step step{&node, std::move(kernel)};
  step.on_stream = on_stream;
  step.is_recordable = !step.kernel || step.kernel->is_recordable();
  const Side home = on_stream ? Side::device : Side::host;
  for (int i = 0; i < std::ssize(node.inputs()); ++i) {
    const Value* input = node.input(i);
    Kernel::Use use = step.kernel && !node.op().has(kShapeOnly) ? step.kernel->use(i) : Kernel::Use::shape;
    if (node.op().is_size_input(i)) use = Kernel::Use::host_data;
    const Side side = use == Kernel::Use::data ? home : use == Kernel::Use::host_data ? Side::host : Side::either;
    step.inputs.push_back(input ? slot(input, side) : -1);
    step.is_recordable &= !input || side != Side::host || is_known(input);
  }
  if (!node.is_dynamic) return add_step(std::move(step), outputs_of(node), is_device(home));

  const bool on_device = step.kernel ? is_device(home) : plan_.slots[step.inputs[0]].on_device;
  step.sizes_itself = node.op().has(kSizesItself);
  step.runs_rule = node.op().list_inputs == 0 && !node.output()->type.is_list;  // list kernels do their own checks
  add_last_step(std::move(step), outputs_of(node), std::vector(node.output_count(), on_device));
}

int Planner::argument(const Value* value) {
  return is_known(value) ? -1 : slot(value, is_control(value) ? Side::host : Side::device);
}

void Planner::add_loop(const Node& node) {
  const LoopPorts ports = LoopPorts::of(node);
  const Graph& body = node.region();
  const auto on_host = [&](const Value* value) { return value ? slot(value, Side::host) : -1; };
  Step step{.node = &node, .inputs = {on_host(ports.count), on_host(ports.condition)}, .sizes_itself = true};
  std::vector<Side> result_sides = {Side::host};
  std::vector<bool> on_device;

  Planner inner(program_, body);
  inner.add_param(true);
  for (size_t i = 0; i < ports.carried.size(); ++i) {
    const Type& type = body.param(LoopPorts::carried_param(i))->type;
    const std::optional<Shape> shape = type.fixed_shape();
    const bool is_counter = is_control(ports.carried[i]) && !is_float(type.dtype) && shape && shape->count() == 1;
    result_sides.push_back(is_counter ? Side::host : Side::device);
    step.inputs.push_back(slot(ports.carried[i], result_sides.back()));
    on_device.push_back(plan_.slots[step.inputs.back()].on_device);
    if (is_counter) controls_.insert(node.output(i));
    inner.add_param(is_counter);
    const std::vector<const Node*> scatters =
        scatters_in_place(body.param(LoopPorts::carried_param(i)), body.results()[LoopPorts::carried_result(i)]);
    inner.in_place_.insert(scatters.begin(), scatters.end());
  }
  for (const auto& port : ports.sliced) {
    step.inputs.push_back(slot(port.value, Side::device));
    inner.add_param(false);
  }
  for (const Value* value : ports.invariant) {
    step.inputs.push_back(argument(value));
    inner.add_param(is_control(value));
  }
  for (const auto& port : ports.stacked) {
    step.inputs.push_back(on_host(port.length));
    result_sides.push_back(Side::device);
    on_device.push_back(is_device(Side::device));
  }
  inner.add_nodes();
  const bool runs_to_the_end = holds_always(ports.condition) && holds_always(body.results()[0]);
  step.kernel = make_loop_kernel(ports, inner.finish(result_sides), runs_to_the_end);
  add_last_step(std::move(step), outputs_of(node), on_device);
}

void Planner::add_if(const Node& node) {
  Step step{.node = &node, .inputs = {slot(node.input(0), Side::host)}, .sizes_itself = true};
  std::array branches{Planner(program_, node.region(0)), Planner(program_, node.region(1))};
  std::vector<Side> sides(node.output_count(), Side::host);
  for (const int branch : {0, 1}) {
    for (const Value* value : branch_arguments(node, branch)) {
      step.inputs.push_back(argument(value));
      branches[branch].add_param(is_control(value));
    }
    branches[branch].add_nodes();
    const Values& results = node.region(branch).results();
    for (size_t i = 0; i < std::min(results.size(), sides.size()); ++i)
      if (!branches[branch].is_control(results[i])) sides[i] = Side::device;
  }
  std::vector<bool> on_device;
  for (int i = 0; i < node.output_count(); ++i) {
    if (sides[i] == Side::host) controls_.insert(node.output(i));
    on_device.push_back(is_device(sides[i]));
  }
  const auto finish = [&](int branch) {
    return branch_error(node, branch).empty() ? branches[branch].finish(sides) : Plan();
  };
  step.kernel = make_if_kernel(finish(0), finish(1));
  add_last_step(std::move(step), outputs_of(node), on_device);
}

}  // namespace treadle::core
