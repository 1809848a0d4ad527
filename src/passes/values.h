#pragma once

#include <functional>
#include <optional>

#include "ir/graph.h"

// Questions about values and nodes that several rewrites ask.
namespace treadle::core::passes {

bool is_used(const Node& node);
// False for constants and sizes, which many unrelated source nodes share.
bool does_work(const Node& node);
// The producer, if it is this op and nothing but one node reads the value.
Node* private_producer(const Value* value, OpHandle op);

// The nodes that `roots` need, in an order in which they can run, short of the values that are given.
std::vector<Node*> cone_of(const Values& roots, const std::function<bool(const Value*)>& is_given);
// Whether any of the values is computed from one of the nodes.
bool depends_on(const Values& values, const std::vector<const Node*>& nodes);

bool is_tensor_with_rank(const Value* value);
bool has_one_element(const Value* value);
// Both have a rank, and their sizes are equal as written.
bool same_shape(const Value* a, const Value* b);

// The number in a constant of one element.
std::optional<double> scalar_of(const Value* value);
// The expression in an integer tensor of one element.
std::optional<Dim> contents_of(const Value* value);
// The number that every element equals, as in a fill of any shape.
std::optional<double> splat_of(const Value* value);
std::optional<Ints> constant_ints(const Value* value);

// An operand of a node that has two, and the other one.
struct Operand {
  Value *value, *other;
  int index;
};
// The last of the node's two operands that is a constant.
std::optional<Operand> constant_operand(const Node& node);

// Whether it is int32 or int64, which hold any size.
bool is_index_type(DType dtype);
Value* skip_views(Value* value);
// Also skips casts between those two types.
Value* skip_views_and_casts(Value* value);

// What an Expand or a Tile repeats, if broadcasting would repeat it in the same way.
Value* before_broadcast(const Value* value);

// A Transpose's permutation, spelled out.
std::optional<Ints> permutation_of(const Node& transpose);
// The axis of a Transpose's or a view's input that becomes `axis` of its output, whole.
std::optional<int> axis_before(const Node& node, int axis);
// Whether the node is a Transpose or a view, between known ranks.
bool only_rearranges(const Node& node);

}  // namespace treadle::core::passes
