// Whatever is known when the model is built: constants, sizes and the branches taken.
#include <algorithm>

#include "ir/inference.h"
#include "ops/control_flow.h"
#include "passes/rewrite.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

bool fold_constants(Site& at) {
  const Node& node = at.node;
  if (node.is(op::Const)) return false;
  Values constants;
  for (const Value* output : node.outputs())
    constants.push_back(output->constant() && output->is_used() ? at.b.constant(*output->constant()) : nullptr);
  if (std::ranges::any_of(constants, std::identity())) return at.replace(constants);

  if (!std::ranges::all_of(node.inputs(), [](const Value* input) { return !input || input->constant(); })) return false;
  const auto tensors = fold(node);
  if (!tensors) return false;
  for (size_t i = 0; i < constants.size(); ++i) constants[i] = at.b.constant((*tensors)[i]);
  return at.replace(constants);
}

bool reads_origins(const Site& at) {
  const Ints& axes = at.node.attrs.ints("axes");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Value* input = at.node.input(i);
    if (!input->type.has_rank()) continue;
    const Dim& size = input->type.dim(axes[i]);
    const SymbolOrigins::Origin* origin = size.symbol_id() ? at.walk.origins.find(size) : nullptr;
    if (!origin || origin->value != input) return false;
  }
  return true;
}

// Arithmetic on shapes becomes one node, which no longer waits for the tensors that were measured.
bool fold_sizes(Site& at) {
  if (at.node.is(op::Const) || (at.node.is(op::Sizes) && reads_origins(at))) return false;
  Values sizes;
  for (const Value* output : at.node.outputs())
    sizes.push_back(output->type.contents && output->is_used() ? at.sizes_like(output->type) : nullptr);
  return std::ranges::any_of(sizes, std::identity()) && at.replace(sizes);
}

bool inline_known_branch(Site& at) {
  if (!at.node.is(op::If)) return false;
  const auto condition = scalar_of(at.node.input(0));
  if (!condition) return false;
  const int branch = *condition != 0 ? 0 : 1;
  // A branch that cannot run stays, to fail only if the graph around it runs.
  if (!branch_error(at.node, branch).empty()) return false;
  return at.replace(at.b.inline_region(at.node.region(branch), branch_arguments(at.node, branch)));
}

bool has_idle_argument(const Node& node, int branch) {
  const Values arguments = branch_arguments(node, branch);
  for (size_t i = 0; i < arguments.size(); ++i)
    if (!node.region(branch).param(i)->is_used() || arguments[i]->constant()) return true;
  return false;
}

// Drops the outputs and arguments that nothing reads, and moves constant arguments inside.
bool prune_branches(Site& at) {
  const Node& node = at.node;
  if (!node.is(op::If) || node.input(0)->constant()) return false;
  Values used = node.outputs();
  std::erase_if(used, [](const Value* output) { return !output->is_used(); });
  if (std::ssize(used) == node.output_count() && !has_idle_argument(node, 0) && !has_idle_argument(node, 1))
    return false;

  const auto pruned = [&](int branch) {
    return [&, branch](Builder& b) {
      require(branch_error(node, branch).empty(), "{}", branch_error(node, branch));
      const Values all = b.inline_region(node.region(branch), branch_arguments(node, branch));
      Values results;
      for (const Value* output : used) results.push_back(all[output->index()]);
      return results;
    };
  };
  const Values outputs = build_if(at.b, node.input(0), pruned(0), pruned(1));
  Values replacements(node.output_count());
  for (size_t i = 0; i < used.size(); ++i) replacements[used[i]->index()] = outputs[i];
  return at.replace(replacements);
}

}  // namespace

Rewrites folding_rewrites() {
  return {{"fold_constants", fold_constants},
          {"fold_sizes", fold_sizes},
          {"inline_known_branch", inline_known_branch},
          {"prune_branches", prune_branches}};
}

}  // namespace treadle::core::passes
