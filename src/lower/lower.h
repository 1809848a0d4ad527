#pragma once

#include <functional>

#include "ir/graph.h"

// The steps that back ends call from Backend::lower, in the order given here; any may be left out. Each covers
// regions, keeps the types of the graph's ports and the nodes' sources, and leaves no dead nodes.
namespace treadle::core::lower {

// Computes in float32 whatever was float16 or bfloat16, with a Cast at each such port.
void widen(Graph& graph);

// For float32, float16 and bfloat16 operands of known rank:
//  - Conv and ConvTranspose with one or two spatial axes and constant weights and bias become FusedConv, as do most
//    Convs with three; pools with one or two become FusedPool, and a MatMul by a constant matrix becomes Dense;
//  - the Transposes around them move through other ops until they cancel, and those that move only axes of size 1
//    become views;
//  - biases, residuals and activations join the GEMM before them.
void fuse_gemms(Graph& graph);

// A FusedConv of one group and at most `max_channels` input channels reads channels-first data as it is, in place
// of a Transpose.
void read_planar_inputs(Graph& graph, int64_t max_channels);

// A maximum over disjoint blocks of 2x2, 2x1 or 1x2 joins the FusedConv before it, if that has one group and no
// residual.
void fuse_pools(Graph& graph);

// Every Unary, Binary, Where and Cast node that `accepts` becomes an Elementwise group or part of one, and Slices
// along the last axis that only groups read become their loads. Left alone are nodes of unknown rank, and those that
// give a few integers or bools from a few integers or bools (sizes, counters), which the runtime may keep on the host.
void group_elementwise(Graph& graph, const std::function<bool(const Node&)>& accepts);

}  // namespace treadle::core::lower
