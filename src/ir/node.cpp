#include <algorithm>

#include "ir/graph.h"

namespace treadle::core {

Node* Value::producer(OpHandle op) const { return producer_ && producer_->is(op) ? producer_ : nullptr; }

Node* Value::only_user() const { return users().size() == 1 && !is_result() ? users()[0] : nullptr; }

Node::Node() = default;
Node::~Node() = default;

bool Node::is_any(std::initializer_list<OpHandle> ops) const { return std::ranges::count(ops, op_->handle()) > 0; }

void Node::set_input(size_t index, Value* value) {
  if (value && value->graph_ != graph_) fail("{} reads a value of another graph", label());
  constexpr size_t kManyUsers = 64;
  if (index >= inputs_.size()) inputs_.resize(index + 1);
  if (Value* old = inputs_[index]; old && old->users().size() > kManyUsers && old->users().front() == this) {
    ++old->gone_users_;
  } else if (old) {
    const auto use = std::find(old->users_.rbegin(), old->users_.rend(), this);
    old->users_.erase(std::next(use).base());
  }
  inputs_[index] = value;
  if (value) value->users_.push_back(this);
}

void Node::set_inputs(const Values& values) {
  const Values wanted = values;  // NOLINT(performance-unnecessary-copy-initialization): may be inputs_ itself
  for (size_t i = 0; i < inputs_.size(); ++i) set_input(i, nullptr);
  inputs_.clear();
  for (size_t i = 0; i < wanted.size(); ++i) set_input(i, wanted[i]);
}

Values Node::outputs() const {
  Values values;
  for (const auto& output : outputs_) values.push_back(output.get());
  return values;
}

void Node::resize_outputs(size_t count) {
  for (; outputs_.size() > count; outputs_.pop_back())
    if (outputs_.back()->is_used()) fail("{} has {} outputs, but a later one is read", label(), count);
  while (outputs_.size() < count) {
    auto value = std::make_unique<Value>();
    value->graph_ = graph_;
    value->producer_ = this;
    value->index_ = output_count();
    outputs_.push_back(std::move(value));
  }
}

void Node::add_sources(const Node& other) {
  if (&other == this) return;
  for (const std::string& source : other.sources)
    if (std::find(sources.begin(), sources.end(), source) == sources.end()) sources.push_back(source);
}

std::string Node::label() const {
  return sources.empty() || sources[0].empty() ? std::string(op_->name) : fmt::format("{} ({})", sources[0], op_->name);
}

}  // namespace treadle::core
