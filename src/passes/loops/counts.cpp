// Induction variables become functions of the index, and conditions on them become the loop's count.
#include <algorithm>
#include <cmath>

#include "ops/compose.h"
#include "passes/loops/counters.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// What each iteration adds to a carried integer.
std::optional<int64_t> increment_of(const LoopEdit::Carried& port) {
  const Node* sum = port.next->producer();
  if (!sum || !is_index_type(port.param->dtype()) || !has_one_element(port.param) ||
      (!sum->is(op::Add) && !sum->is(op::Sub)))
    return std::nullopt;
  const auto step = constant_operand(*sum);
  if (!step || step->other != port.param || (sum->is(op::Sub) && step->index == 0)) return std::nullopt;
  const auto amount = scalar_of(step->value);
  if (!amount || std::abs(*amount) > kMaxDimension) return std::nullopt;
  return static_cast<int64_t>(sum->is(op::Add) ? *amount : -*amount);
}

Value* advanced(Builder& b, Value* initial, Value* iterations, int64_t step) {
  return add(b, initial, mul(b, cast(b, iterations, initial->dtype()), static_cast<double>(step)));
}

bool replace_induction_variables(LoopEdit& loop) {
  bool changed = false;
  for (LoopEdit::Carried& port : loop.carried) {
    const auto step = increment_of(port);
    if (!step) continue;
    Builder inner(*loop.body.nodes().front());
    inner.sources = port.next->producer()->sources;
    loop.replace(port.param, advanced(inner, loop.add_invariant(port.initial), loop.index, *step));
    changed = true;
  }
  return changed && loop.commit();
}

// A counter that is carried only for its last value.
bool compute_last_counts(LoopEdit& loop) {
  if (!loop.is_counted()) return false;
  Builder& b = loop.at.b;
  Counters counters(loop);
  bool changed = false;
  for (LoopEdit::Carried& port : loop.carried) {
    const auto next = port.output && same_shape(port.initial, port.next) ? counters.of(port.next) : std::nullopt;
    if (!next || counters.of(port.initial) != Counter{next->start - next->step}) continue;
    Value* iterations = reshape(b, b.op("Max", {loop.count, scalar_like(b, loop.count, 0)}), Ints{});
    loop.resolve(port.output, advanced(b, port.initial, iterations, next->step));
    changed = true;
  }
  return changed && loop.commit();
}

Values conjuncts_of(Value* condition) {
  constexpr size_t kMaxConjuncts = 16;
  Values found, pending;
  if (condition) pending.push_back(condition);
  while (!pending.empty()) {
    Value* term = skip_views(pending.back());
    pending.pop_back();
    if (const Node* both = term->producer(op::And); both && found.size() + pending.size() < kMaxConjuncts)
      pending.insert(pending.end(), both->inputs().begin(), both->inputs().end());
    else
      found.push_back(term);
  }
  return found;
}

Value* conjunction(Builder& b, const Values& terms) {
  Value* all = nullptr;
  for (Value* term : terms) all = all ? b.op("And", {all, term}) : term;
  return all;
}

// low < high + slack. Their difference is `gap` on the first iteration, and shrinks by `rate` on each.
struct Bound {
  Value *low, *high;
  int64_t slack;
  Dim gap;
  int64_t rate;
};

class BoundReader {
 public:
  explicit BoundReader(LoopEdit& loop) : loop_(loop), counters_(loop) {}

  std::optional<Bound> read(const Value* term) {
    const Node* negation = term->producer(op::Not);
    const Node* test = negation ? negation->input(0)->producer() : term->producer();
    if (!test || (!test->is(op::Less) && !test->is(op::LessOrEqual))) return std::nullopt;
    Value *low = as_integer(test->input(negation ? 1 : 0)), *high = as_integer(test->input(negation ? 0 : 1));
    const auto a = counters_.of(low), b = counters_.of(high);
    if (!a || !b) return std::nullopt;
    const int64_t slack = test->is(op::LessOrEqual) != (negation != nullptr) ? 1 : 0;
    return Bound{low, high, slack, b->start + slack - a->start, a->step - b->step};
  }

 private:
  // Old ONNX opsets compare only floats, so converters cast both sides.
  Value* as_integer(Value* value) {
    if (value->dtype() != DType::f32 && value->dtype() != DType::f64) return value;
    value = skip_views(value);
    if (Value* outer = loop_.outer(value)) value = skip_views(outer);
    if (const auto number = scalar_of(value); number && *number == std::floor(*number) && std::abs(*number) <= 0x1p32)
      return loop_.at.b.integer(static_cast<int64_t>(*number));
    const Node* conversion = value->producer(op::Cast);
    return conversion ? conversion->input(0) : value;
  }

  LoopEdit& loop_;
  Counters counters_;
};

Value* first_value(LoopEdit& loop, Value* counter) {
  Value* outer = &counter->graph() == &loop.body ? loop.on_first_iteration(counter) : counter;
  return cast(loop.at.b, reshape(loop.at.b, outer, Ints{}), DType::i64);
}

// How many iterations pass the test, were it made before the first one too.
Value* iterations_within(LoopEdit& loop, const Bound& bound) {
  Builder& b = loop.at.b;
  Value* high = first_value(loop, bound.high);
  // The largest int64 is a common way to say "no limit", and must not overflow.
  if (bound.high->dtype() == DType::i64 && high->type.contents.value_or(Dims{kOpenEnd})[0] == kOpenEnd)
    high = b.op("Min", {high, b.integer(kOpenEnd / 4)});
  Value* low = sub(b, first_value(loop, bound.low), b.integer(bound.slack + 2 * bound.rate - 1));
  return bound.rate == 1 ? sub(b, high, low) : b.op("FloorDiv", {sub(b, high, low), b.integer(bound.rate)});
}

bool count_by_condition(LoopEdit& loop) {
  Builder& b = loop.at.b;
  BoundReader reader(loop);
  const Values all_first = conjuncts_of(loop.condition), later = conjuncts_of(loop.next_condition);
  Values first = all_first, kept;
  for (Value* term : later) {
    // What held before the first iteration and never changes holds on every iteration.
    if (loop.outer(term) && std::ranges::count(first, skip_views(loop.outer(term))) > 0) continue;
    const auto bound = reader.read(term);
    if (!bound || bound->rate <= 0) {
      kept.push_back(term);
      continue;
    }
    const auto is_same_test = [&](const Value* other) {
      const auto before = reader.read(other);
      return before && before->gap == bound->gap + bound->rate;
    };
    Value* iterations = iterations_within(loop, *bound);
    if (std::ranges::none_of(all_first, is_same_test)) iterations = b.op("Max", {iterations, b.integer(1)});
    std::erase_if(first, is_same_test);
    loop.count = loop.count ? b.op("Min", {cast(b, loop.count, DType::i64), iterations}) : iterations;
  }
  const bool guards_count = kept.empty() && !first.empty() && loop.count;
  if (kept.size() == later.size() && !guards_count) return false;

  loop.condition = conjunction(b, first);
  if (guards_count) {
    loop.count = where(b, loop.condition, loop.count, scalar_like(b, loop.count, 0));
    loop.condition = nullptr;
  }
  Builder inner(loop.body);
  inner.sources = b.sources;
  loop.next_condition = conjunction(inner, kept);
  return loop.commit();
}

}  // namespace

Rewrites loop_count_rewrites() {
  return {{"replace_induction_variables", on_loop<replace_induction_variables>},
          {"count_by_condition", on_loop<count_by_condition>},
          {"compute_last_counts", on_loop<compute_last_counts>}};
}

}  // namespace treadle::core::passes
