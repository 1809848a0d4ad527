#include "streaming/time_axis.h"

#include <algorithm>

#include "ops/axis_mapping.h"
#include "ops/control_flow.h"
#include "ops/recurrent.h"
#include "streaming/place.h"
#include "streaming/rows.h"

namespace treadle::core::streaming {
namespace {

std::optional<Dim> input_symbol(const Graph& graph, const Dim& size) {
  for (const Dim& symbol : size.symbols())
    for (const Value* input : graph.params())
      if (input->type.has_rank() && std::ranges::count(input->dims(), symbol) > 0) return symbol;
  return std::nullopt;
}

// The sequence that a recurrence steps through, if the node is one.
const Value* stepped_input(const Node& node) {
  if (is_recurrent(node)) return node.input(kRecurrentX);
  if (!node.is(op::Loop)) return nullptr;
  const LoopPorts ports = LoopPorts::of(node);
  return ports.sliced.empty() || !ports.sliced[0].value->type.has_rank() ? nullptr : ports.sliced[0].value;
}

// The sizes of the first input's axes along which order matters.
Dims ordered_sizes(const Node& node) {
  const Value* x = node.input(0);
  if (!x || !x->type.has_rank()) return {};
  const AxisMapping mapping(node);
  Dims sizes;
  for (int axis = 0; axis < x->rank(); ++axis) {
    const AxisFlow& flow = mapping.flow(0, axis);
    if (node.is(op::Slice) && goes_straight_through(flow)) continue;
    if (flow.kind == AxisFlow::kWindow || flow.kind == AxisFlow::kCausal) sizes.push_back(x->dims()[axis]);
  }
  return sizes;
}

}  // namespace

std::optional<Dim> find_time(const Graph& graph) {
  std::optional<Dim> windowed;
  for (const Node* node : graph.nodes()) {
    if (const Value* x = stepped_input(*node); x && x->type.has_rank()) {
      if (const std::optional<Dim> symbol = input_symbol(graph, x->dims()[0])) return symbol;
    } else if (!windowed) {
      Dims sizes = ordered_sizes(*node);
      std::erase_if(sizes, [](const Dim& dim) { return dim.is_constant(); });
      if (sizes.size() == 1) windowed = input_symbol(graph, sizes[0]);
    }
  }
  return windowed;
}

Dim require_time(const Graph& graph) {
  if (const std::optional<Dim> time = find_time(graph)) return *time;
  for (const Node* node : graph.nodes()) {
    const Dims sizes = ordered_sizes(*node);
    require(std::ranges::count_if(sizes, [](const Dim& dim) { return !dim.is_constant(); }) < 2,
            "{} has windows along {}, and either may be time; fix the other with a shape", node->label(), sizes);
  }
  // Any of the dynamic dimensions may be meant, so one along which the model mixes is the one to judge it by.
  for (const Value* input : graph.params()) {
    const Dims dims = input->type.shape.value_or(Dims());
    const auto is_mixed = [&](const Dim& dim) { return !dim.is_constant() && !follow_rows(graph, dim); };
    if (const auto mixed = std::find_if(dims.rbegin(), dims.rend(), is_mixed); mixed != dims.rend()) return *mixed;
  }
  const auto is_ordered = [](const Node* node) {
    return stepped_input(*node) || (!node->is(op::Slice) && !ordered_sizes(*node).empty());
  };
  for (const Value* input : graph.params()) {
    const Dims dims = input->type.shape.value_or(Dims());
    const auto last = std::find_if(dims.rbegin(), dims.rend(), [](const Dim& dim) { return !dim.is_constant(); });
    if (last == dims.rend()) continue;
    const bool may_be_batch = last + 1 == dims.rend();
    if (!may_be_batch || (dims.size() <= 2 && std::ranges::none_of(graph.nodes(), is_ordered))) return *last;
  }
  fail(
      "it has no dynamic dimension for time. If its length is fixed, free it with a shape; if it passes its state in "
      "and out, tie those");
}

}  // namespace treadle::core::streaming
