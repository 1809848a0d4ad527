#include "ir/graph.h"

#include <algorithm>
#include <unordered_map>

namespace treadle::core {
namespace {

void check_arity(const OpDef& op, const Values& inputs, size_t regions) {
  const auto count = std::ssize(inputs);
  require(count <= op.max_inputs, "{} takes at most {} inputs, but has {}", op.name, op.max_inputs, count);
  // Ops with regions lay out their own ports, some of which are optional.
  const int64_t needed =
      op.max_inputs == kVariadic && op.regions == 0 ? std::max<int64_t>(count, op.min_inputs) : op.min_inputs;
  for (int64_t i = 0; i < needed; ++i) require(i < count && inputs[i], "{} lacks its input {}", op.name, i);
  require(regions == static_cast<size_t>(op.regions), "{} takes {} regions, but has {}", op.name, op.regions, regions);
}

Attrs with_defaults(const OpDef& op, const Attrs& given) {
  Attrs attrs = op.attrs;
  for (const Attr& attr : given.all()) {
    const Attr* declared = op.attrs.find(attr.name);
    require(declared != nullptr, "{} has no attribute '{}'", op.name, attr.name);
    const auto* integer = std::get_if<int64_t>(&attr.value);
    if (integer && std::holds_alternative<double>(declared->value)) {
      attrs.set({attr.name, static_cast<double>(*integer)});
      continue;
    }
    require(declared->value.index() == attr.value.index(), "{}'s attribute '{}' is of the wrong kind", op.name,
            attr.name);
    attrs.set(attr);
  }
  return attrs;
}

// Passes go through a graph in order, forwards or backwards, and so through its results. Searching outwards from the
// last one found keeps them linear however many results there are.
void replace_nearby(Values& values, const Value* from, Value* to, int count) {
  thread_local size_t last = 0;
  const size_t size = values.size();
  for (size_t step = 0, start = last; count > 0 && step < size; ++step) {
    const size_t at = (step % 2 == 0 ? start + step / 2 : start + size - 1 - step / 2) % size;
    if (values[at] != from) continue;
    values[at] = to;
    last = at;
    --count;
  }
}

}  // namespace

Graph::Graph() = default;
Graph::~Graph() = default;

Values Graph::params() const {
  Values values;
  for (const auto& param : params_) values.push_back(param.get());
  return values;
}

Value* Graph::add_param(Type type, std::string name) {
  Value* value = insert_param(params_.size(), std::move(type));
  value->name = std::move(name);
  return value;
}

Value* Graph::insert_param(size_t index, Type type) {
  Value* value = params_.insert(params_.begin() + index, std::make_unique<Value>())->get();
  value->type = std::move(type);
  value->graph_ = this;
  for (size_t i = index; i < params_.size(); ++i) params_[i]->index_ = static_cast<int>(i);
  return value;
}

std::unique_ptr<Value> Graph::erase_param(size_t index) {
  require(!params_[index]->is_used(), "a parameter that is still read cannot be erased");
  std::unique_ptr<Value> erased = std::move(params_[index]);
  params_.erase(params_.begin() + index);
  for (size_t i = index; i < params_.size(); ++i) params_[i]->index_ = static_cast<int>(i);
  return erased;
}

void Graph::set_results(const Values& values) {
  for (Value* value : values) require(value && value->graph_ == this, "a graph's result is not one of its values");
  for (Value* value : results_) --value->result_uses_;
  results_ = values;
  for (Value* value : results_) ++value->result_uses_;
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> nodes;
  nodes.reserve(nodes_.size());
  for (const Node& node : nodes_) nodes.push_back(const_cast<Node*>(&node));
  return nodes;
}

Node& Graph::insert(Node* before, const OpDef& op, const Values& inputs, const Attrs& attrs, Regions regions) {
  check_arity(op, inputs, regions.size());
  Attrs complete = with_defaults(op, attrs);
  require(!before || !before->erased_, "a node cannot be inserted before an erased one");
  const auto position = nodes_.emplace(before ? before->position_ : nodes_.end());
  Node& node = *position;
  node.position_ = position;
  node.graph_ = this;
  node.op_ = &op;
  node.attrs = std::move(complete);
  node.regions_ = std::move(regions);
  node.set_inputs(inputs);
  return node;
}

void Graph::replace(Value* from, Value* to) {
  if (from == to) return;
  require(to->graph_ == this, "a value cannot be replaced by one of another graph");
  if (to->name.empty()) to->name = from->name;
  for (Node* user : from->users()) *std::find(user->inputs_.begin(), user->inputs_.end(), from) = to;
  to->users_.insert(to->users_.end(), from->users().begin(), from->users().end());
  from->users_.clear();
  from->gone_users_ = 0;
  replace_nearby(results_, from, to, from->result_uses_);
  to->result_uses_ += from->result_uses_;
  from->result_uses_ = 0;
}

void Graph::erase(Node& node) {
  if (node.erased_) return;
  for (const auto& output : node.outputs_)
    if (output->is_used()) fail("{} is still read and cannot be erased", node.label());
  node.set_inputs({});
  node.erased_ = true;
  erased_.splice(erased_.end(), nodes_, node.position_);
}

bool Graph::erase_dead() {
  bool erased = false;
  const std::vector<Node*> all = nodes();
  for (auto it = all.rbegin(); it != all.rend(); ++it) {
    Node& node = **it;
    if (std::none_of(node.outputs_.begin(), node.outputs_.end(), [](const auto& value) { return value->is_used(); })) {
      erase(node);
      erased = true;
    } else {
      for (const auto& region : node.regions_) erased |= region->erase_dead();
    }
  }
  return erased;
}

void Graph::sort() {
  enum State : uint8_t { kUnseen, kOpen, kPlaced };
  std::unordered_map<const Node*, State> states;
  std::vector<std::pair<Node*, size_t>> stack;
  for (Node* root : nodes()) {
    if (states[root] == kUnseen) stack.emplace_back(root, 0);
    while (!stack.empty()) {
      auto& [node, next] = stack.back();
      states[node] = kOpen;
      if (next == node->inputs_.size()) {
        states[node] = kPlaced;
        nodes_.splice(nodes_.end(), nodes_, node->position_);
        stack.pop_back();
      } else if (const Value* input = node->inputs_[next++]; input && input->producer_) {
        if (states[input->producer_] == kOpen) fail("the graph has a cycle through {}", node->label());
        if (states[input->producer_] == kUnseen) stack.emplace_back(input->producer_, 0);
      }
    }
  }
}

void Graph::sweep() {
  erased_.clear();
  for (Node& node : nodes_)
    for (const auto& region : node.regions_) region->sweep();
}

void for_each_node(const Graph& graph, const std::function<void(Node&)>& visit) {
  for (Node* node : graph.nodes()) {
    visit(*node);
    for (int i = 0; i < node->region_count(); ++i) for_each_node(node->region(i), visit);
  }
}

std::unique_ptr<Graph> Graph::clone() const {
  auto graph = std::make_unique<Graph>();
  std::unordered_map<const Value*, Value*> copies{{nullptr, nullptr}};
  const auto copies_of = [&](Values values) {
    for (Value*& value : values) value = copies.at(value);
    return values;
  };
  for (const auto& param : params_) copies[param.get()] = graph->add_param(param->type, param->name);
  for (const Node& node : nodes_) {
    Regions regions;
    for (const auto& region : node.regions_) regions.push_back(region->clone());
    Node& copy = graph->insert(nullptr, node.op(), copies_of(node.inputs_), node.attrs, std::move(regions));
    copy.sources = node.sources;
    copy.checks = node.checks;
    copy.is_dynamic = node.is_dynamic;
    copy.resize_outputs(node.output_count());
    for (int i = 0; i < node.output_count(); ++i) {
      copy.output(i)->type = node.output(i)->type;
      copy.output(i)->name = node.output(i)->name;
      copies[node.output(i)] = copy.output(i);
    }
  }
  graph->set_results(copies_of(results_));
  return graph;
}

}  // namespace treadle::core
