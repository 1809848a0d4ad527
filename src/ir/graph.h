#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attrs.h"
#include "ir/op_def.h"
#include "ir/type.h"

namespace treadle::core {

class Graph;
class Node;

// An SSA value: a node's output or a graph's parameter.
class Value {
 public:
  Type type;
  // The source's name for this tensor, if it has one. Only a label.
  std::string name;

  Graph& graph() const { return *graph_; }
  Node* producer() const { return producer_; }  // null for a parameter
  Node* producer(OpHandle op) const;            // null unless it is this op
  int index() const { return index_; }          // among the producer's outputs or the graph's parameters

  std::span<Node* const> users() const { return std::span(users_).subspan(gone_users_); }  // once per use
  bool is_result() const { return result_uses_ > 0; }
  bool is_used() const { return is_result() || !users().empty(); }
  Node* only_user() const;  // null unless it has exactly one use, and that by a node

  DType dtype() const { return type.dtype; }
  int rank() const { return type.rank(); }
  const Dims& dims() const { return type.dims(); }
  const Tensor* constant() const { return type.constant ? &type.constant : nullptr; }

 private:
  friend class Graph;
  friend class Node;
  Graph* graph_ = nullptr;
  Node* producer_ = nullptr;
  int index_ = 0;
  int result_uses_ = 0;
  std::vector<Node*> users_;
  size_t gone_users_ = 0;  // at the front, where passes take them off a value of thousands one by one
};

using Values = std::vector<Value*>;
using Regions = std::vector<std::unique_ptr<Graph>>;

// Something that a shape rule needs and could not prove. It is checked when sizes are bound.
struct SizeCheck {
  enum Kind : uint8_t { kEqual, kAtLeast, kBroadcastable } kind;
  Dim a, b;
};

class Node {
 public:
  Attrs attrs;
  // Names of the source nodes that this one stands for, the main one first.
  std::vector<std::string> sources;
  // Set by inference. A dynamic node has a size or rank that is not an expression of earlier sizes, so its shape
  // rule runs again on concrete shapes when it is reached.
  std::vector<SizeCheck> checks;
  bool is_dynamic = false;

  Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  const OpDef& op() const { return *op_; }
  bool is(OpHandle op) const { return op_->name == op.name; }
  bool is_any(std::initializer_list<OpHandle> ops) const;
  Graph& graph() const { return *graph_; }
  // An erased node stays allocated until Graph::sweep, so a pass may erase what it has yet to visit.
  bool is_erased() const { return erased_; }

  const Values& inputs() const { return inputs_; }
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  void set_input(size_t index, Value* value);  // grows the list if need be
  void set_inputs(const Values& values);

  int output_count() const { return static_cast<int>(outputs_.size()); }
  Value* output(size_t index = 0) const { return outputs_[index].get(); }
  Values outputs() const;
  void resize_outputs(size_t count);  // those dropped must be unused

  // A region reads nothing from outside but its parameters.
  int region_count() const { return static_cast<int>(regions_.size()); }
  Graph& region(size_t index = 0) const { return *regions_[index]; }

  void add_sources(const Node& other);
  // "encoder/conv1 (Conv)", for messages.
  std::string label() const;

 private:
  friend class Graph;
  const OpDef* op_ = nullptr;
  Graph* graph_ = nullptr;
  bool erased_ = false;
  std::list<Node>::iterator position_;
  Values inputs_;
  std::vector<std::unique_ptr<Value>> outputs_;
  Regions regions_;
};

// Nodes in an order in which they can run. Make them through Builder.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Values params() const;
  int param_count() const { return static_cast<int>(params_.size()); }
  Value* param(size_t index) const { return params_[index].get(); }
  Value* add_param(Type type, std::string name = {});
  Value* insert_param(size_t index, Type type);
  std::unique_ptr<Value> erase_param(size_t index);  // it must be unused

  const Values& results() const { return results_; }
  void set_results(const Values& values);

  // A snapshot, so the graph may change while it is walked.
  std::vector<Node*> nodes() const;
  // Inserts a node without outputs or inference, before `before` or at the end. Checks the number of inputs and
  // regions and the attributes' names and kinds, and fills in defaults.
  Node& insert(Node* before, const OpDef& op, const Values& inputs, const Attrs& attrs, Regions regions = {});
  // Redirects every use, results included. `to` inherits the name if it has none.
  void replace(Value* from, Value* to);
  void erase(Node& node);  // its outputs must be unused
  // Erases what no result depends on, in regions too. True if there was any.
  bool erase_dead();
  // Restores a valid order after a rewrite has made a node read a later one. Stable; throws on a cycle.
  void sort();
  // Frees erased nodes, in regions too.
  void sweep();

  // Shares constants and symbols with the original.
  std::unique_ptr<Graph> clone() const;

 private:
  std::vector<std::unique_ptr<Value>> params_;
  std::list<Node> nodes_, erased_;
  Values results_;
};

// Calls `visit` on every node in order, and after each on those of its regions.
void for_each_node(const Graph& graph, const std::function<void(Node&)>& visit);

// One line per node, with types; for tests and debugging.
std::string to_string(const Graph& graph);

}  // namespace treadle::core
