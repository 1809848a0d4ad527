#include "passes/common_code.h"

#include <algorithm>

#include "ops/random.h"

namespace treadle::core::passes {
namespace {

size_t hash_of(const Node& node) {
  size_t hash = std::hash<const void*>()(&node.op());
  // A sum, so that the order of a commutative op's operands does not matter.
  for (const Value* input : node.inputs()) hash += std::hash<const void*>()(input) * 0x9e3779b97f4a7c15ULL;
  const Tensor* constant = node.is(op::Const) ? node.output()->constant() : nullptr;
  if (!constant) return hash + node.attrs.hash();
  // Weights differ within their first bytes, and reading all of them in every round would be slow.
  constexpr size_t kHashedBytes = 512;
  const std::string_view head(constant->as<const char>(), std::min(constant->bytes(), kHashedBytes));
  return hash + std::hash<std::string_view>()(head) + constant->bytes();
}

bool is_same(const Node& a, const Node& b) {
  if (&a.op() != &b.op() || a.output_count() != b.output_count()) return false;
  const bool swapped = a.op().has(kCommutative) && a.input(0) == b.input(1) && a.input(1) == b.input(0);
  return (swapped || a.inputs() == b.inputs()) && a.attrs == b.attrs;
}

}  // namespace

Node* CommonCode::find_or_add(Node& node) {
  if (node.region_count() > 0 || node.is(op::RandomState)) return nullptr;
  const size_t hash = hash_of(node);
  const auto [first, last] = seen_.equal_range(hash);
  for (auto entry = first; entry != last; ++entry)
    if (!entry->second->is_erased() && is_same(*entry->second, node)) return entry->second;
  seen_.emplace(hash, &node);
  return nullptr;
}

}  // namespace treadle::core::passes
