#pragma once

#include <functional>
#include <unordered_set>

#include "ir/graph.h"

namespace treadle::core::lower {

// An op that gains from 16-bit operands. In fp16 and bf16 it is given `inputs` in the narrow type; its other inputs,
// and its outputs after the first, stay float32. If the op has a dtype attribute "to", that is the type of output 0,
// and is set to the narrow type or to float32, whichever the readers want. Otherwise the shape rule decides, and a Cast
// follows where need be.
struct NarrowOp {
  std::string_view op;
  uint32_t inputs = 1;
  // Whether the kernel would sooner read this input as float32, where that is all there is, than after a Cast.
  bool (*reads_float32)(const Node& node, int input) = nullptr;
};

struct PrecisionPolicy {
  Precision precision;
  const std::vector<std::string>& keep_fp32;          // source nodes
  const NarrowOp* (*narrow_op)(std::string_view op);  // the back end's; null if it has none
};

using NodeSet = std::unordered_set<const Node*>;

// float16 for fp16, bfloat16 for bf16, and otherwise float32.
constexpr DType narrow_dtype(Precision precision) {
  return precision == Precision::fp16 ? DType::f16 : precision == Precision::bf16 ? DType::bf16 : DType::f32;
}

// The values, regions included, whose rounding could change an integer, a size or which way control flows.
std::unordered_set<const Value*> find_exact_values(const Graph& graph);

// Applies a precision to a graph that computes in float32, and gives the nodes that must stay in fp32. In fp16 and
// bf16, a tensor becomes narrow only if a NarrowOp reads or writes it, directly or through ops that merely move data;
// all other arithmetic stays in float32, between Casts that join elementwise groups.
NodeSet apply_precision(Graph& graph, const PrecisionPolicy& policy);

}  // namespace treadle::core::lower
