#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attrs.h"

namespace treadle::core::tensorflow {

namespace schema {
class AttrValue;
class NodeDef;
}  // namespace schema

struct SourceNode;

// One output of a node.
struct Edge {
  SourceNode* node = nullptr;
  int index = 0;

  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Edge&) const = default;

  // What it stands for, past every node that forwards.
  Edge resolved() const;
  // The node, if the edge exists and comes from this op.
  SourceNode* from(std::string_view op) const;
  // The value, if the edge comes from a Const.
  Tensor constant() const;
  bool is_constant(const Ints& elements) const;
};

using Edges = std::vector<Edge>;

struct Use {
  SourceNode* user;  // null for an output of the model
  int output;
};

// Where a node runs: at the top of the graph, in a loop or in one branch of a choice.
struct Context {
  const Context* parent = nullptr;
  int depth = 0;
  bool is_loop = false;
  Edge selector;  // a loop's condition, or the bool or index that picks a branch
  int side = 0;   // the selector's value in this branch
};

// Ops that the importer makes. No op of TensorFlow's has parentheses in its name.
inline constexpr std::string_view kInput = "(input)";
inline constexpr std::string_view kLoopVariable = "(variable)";  // (first value, next value)
inline constexpr std::string_view kLoopExit = "(exit)";          // (variable, condition)
inline constexpr std::string_view kChoice = "(choice)";          // (selector, each branch's value...)

// A node of the source, with its inputs looked up.
struct SourceNode {
  std::string name, op;
  Edges inputs;
  Edges controls;                        // what must run first, without giving a value
  const schema::NodeDef* def = nullptr;  // null if the importer made it
  Attrs overrides;                       // integers, lists of them and texts that replace or add to those of `def`

  Edges forwards;  // if there are any, the node computes nothing and its outputs are these
  const Context* context = nullptr;
  std::vector<const Context*> branches;  // of each output of a Switch, or each side of a choice
  std::vector<Use> uses;                 // those that the model's outputs need

  Edge input(size_t index) const { return index < inputs.size() ? inputs[index] : Edge{}; }
  Edge output(size_t index = 0) { return {this, static_cast<int>(index)}; }
  bool is_any(std::initializer_list<std::string_view> ops) const;

  // Files may leave out an attribute that has its default value.
  const schema::AttrValue* find(std::string_view attr) const;
  const schema::AttrValue& at(std::string_view attr) const;  // throws if it is absent
  int64_t integer(std::string_view attr, int64_t fallback) const;
  int64_t integer(std::string_view attr) const;
  double real(std::string_view attr, double fallback) const;
  bool flag(std::string_view attr, bool fallback = false) const;
  std::string text(std::string_view attr, std::string_view fallback = {}) const;
  Ints ints(std::string_view attr) const;
  Floats reals(std::string_view attr) const;
  std::vector<std::string> texts(std::string_view attr) const;
  DType dtype(std::string_view attr, DType fallback) const;
  DType dtype(std::string_view attr) const;
  // With -1 for a dynamic dimension; nothing if it is absent or has no rank.
  std::optional<Ints> sizes(std::string_view attr) const;
};

using SourceNodes = std::vector<SourceNode*>;

SourceNodes nodes_of(const Edges& edges);

// Whether the edge is 0, 1, 2 and so on: a Range, or a constant.
bool is_iota(Edge edge);

}  // namespace treadle::core::tensorflow
