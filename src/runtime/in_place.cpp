#include "runtime/in_place.h"

#include <algorithm>
#include <unordered_set>

namespace treadle::core {
namespace {

bool is_read_after(const Node& scatter) {
  // What may share the buffer: a view does, and so may the result of a loop or a branch.
  std::unordered_set<const Value*> aliases{scatter.input(0)};
  const auto is_alias = [&](const Value* value) { return aliases.contains(value); };
  bool is_after = false;
  for (const Node* node : scatter.graph().nodes()) {
    if (node == &scatter) {
      if (is_alias(node->input(1)) || is_alias(node->input(2))) return true;
      is_after = true;
    } else if (!node->op().has(kShapeOnly) && std::ranges::any_of(node->inputs(), is_alias)) {
      if (is_after) return true;
      if (!node->op().has(kView) && node->region_count() == 0) continue;
      for (const Value* output : node->outputs()) aliases.insert(output);
    }
  }
  return std::ranges::any_of(scatter.graph().results(), is_alias);
}

}  // namespace

std::vector<const Node*> scatters_in_place(const Value* param, const Value* result) {
  std::vector<const Node*> scatters;
  for (const Value* value = result; value != param; value = scatters.back()->input(0)) {
    const Node* node = value->producer();
    if (!node || !node->is_any({op::ScatterND, op::ScatterElements}) || node->is_dynamic || is_read_after(*node))
      return {};
    scatters.push_back(node);
  }
  return scatters;
}

}  // namespace treadle::core
