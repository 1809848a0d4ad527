#include "cuda/registry.h"

#include <map>

namespace treadle::core::cuda {
namespace {

struct Registry {
  std::map<std::string_view, KernelFactory> factories;
  std::map<std::string_view, NarrowOp> narrow_ops;
  std::map<LoweringPhase, std::vector<LoweringStep>> steps;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

KernelRegistration::KernelRegistration(std::string_view op, KernelFactory factory) {
  registry().factories.emplace(op, factory);
}

LoweringRegistration::LoweringRegistration(LoweringPhase phase, LoweringStep step) {
  registry().steps[phase].push_back(step);
}

NarrowRegistration::NarrowRegistration(const NarrowOp& op) { registry().narrow_ops.emplace(op.op, op); }

KernelFactory find_factory(std::string_view op) {
  const auto found = registry().factories.find(op);
  return found == registry().factories.end() ? nullptr : found->second;
}

const NarrowOp* find_narrow_op(std::string_view op) {
  const auto found = registry().narrow_ops.find(op);
  return found == registry().narrow_ops.end() ? nullptr : &found->second;
}

void run_steps(LoweringPhase phase, Graph& graph, Target& target) {
  const auto found = registry().steps.find(phase);
  if (found == registry().steps.end()) return;
  for (const LoweringStep step : found->second) step(graph, target);
}

}  // namespace treadle::core::cuda
