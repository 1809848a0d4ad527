// Attention's masks and biases shrink to what they say: causality, a window, lengths, or nothing at all.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/attention.h"
#include "ops/compose.h"
#include "passes/attention/conditions.h"
#include "passes/attention/rewrites.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

using enum Attention::Input;

constexpr int kDeepest = 8;

// An Attention node being changed.
struct Draft {
  explicit Draft(Site& at) : at(at), attention(Attention::of(at.node.attrs)), inputs(at.node.inputs()) {
    inputs.resize(kLengths + 1);
    scores = at.node.output()->dims();
    scores.back() = inputs[kKey]->dims()[2];
  }

  bool limit(const Visibility& visibility) {
    Builder& b = at.b;
    attention.causal |= visibility.causal;
    if (visibility.window > 0 && (attention.window == 0 || visibility.window < attention.window))
      attention.window = visibility.window;
    for (const auto& [value, dims, wanted] : visibility.masks) {
      Value* mask = at.view_as(wanted ? value : b.op("Not", {value}), dims);
      if (!mask) return false;
      inputs[kMask] = inputs[kMask] ? b.op("And", {inputs[kMask], mask}) : mask;
    }
    if (!visibility.lengths) return true;
    // Lengths also limit the mean of a query that something else leaves with no key.
    const bool has_others = inputs[kMask] || inputs[kLengths] || attention.causal || attention.window > 0;
    if (attention.empty == Attention::Empty::mean && has_others) return false;
    Value* lengths = reshape(b, cast(b, visibility.lengths, DType::i64), Ints{-1});
    inputs[kLengths] = inputs[kLengths] ? b.op("Min", {inputs[kLengths], lengths}) : lengths;
    return true;
  }

  bool commit() const { return at.replace(attention.add(at.b, inputs)); }

  Site& at;
  Attention attention;
  Values inputs;
  Dims scores;
};

bool has_operand(const Node& node, int input) {
  return node.is(op::Attention) && node.input(input) && node.input(input)->type.has_rank() &&
         node.input(kKey)->type.has_rank();
}

Value* with_four_axes(Builder& b, Value* x) {
  while (x->rank() < 4) x = unsqueeze(b, x, {0});
  return x;
}

// The same tensor, but with a size of 1 on axes along which it only repeats.
Value* without_repeats(Builder& b, Value* value, int depth = 0) {
  const Node* node = value->producer();
  if (!node || depth == kDeepest || value->constant()) return value;
  if (Value* repeated = before_broadcast(value); repeated && repeated != value && repeated->type.has_rank())
    return without_repeats(b, repeated, depth + 1);
  if (!node->op().has(kElementwise)) return value;
  Values inputs = node->inputs();
  for (Value*& input : inputs) input = input ? without_repeats(b, input, depth + 1) : nullptr;
  return inputs == node->inputs() ? value : b.copy(*node, inputs).output();
}

// Whether every element is known to be too small to matter beside a score that hides its key, as in a learned table.
bool is_modest(const Value* value, int depth = 0) {
  constexpr double kMostModest = -kHidingScore / 10;
  if (const Tensor* table = value->constant())
    return std::ranges::all_of(table->doubles(), [](double x) { return std::abs(x) <= kMostModest; });
  const Node* node = value->producer();
  if (!node || depth == kDeepest) return false;
  const bool only_moves =
      only_rearranges(*node) || node->is_any({op::Gather, op::Slice, op::Expand, op::Tile, op::Cast});
  return only_moves && is_modest(node->input(0), depth + 1);
}

// Whether hiding keys outright gives what adding these levels to their scores did, and sets the rule for empty rows.
bool can_hide(Draft& draft, const Visibility& visibility, const std::vector<double>& levels, bool is_rest_modest) {
  const double mildest = levels[levels.size() - 2];
  if (mildest == -HUGE_VAL) return true;
  const bool is_alone = is_rest_modest && !draft.inputs[kMask] && !draft.inputs[kLengths];
  if (mildest > kHidingScore || !is_alone) return false;
  const bool sees_itself = at_least(draft.scores[3], draft.scores[2]) == Truth::yes;
  if (sees_itself && !visibility.depends_on_data()) return true;
  // A query that sees no key then weighs them all alike.
  if (levels.size() > 2 || mildest > kAbsorbingScore || draft.attention.causal || draft.attention.window > 0)
    return false;
  draft.attention.empty = Attention::Empty::mean;
  return true;
}

// Where(mask, bias, low) as the bias and a term that adds `low`, if that absorbs the bias; otherwise nulls.
std::pair<Value*, Value*> split_choice(Builder& b, const Node& choice) {
  for (const int side : {1, 2}) {
    const std::optional<double> low = scalar_of(choice.input(3 - side));
    if (!low || !(*low <= kAbsorbingScore) || !is_modest(choice.input(side))) continue;
    Values inputs = choice.inputs();
    inputs[side] = scalar_like(b, choice.output(), 0);
    return {choice.input(side), b.copy(choice, inputs).output()};
  }
  return {};
}

// What is left of a term of the bias once the draft has taken over its masks; null if nothing is. The rest is what the
// bias adds to this term.
Value* absorb_masks(Draft& draft, Value* term, bool is_rest_modest = true, int depth = 0) {
  const std::vector<double> levels = levels_of(term);
  if (!levels.empty() && levels.back() == 0) {
    const auto visibility = read_visibility(term, 0, draft.scores);
    if (visibility && visibility->hides_nothing()) return nullptr;
    Draft changed = draft;
    if (visibility && levels.size() > 1 && can_hide(changed, *visibility, levels, is_rest_modest) &&
        changed.limit(*visibility)) {
      draft.attention = changed.attention;
      draft.inputs = changed.inputs;
      return nullptr;
    }
  }
  if (depth == kDeepest) return term;
  if (const Node* choice = term->producer(op::Where)) {
    const auto [bias, hiding] = split_choice(draft.at.b, *choice);
    return bias && !absorb_masks(draft, hiding, is_rest_modest, kDeepest) ? bias : term;
  }
  const Node* sum = term->producer(op::Add);
  if (!sum) return term;
  Value* first = absorb_masks(draft, sum->input(0), is_rest_modest && is_modest(sum->input(1)), depth + 1);
  Value* second = absorb_masks(draft, sum->input(1), is_rest_modest && is_modest(sum->input(0)), depth + 1);
  if (!first || !second) return first ? first : second;
  return first == sum->input(0) && second == sum->input(1) ? term : add(draft.at.b, first, second);
}

}  // namespace

bool simplify_attention_mask(Site& at) {
  if (!has_operand(at.node, kMask)) return false;
  Draft draft(at);
  Value* mask = std::exchange(draft.inputs[kMask], nullptr);
  const auto visibility = read_visibility(mask, 1, draft.scores);
  if (!visibility || !draft.limit(*visibility)) return false;
  const bool is_smaller = !draft.inputs[kMask] || draft.inputs[kMask]->dims() != mask->dims();
  return (is_smaller || visibility->causal || visibility->window > 0 || visibility->lengths) && draft.commit();
}

bool simplify_attention_bias(Site& at) {
  if (!has_operand(at.node, kBias)) return false;
  Draft draft(at);
  Value* rest = absorb_masks(draft, at.node.input(kBias));
  if (rest) rest = without_repeats(at.b, rest);
  if (rest == at.node.input(kBias)) return false;
  draft.inputs[kBias] = rest ? with_four_axes(at.b, rest) : nullptr;
  return draft.commit();
}

}  // namespace treadle::core::passes
