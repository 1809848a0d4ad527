#include "passes/rewrite.h"

#include <algorithm>

#include "ops/compose.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// The positions of the unit sizes that `longer` has beyond `shorter`, if nothing else differs.
std::optional<Ints> extra_unit_axes(const Dims& longer, const Dims& shorter) {
  Ints extra;
  size_t matched = 0;
  for (size_t axis = 0; axis < longer.size(); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched])
      ++matched;
    else if (longer[axis] == 1)
      extra.push_back(static_cast<int64_t>(axis));
    else
      return std::nullopt;
  }
  return matched == shorter.size() ? std::optional(extra) : std::nullopt;
}

// With -1 for the one size that is no constant, if Reshape can always infer it.
std::optional<Ints> constant_target(const Dims& dims) {
  Ints target;
  for (const Dim& dim : dims) target.push_back(dim.is_constant() ? dim.value() : -1);
  const auto inferred = std::ranges::count(target, -1);
  if (inferred > 1 || (inferred == 1 && std::ranges::count(target, 0) > 0)) return std::nullopt;
  return target;
}

}  // namespace

Traversal::Traversal(const Graph& graph, Remarks& remarks) : remarks(remarks) {
  for (const Node* node : graph.nodes()) ahead.insert(node);
  for (Value* param : graph.params()) origins.note(param);
}

void Traversal::leave(const Node& node) {
  ahead.erase(&node);
  for (int i = 0; i < node.output_count() && !node.is_erased(); ++i) origins.note(node.output(i));
}

bool Site::replace(const Values& replacements) {
  Graph& graph = node.graph();
  Node* heir = nullptr;
  for (size_t i = 0; i < replacements.size(); ++i) {
    if (!replacements[i]) continue;
    graph.replace(node.output(i), replacements[i]);
    if (!heir) heir = replacements[i]->producer();
  }
  // Views cost nothing and so never show in a profile: the sources go to the node that does the work.
  while (heir && heir->op().has(kView)) heir = heir->input(0)->producer();

  std::vector<Node*> pending{&node};
  while (!pending.empty()) {
    Node* next = pending.back();
    pending.pop_back();
    if (next->is_erased() || is_used(*next)) continue;
    for (Value* input : next->inputs())
      if (input && input->producer()) pending.push_back(input->producer());
    if (heir && heir != next && does_work(*heir) && does_work(*next)) heir->add_sources(*next);
    graph.erase(*next);
  }
  return true;
}

bool Site::knows(const Dims& dims) const {
  for (const Dim& dim : dims) {
    for (const Dim& symbol : dim.symbols()) {
      const SymbolOrigins::Origin* origin = walk.origins.find(symbol);
      if (!origin || (origin->value->producer() && origin->value->producer()->is_erased())) return false;
    }
  }
  return true;
}

Value* Site::sizes_like(const Type& type) {
  return knows(*type.contents) ? treadle::core::sizes_like(b, type, walk.origins) : nullptr;
}

Value* Site::sizes(const Dims& dims) {
  Type type(DType::i64, {std::ssize(dims)});
  type.contents = dims;
  return sizes_like(type);
}

Value* Site::view_as(Value* x, const Dims& dims) {
  if (x->type.has_rank()) {
    if (x->dims() == dims) return x;
    if (const auto axes = extra_unit_axes(x->dims(), dims)) return squeeze(b, x, *axes);
    if (const auto axes = extra_unit_axes(dims, x->dims())) return unsqueeze(b, x, *axes);
    if (const auto target = constant_target(dims)) {
      Value* view = reshape(b, x, *target);
      if (view->dims() == dims) return view;
    }
  }
  walk.origins.note(x);
  Value* target = sizes(dims);
  return target ? reshape(b, x, target) : nullptr;
}

}  // namespace treadle::core::passes
