#pragma once

#include <functional>
#include <optional>

#include "ir/builder.h"
#include "passes/values.h"

// What the steps of lowering share.
namespace treadle::core::lower {

// Applies `step` to the graph and to each of its regions, then drops dead nodes and infers the types again.
void rewrite_graphs(Graph& graph, const std::function<void(Graph&)>& step);
// The same for a rule that is tried on each node in order.
void rewrite_nodes(Graph& graph, const std::function<void(Node&)>& rule);

// Redirects the uses of the node's one output, and erases the node and whatever only it used.
void replace_node(Node& node, Value* value);

// Those by nodes that read more than its shape.
size_t data_uses(const Value* value);

using passes::constant_ints;
bool same_shape(const Value* a, const Value* b);  // provably

// The permutation of the Transpose that gives this value, if one does and the rank is known.
std::optional<Ints> permutation_of(const Value* value);
// Whether transposing these sizes leaves the data as it is, since it reorders only axes of size 1.
bool keeps_order(const Dims& dims, const Ints& perm);

// The parts of fuse_gemms(), for one graph without its regions.
void convert_gemm(Node& node);
void sink_transposes(Graph& graph);
void transpose_to_view(Node& node);
void fuse_epilogue(Node& node);

// A ConvTranspose of channels-last `x` as a FusedConv and a depth-to-space; null if its pads are not yet known.
Value* convolve_by_phases(Builder& builder, const Node& node, Value* x);
// A Conv of three spatial axes as a FusedConv over its frames; null if its pads or its depth do not allow that.
Value* convolve_by_frames(Builder& builder, const Node& node);

}  // namespace treadle::core::lower
