#include "passes/loops/counters.h"

#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Together these keep the arithmetic far from overflow, and its cost small.
constexpr int kMaxDepth = 6;
constexpr int64_t kMaxStart = int64_t{1} << 36, kMaxStep = 1 << 12;

bool is_modest(const Counter& counter) {
  return std::abs(counter.step) <= kMaxStep &&
         (!counter.start.is_constant() || (counter.start.value() >= -kMaxStart && counter.start.value() <= kMaxStart));
}

bool is_at_most(Value* value, const Dim& bound, int depth) {
  value = skip_views_and_casts(value);
  if (const auto contents = contents_of(value)) return at_least(bound, *contents) == Truth::yes;
  const Node* node = value->producer();
  if (!node || depth == kMaxDepth) return false;
  const auto holds = [&](int input) { return is_at_most(node->input(input), bound, depth + 1); };
  if (node->is(op::Min)) return holds(0) || holds(1);
  if (node->is(op::Where)) return holds(1) && holds(2);
  return node->is(op::Max) && holds(0) && holds(1);
}

}  // namespace

std::optional<Counter> Counters::read(Value* value, int depth) {
  if (!has_one_element(value) || !is_index_type(value->dtype())) return std::nullopt;
  value = skip_views_and_casts(value);
  if (value == loop_.index) return Counter{0, 1};
  if (Value* outer = loop_.outer(value)) return read(outer, depth);
  const bool is_inner = &value->graph() == &loop_.body;

  std::optional<Counter> counter;
  if (const auto contents = contents_of(value); contents && (!is_inner || loop_.at.knows({*contents})))
    counter = Counter{*contents};
  else if (value->producer() && depth < kMaxDepth)
    counter = read_arithmetic(*value->producer(), depth + 1);
  if (counter && is_modest(*counter)) return counter;
  if (is_inner && loop_.dependence(value) != LoopEdit::kNothing) return std::nullopt;
  return Counter{unknowns_.try_emplace(value, Dim::symbol()).first->second};
}

std::optional<Counter> Counters::read_arithmetic(const Node& node, int depth) {
  if (!node.is(op::Add) && !node.is(op::Sub) && !node.is(op::Mul) && !node.is(op::Neg)) return std::nullopt;
  auto a = read(node.input(0), depth);
  if (a && node.is(op::Neg)) return Counter{-a->start, -a->step};
  auto b = a ? read(node.input(1), depth) : std::nullopt;
  if (!b) return std::nullopt;
  if (node.is(op::Add)) return Counter{a->start + b->start, a->step + b->step};
  if (node.is(op::Sub)) return Counter{a->start - b->start, a->step - b->step};
  if (b->step != 0 || !b->start.is_constant()) std::swap(a, b);
  if (b->step != 0 || !b->start.is_constant() || b->start.value() > kMaxStep || b->start.value() < -kMaxStep)
    return std::nullopt;
  return Counter{a->start * b->start, a->step * b->start.value()};
}

bool is_at_most(Value* value, const Dim& bound) { return is_at_most(value, bound, 0); }

}  // namespace treadle::core::passes
