#include <algorithm>

#include "lower/lower.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {
namespace {

bool is_narrow(const Value* value) { return value && (value->dtype() == DType::f16 || value->dtype() == DType::bf16); }

// Never folded: types are not consistent until all is widened.
Value* add_cast(Builder& b, Value* x, DType to) { return b.node("Cast", {x}, {{"to", to}}).output(); }

// Leaves the value narrow, and has its users read a wide copy. `next` comes before all of them.
void widen_uses(Value* value, Builder next) {
  Value* wide = add_cast(next, value, DType::f32);
  value->graph().replace(value, wide);
  wide->producer()->set_input(0, value);
}

void widen_nodes(Graph& graph) {
  for (Node* node : graph.nodes()) {
    for (int i = 0; i < node->region_count(); ++i) widen_nodes(node->region(i));
    if (node->output_count() == 0 || !is_narrow(node->output())) continue;
    Builder b(*node);
    if (node->is(op::Const)) {
      replace_node(*node, b.constant(node->output()->constant()->converted(DType::f32)));
    } else if (node->is(op::ListNew)) {
      node->attrs.set({"dtype", DType::f32});
    } else if (node->is(op::Cast) || node->is(op::BitCast)) {  // the rounding is what the model asked for
      Value* narrow = b.copy(*node, node->inputs()).output();
      replace_node(*node, add_cast(b, narrow, DType::f32));
    }
  }
}

// Whether a narrow value is seen as bits, which a round trip through float32 may change.
bool reads_narrow_bits(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) {
    for (int i = 0; i < node->region_count(); ++i) {
      if (reads_narrow_bits(node->region(i))) return true;
    }
    return node->is(op::BitCast) && is_narrow(node->input(0));
  });
}

}  // namespace

void widen(Graph& graph) {
  const auto is_narrow_list = [](const Value* value) { return is_narrow(value) && value->type.is_list; };
  if (reads_narrow_bits(graph) || std::ranges::any_of(graph.results(), is_narrow_list)) return;
  std::vector<DType> result_dtypes;
  for (const Value* result : graph.results()) result_dtypes.push_back(is_narrow(result) ? result->dtype() : DType::f32);

  widen_nodes(graph);
  for (Value* param : graph.params()) {
    const std::vector<Node*> nodes = graph.nodes();
    if (is_narrow(param)) widen_uses(param, nodes.empty() ? Builder(graph) : Builder(*nodes.front()));
  }
  Builder b(graph);
  Values results = graph.results();
  for (size_t i = 0; i < results.size(); ++i) {
    if (result_dtypes[i] != DType::f32) results[i] = add_cast(b, results[i], result_dtypes[i]);
  }
  graph.set_results(results);
  rewrite_graphs(graph, [](Graph&) {});
}

}  // namespace treadle::core::lower
