// Two MatMuls around a softmax become Attention.
#include <algorithm>
#include <cmath>

#include "ops/compose.h"
#include "passes/attention/conditions.h"
#include "passes/attention/rewrites.h"
#include "passes/attention/score_path.h"
#include "passes/cleanup/arithmetic.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

using Kind = ScoreStep::Kind;

bool is_choice(const ScoreStep& step) { return step.kind == Kind::keep_where || step.kind == Kind::hide_where; }
bool is_summand(const ScoreStep& step) { return step.kind == Kind::add || step.kind == Kind::subtract; }

// Whether it cannot hide a key, as a table of relative positions cannot.
bool is_moderate(const ScoreStep& step) {
  const Tensor* table = step.operand.value ? step.operand.value->constant() : nullptr;
  return is_summand(step) && table &&
         std::ranges::all_of(table->doubles(), [](double number) { return std::abs(number) < -kHidingScore / 10; });
}

// The size of an operand's axis, counted back from the last and in Attention's order.
Dim size_of_axis(const PathOperand& operand, int back) {
  const int axis = operand.flipped ? 3 - back : back;
  return axis <= operand.value->rank() ? operand.value->type.dim(-axis) : 1;
}

// Whether the step's choice can be Attention's mask. If not, it must join the bias.
bool can_mask(const ScorePath& path, const ScoreStep& step) {
  if (step.number == -HUGE_VAL) return true;
  return step.number <= kHidingScore && std::ranges::all_of(path.steps, [&](const ScoreStep& other) {
           return &other == &step || (!is_choice(other) && !is_summand(other)) ||
                  (&other < &step && is_moderate(other));
         });
}

std::string find_obstacle(const ScorePath& path) {
  if (!path.obstacle.empty()) return path.obstacle;
  if (path.key.value->constant() && path.value.value->constant()) return "its keys and values are constants";
  if (size_of_axis(path.key, 2) == 1 && size_of_axis(path.value, 2) != 1) return "one key stands for all the values";
  if (path.query.value->dtype() != path.value.value->dtype()) return "the queries and the values differ in type";
  bool is_masked = false;
  int caps = 0;
  for (const ScoreStep& step : path.steps) {
    if (is_choice(step) && !can_mask(path, step) && !(step.number <= kAbsorbingScore))
      return fmt::format("hidden scores are set to {:g}, which may not hide them", step.number);
    if (step.kind == Kind::multiply && (caps > 0 || is_masked || size_of_axis(step.operand, 1) != 1))
      return "the scores are multiplied by a tensor";
    if (step.kind == Kind::cap && (is_masked || ++caps > 1)) return "the scores are capped after a mask or a cap";
    if (step.operand.value && !is_choice(step) && step.operand.value->dtype() != path.query.value->dtype())
      return "the scores and their bias differ in type";
    is_masked |= is_choice(step) || is_summand(step);
  }
  const auto first_choice = std::ranges::find_if(path.steps, is_choice);
  const auto rescales = [](const ScoreStep& step) { return !is_choice(step) && !is_summand(step); };
  return std::any_of(first_choice, path.steps.end(), rescales) ? "the scores are scaled after they are masked" : "";
}

// The sizes before the last two, as two.
Dims leading_pair(const Dims& dims) {
  const std::span leading(dims.begin(), dims.end() - 2);
  if (leading.size() < 2) return {product(leading), 1};
  return {product(leading.first(leading.size() - 1)), leading.back()};
}

// The batch size and the number of heads, if views have merged them into the first axis of `x`.
std::optional<Dims> before_merging(const Value* x, const Dim& merged) {
  while (x->rank() == 3 && x->producer() && only_rearranges(*x->producer())) x = x->producer()->input(0);
  return x->rank() == 4 && x->dims()[0] * x->dims()[1] == merged ? std::optional(leading_pair(x->dims()))
                                                                 : std::nullopt;
}

// Gives every operand of a path Attention's four axes.
class Shaper {
 public:
  Shaper(Site& at, const ScorePath& path)
      : at_(at),
        leading_(leading_pair(path.value.scores)),
        is_plain_(!path.has_views && path.value.scores.size() == 4) {
    // Exporters merge the batch and the heads for each MatMul, and part them for a mask.
    if (path.value.scores.size() == 3) leading_ = before_merging(path.query.value, leading_[0]).value_or(leading_);
    for (const ScoreStep& step : path.steps) {
      if (step.operand.scores.size() > 3 && path.value.scores.size() <= 3) leading_ = leading_pair(step.operand.scores);
    }
  }

  // With a size of 1 on the leading axes along which it does not vary, where that can be.
  Value* broadcastable(const PathOperand& operand) const {
    Value* x = upright(operand);
    const Dims& dims = x->dims();
    const Dims matrix(dims.end() - 2, dims.end());
    if (product(leading_pair(dims)) == 1) return at_.view_as(x, {1, 1, matrix[0], matrix[1]});
    const bool is_in_place = is_plain_ || (operand.scores.size() == 4 && leading_pair(operand.scores) == leading_);
    if (!is_in_place) x = expanded(x, Dims(operand.scores.begin(), operand.scores.end() - 2));
    if (!x) return nullptr;
    if (is_in_place) return x->rank() == 4 ? x : unsqueeze(at_.b, x, {0});
    return product(leading_pair(x->dims())) == product(leading_)
               ? at_.view_as(x, {leading_[0], leading_[1], matrix[0], matrix[1]})
               : nullptr;
  }

  // With the whole batch, and all the heads unless one may stand for them.
  Value* whole(const PathOperand& operand, bool may_share_heads) const {
    Value* x = broadcastable(operand);
    return x ? expanded(x, {leading_[0], may_share_heads ? Dim(1) : leading_[1]}) : nullptr;
  }

  // Broadcasts the axes before the last two.
  Value* expanded(Value* x, Dims sizes, const Dim& rows = 1) const {
    sizes.insert(sizes.end(), {rows, 1});
    bool grows = std::ssize(sizes) > x->rank();
    for (int back = 1; !grows && back <= std::ssize(sizes); ++back)
      grows = *(sizes.end() - back) != 1 && *(sizes.end() - back) != x->type.dim(-back);
    Value* target = grows ? at_.sizes(sizes) : nullptr;
    return !grows ? x : target ? expand(at_.b, x, target) : nullptr;
  }

 private:
  Value* upright(const PathOperand& operand) const {
    Value* x = operand.value;
    while (x->rank() < 2) x = unsqueeze(at_.b, x, {0});
    return operand.flipped ? swap_axes(at_.b, x, -1, -2) : x;
  }

  Site& at_;
  Dims leading_;
  bool is_plain_;  // all operands broadcast together as they are
};

// Moves the numbers that multiply an operand into `scale`.
PathOperand without_scale(PathOperand operand, double& scale) {
  while (const auto step = operand.value->producer() ? scaling_by(*operand.value->producer()) : std::nullopt) {
    if (step->shift != 0 || !same_shape(step->x, operand.value)) break;
    scale *= step->scale;
    operand.value = step->x;
  }
  return operand;
}

void apply_step(Builder& b, const ScorePath& path, const ScoreStep& step, Value* operand, Attention& attention,
                Values& inputs) {
  Value *&bias = inputs[Attention::kBias], *&mask = inputs[Attention::kMask];
  if (step.kind == Kind::scale) {
    attention.scale *= step.number;
    attention.softcap *= std::abs(step.number);
    if (bias) bias = mul(b, bias, step.number);
  } else if (step.kind == Kind::multiply) {
    inputs[Attention::kQuery] = mul(b, inputs[Attention::kQuery], operand);
  } else if (step.kind == Kind::cap) {
    attention.softcap = step.number;
  } else if (is_summand(step)) {
    if (step.kind == Kind::subtract) operand = b.op("Neg", {operand});
    bias = bias ? add(b, bias, operand) : operand;
  } else {
    Value* visible = step.kind == Kind::keep_where ? operand : b.op("Not", {operand});
    Value* query = inputs[Attention::kQuery];
    if (!can_mask(path, step)) {
      bias = where(b, visible, bias ? bias : scalar_like(b, query, 0), scalar_like(b, query, step.number));
      return;
    }
    mask = mask ? b.op("And", {mask, visible}) : visible;
    if (step.number != -HUGE_VAL) attention.empty = Attention::Empty::mean;
  }
}

// Null if some size cannot be computed here.
Value* build_attention(Site& at, const ScorePath& path) {
  const Shaper shaper(at, path);
  Attention attention{.guard = path.guard};
  Values inputs{shaper.whole(without_scale(path.query, attention.scale), false),
                shaper.whole(without_scale(path.key, attention.scale), true), shaper.whole(path.value, true)};
  if (std::ranges::count(inputs, nullptr) > 0) return nullptr;
  if (inputs[Attention::kKey]->dims()[1] != inputs[Attention::kValue]->dims()[1]) {
    for (const int input : {Attention::kKey, Attention::kValue})
      inputs[input] = shaper.expanded(inputs[input], {1, inputs[Attention::kQuery]->dims()[1]});
  }
  const Dims& result = at.node.output()->dims();
  inputs[0] = shaper.expanded(inputs[0], {}, *(result.end() - (path.value.flipped ? 1 : 2)));
  if (std::ranges::count(inputs, nullptr) > 0) return nullptr;
  inputs.resize(Attention::kMask + 1);
  for (const ScoreStep& step : path.steps) {
    Value* operand = step.operand.value ? shaper.broadcastable(step.operand) : nullptr;
    if (step.operand.value && !operand) return nullptr;
    apply_step(at.b, path, step, operand, attention, inputs);
  }
  Value* y = attention.add(at.b, inputs);
  if (path.value.flipped) y = swap_axes(at.b, y, -1, -2);
  return result.size() == 4 && !path.has_views ? y : at.view_as(y, result);
}

}  // namespace

bool recognise_attention(Site& at) {
  const auto path = read_score_path(at.node);
  Value* y = path && find_obstacle(*path).empty() ? build_attention(at, *path) : nullptr;
  return y && at.replace(y);
}

void explain_attention(const Graph& graph, Remarks& remarks) {
  for_each_node(graph, [&](const Node& node) {
    const auto path = read_score_path(node);
    if (!path) return;
    const std::string obstacle = find_obstacle(*path);
    remarks.push_back(fmt::format("{} is not fused as attention: {}", node.label(),
                                  obstacle.empty() ? "its sizes are known only as it runs" : obstacle));
  });
}

}  // namespace treadle::core::passes
