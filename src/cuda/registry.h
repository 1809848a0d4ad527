#pragma once

#include <memory>
#include <string_view>

#include "cuda/target.h"

// How kernels and rewrites join the back end: each file holds static instances of these registrations.
namespace treadle::core::cuda {

// Null leaves the node to the host.
using KernelFactory = std::unique_ptr<Kernel> (*)(const Node& node, Target& target);

// One factory per op.
struct KernelRegistration {
  KernelRegistration(std::string_view op, KernelFactory factory);
};

// The factory of a kernel that takes every node of its op.
template <class K>
std::unique_ptr<Kernel> make_kernel(const Node& node, Target& target) {
  return std::make_unique<K>(node, target);
}

// When a lowering step runs. A step is given the outermost graph, and visits regions itself.
enum class LoweringPhase : uint8_t {
  loops,     // the engine file's ops, with every 16-bit float widened to float32
  cells,     // the same, once `loops` is done
  fused,     // with FusedConv, FusedPool and Dense, layouts propagated; still float32
  narrowed,  // with the precision applied; elementwise ops are not grouped yet
  last,
};

using LoweringStep = void (*)(Graph& graph, Target& target);

// Steps of one stage run in no fixed order.
struct LoweringRegistration {
  LoweringRegistration(LoweringPhase stage, LoweringStep step);
};

// An op that gains from 16-bit operands. In fp16 and bf16 the precision pass gives it `inputs` in the narrow type;
// its other inputs, and its outputs after the first, stay float32. If the op has a dtype attribute "to", that is the
// type of output 0, and the pass sets it to the narrow type or to float32, whichever the readers want. Otherwise the
// shape rule decides, and a Cast follows where need be.
struct NarrowOp {
  std::string_view op;
  uint32_t inputs = 1;
  // Whether the kernel would sooner read this input as float32, where that is what there is, than after a Cast.
  bool (*reads_float32)(const Node& node, int input) = nullptr;
};

struct NarrowRegistration {
  explicit NarrowRegistration(const NarrowOp& op);
};

KernelFactory find_factory(std::string_view op);      // null if there is none
const NarrowOp* find_narrow_op(std::string_view op);  // likewise
void run_steps(LoweringPhase stage, Graph& graph, Target& target);

}  // namespace treadle::core::cuda
