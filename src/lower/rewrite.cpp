#include "lower/rewrite.h"

#include <algorithm>

#include "ir/inference.h"

namespace treadle::core::lower {
namespace {

void visit(Graph& graph, const std::function<void(Graph&)>& step) {
  for (const Node* node : graph.nodes()) {
    for (int i = 0; i < node->region_count(); ++i) visit(node->region(i), step);
  }
  step(graph);
}

}  // namespace

void rewrite_graphs(Graph& graph, const std::function<void(Graph&)>& step) {
  graph.erase_dead();
  visit(graph, step);
  graph.erase_dead();
  graph.sweep();
  infer(graph);
}

void rewrite_nodes(Graph& graph, const std::function<void(Node&)>& rule) {
  rewrite_graphs(graph, [&](Graph& part) {
    for (Node* node : part.nodes()) {
      if (!node->is_erased()) rule(*node);
    }
  });
}

void replace_node(Node& node, Value* value) {
  Graph& graph = node.graph();
  graph.replace(node.output(), value);
  std::vector<Node*> pending{&node};
  while (!pending.empty()) {
    Node* dead = pending.back();
    pending.pop_back();
    if (dead->is_erased() || std::ranges::any_of(dead->outputs(), &Value::is_used)) continue;
    for (const Value* input : dead->inputs()) {
      if (input && input->producer()) pending.push_back(input->producer());
    }
    graph.erase(*dead);
  }
}

size_t data_uses(const Value* value) {
  return std::ranges::count_if(value->users(), [](const Node* user) { return !user->op().has(kShapeOnly); });
}

bool same_shape(const Value* a, const Value* b) {
  return a->type.has_rank() && b->type.has_rank() &&
         std::ranges::equal(a->dims(), b->dims(), [](const Dim& x, const Dim& y) { return equal(x, y) == Truth::yes; });
}

std::optional<Ints> permutation_of(const Value* value) {
  const Node* transpose = value ? value->producer(op::Transpose) : nullptr;
  if (!transpose || !transpose->input(0)->type.has_rank()) return std::nullopt;
  const int rank = value->rank();
  const Ints& given = transpose->attrs.ints("perm");
  Ints perm(rank);
  for (int axis = 0; axis < rank; ++axis)
    perm[axis] = given.empty() ? rank - 1 - axis : normalize_axis(given[axis], rank);
  return perm;
}

bool keeps_order(const Dims& dims, const Ints& perm) {
  Ints moved = perm;
  std::erase_if(moved, [&](int64_t axis) { return dims[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

}  // namespace treadle::core::lower
