#include "import/tensorflow/source_node.h"

#include <algorithm>
#include <numeric>

#include "import/tensorflow/tensors.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {

Edge Edge::resolved() const {
  Edge edge = *this;
  while (!edge.node->forwards.empty()) {
    const Edges& forwards = edge.node->forwards;
    require(static_cast<size_t>(edge.index) < forwards.size(), "{} ({}) has no output {} that can be read",
            edge.node->name, edge.node->op, edge.index);
    edge = forwards[edge.index];
  }
  return edge;
}

SourceNode* Edge::from(std::string_view op) const { return node && node->op == op ? node : nullptr; }

Tensor Edge::constant() const { return from("Const") ? to_tensor(node->at("value").tensor()) : Tensor(); }

bool Edge::is_constant(const Ints& elements) const {
  const Tensor tensor = constant();
  return tensor && tensor.count() == std::ssize(elements) &&
         tensor.doubles() == Floats(elements.begin(), elements.end());
}

bool SourceNode::is_any(std::initializer_list<std::string_view> ops) const {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

const schema::AttrValue* SourceNode::find(std::string_view attr) const {
  if (!def) return nullptr;
  for (const auto& entry : def->attr()) {
    if (entry.key() != attr) continue;
    require(entry.value().placeholder().empty(), "{}: the attribute {} is left to its function's caller", name, attr);
    return &entry.value();
  }
  return nullptr;
}

const schema::AttrValue& SourceNode::at(std::string_view attr) const {
  const schema::AttrValue* value = find(attr);
  require(value != nullptr, "{} ({}) lacks the attribute {}", name, op, attr);
  return *value;
}

int64_t SourceNode::integer(std::string_view attr, int64_t fallback) const {
  return overrides.find(attr) || find(attr) ? integer(attr) : fallback;
}

int64_t SourceNode::integer(std::string_view attr) const {
  return overrides.find(attr) ? overrides.integer(attr) : at(attr).i();
}

double SourceNode::real(std::string_view attr, double fallback) const { return find(attr) ? at(attr).f() : fallback; }

bool SourceNode::flag(std::string_view attr, bool fallback) const {
  if (overrides.find(attr)) return overrides.flag(attr);
  return find(attr) ? at(attr).b() : fallback;
}

std::string SourceNode::text(std::string_view attr, std::string_view fallback) const {
  if (overrides.find(attr)) return overrides.text(attr);
  return find(attr) ? at(attr).s() : std::string(fallback);
}

Ints SourceNode::ints(std::string_view attr) const {
  if (overrides.find(attr)) return overrides.ints(attr);
  const schema::AttrValue* value = find(attr);
  return value ? Ints(value->list().i().begin(), value->list().i().end()) : Ints();
}

Floats SourceNode::reals(std::string_view attr) const {
  const auto& values = at(attr).list().f();
  return {values.begin(), values.end()};
}

std::vector<std::string> SourceNode::texts(std::string_view attr) const {
  const auto& values = at(attr).list().s();
  return {values.begin(), values.end()};
}

DType SourceNode::dtype(std::string_view attr, DType fallback) const { return find(attr) ? dtype(attr) : fallback; }

DType SourceNode::dtype(std::string_view attr) const { return to_dtype(at(attr).type()); }

std::optional<Ints> SourceNode::sizes(std::string_view attr) const {
  return find(attr) ? to_sizes(at(attr).shape()) : std::nullopt;
}

SourceNodes nodes_of(const Edges& edges) {
  SourceNodes nodes;
  for (const Edge& edge : edges) nodes.push_back(edge.node);
  return nodes;
}

bool is_iota(Edge edge) {
  if (const SourceNode* range = edge.from("Range"))
    return range->input(0).is_constant({0}) && range->input(2).is_constant({1});
  const Tensor tensor = edge.constant();
  if (!tensor || tensor.rank() != 1) return false;
  Ints counting(tensor.count());
  std::iota(counting.begin(), counting.end(), 0);
  return tensor.ints() == counting;
}

}  // namespace treadle::core::tensorflow
