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

// Steps of one phase run in no fixed order.
struct LoweringRegistration {
  LoweringRegistration(LoweringPhase phase, LoweringStep step);
};

using lower::NarrowOp;

struct NarrowRegistration {
  explicit NarrowRegistration(const NarrowOp& op);
};

KernelFactory find_factory(std::string_view op);      // null if there is none
const NarrowOp* find_narrow_op(std::string_view op);  // likewise
void run_steps(LoweringPhase phase, Graph& graph, Target& target);

}  // namespace treadle::core::cuda
