#include "passes/attention/conditions.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "passes/attention/coordinates.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

using Levels = std::vector<double>;

constexpr size_t kMostLevels = 3;
constexpr int kMostVisits = 256;  // bounds the time spent on a tensor that is no mask
constexpr int kBatchAxis = 0, kQueryAxis = 2, kKeyAxis = 3;

// What an elementwise node gives for one choice of its inputs' levels.
struct Outcome {
  Levels inputs;
  double result;
};

class LevelFinder {
 public:
  Levels levels(const Value* value) {
    if (const auto known = known_.find(value); known != known_.end()) return known->second;
    return known_[value] = find(value);
  }

  // Empty unless every input has levels.
  std::vector<Outcome> outcomes(const Node& node) {
    std::vector<Outcome> all(1);
    for (const Value* input : node.inputs()) {
      std::vector<Outcome> longer;
      for (const double level : input ? levels(input) : Levels()) {
        for (const Outcome& outcome : all) longer.emplace_back(outcome).inputs.push_back(level);
      }
      all = std::move(longer);
    }
    Graph scratch;
    Builder b(scratch);
    for (Outcome& outcome : all) {
      Values inputs;
      for (const double level : outcome.inputs) inputs.push_back(b.scalar(node.input(inputs.size())->dtype(), level));
      outcome.result = scalar_of(b.copy(node, inputs).output()).value_or(NAN);
    }
    return all;
  }

 private:
  Levels find(const Value* value) {
    const Node* node = value->producer();
    const bool is_bool = value->dtype() == DType::boolean;
    if (value->constant())
      return distinct(value->constant()->count(), [&](int64_t i) { return value->constant()->get(i); });
    Levels found;
    if (node && ++visits_ < kMostVisits) {
      if (node->op().has(kView) || node->is_any({op::Expand, op::Tile, op::Transpose, op::Slice, op::Gather})) {
        found = levels(node->input(0));
      } else if (node->op().has(kElementwise) &&
                 (is_float(value->dtype()) || !node->is_any({op::Div, op::Mod, op::FloorDiv}))) {
        const std::vector<Outcome> all = outcomes(*node);
        found = distinct(std::ssize(all), [&](int64_t i) { return all[i].result; });
      }
    }
    return found.empty() && is_bool ? Levels{0, 1} : found;
  }

  template <class Number>
  static Levels distinct(int64_t count, Number number) {
    std::set<double> numbers;
    for (int64_t i = 0; i < count; ++i) {
      if (std::isnan(number(i))) return {};
      numbers.insert(number(i));
      if (numbers.size() > kMostLevels) return {};
    }
    return {numbers.begin(), numbers.end()};
  }

  std::unordered_map<const Value*, Levels> known_;
  int visits_ = 0;
};

class VisibilityReader {
 public:
  explicit VisibilityReader(const Dims& scores) : scores_(scores) {}

  // Adds what it takes for the value to equal `level`, or fails and adds nothing.
  bool require_level(Value* value, const Coordinates& at, double level) {
    const Visibility before = found;
    if (++visits_ < kMostVisits && look_inside(value, at, level)) return true;
    found = before;
    const auto dims = value->dtype() == DType::boolean ? placed_dims(value, at) : std::nullopt;
    if (dims) found.masks.push_back({value, *dims, level != 0});
    return dims.has_value();
  }

  Visibility found;

 private:
  bool look_inside(Value* value, const Coordinates& at, double level) {
    if (finder_.levels(value) == Levels{level}) return true;
    if (value->constant()) return require_band(*value->constant(), at, level);
    const Node* node = value->producer();
    if (!node) return false;
    if (const auto before = coordinates_before(*node, at)) return require_level(node->input(0), *before, level);
    if (!node->op().has(kElementwise)) return false;
    if (node->is_any({op::Less, op::LessOrEqual}) && require_order(*node, at, level != 0)) return true;
    return require_inputs(*node, at, level);
  }

  // The choices that give the level must be all those that fix some inputs and leave the others free.
  bool require_inputs(const Node& node, const Coordinates& at, double level) {
    std::vector<Outcome> outcomes = finder_.outcomes(node);
    std::erase_if(outcomes, [&](const Outcome& outcome) { return outcome.result != level; });
    if (outcomes.empty()) return false;
    size_t choices = 1;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      Value* input = node.input(i);
      const double first = outcomes[0].inputs[i];
      if (std::ranges::any_of(outcomes, [&](const Outcome& outcome) { return outcome.inputs[i] != first; })) {
        choices *= finder_.levels(input).size();
      } else if (!require_level(input, broadcast_coordinates(at, node.output()->dims(), input), first)) {
        return false;
      }
    }
    return choices == outcomes.size();
  }

  bool require_order(const Node& comparison, const Coordinates& at, bool holds) {
    Value *lower = comparison.input(holds ? 0 : 1), *upper = comparison.input(holds ? 1 : 0);
    const bool is_strict = comparison.is(op::Less) == holds;
    const Coordinates upper_at = broadcast_coordinates(at, comparison.output()->dims(), upper);
    const auto low = affine_value(lower, broadcast_coordinates(at, comparison.output()->dims(), lower));
    const auto high = affine_value(upper, upper_at);
    if (low && high) return require_not_negative(high->plus(*low, -1).plus({1}, is_strict ? -1 : 0));
    if (low != Affine::along(kKeyAxis) || !is_strict || found.lengths) return false;
    if (placed_dims(upper, upper_at) != Dims{scores_[kBatchAxis], 1, 1, 1}) return false;
    found.lengths = upper;
    return true;
  }

  // A constant in whose matrices the level fills some neighbouring diagonals.
  bool require_band(const Tensor& constant, const Coordinates& at, double level) {
    if (constant.rank() < 2 || !at.back().is_exact || !at[at.size() - 2].is_exact) return false;
    const int64_t columns = constant.shape.back(), rows = constant.shape[constant.rank() - 2];
    const auto diagonal = [&](int64_t i) { return i % columns - i / columns % rows; };
    int64_t lowest = columns, highest = -rows;
    for (int64_t i = 0; i < constant.count(); ++i) {
      if (constant.get(i) != level) continue;
      lowest = std::min(lowest, diagonal(i));
      highest = std::max(highest, diagonal(i));
    }
    for (int64_t i = 0; i < constant.count(); ++i) {
      if ((constant.get(i) == level) != (diagonal(i) >= lowest && diagonal(i) <= highest)) return false;
    }
    const Affine place = at.back().index.plus(at[at.size() - 2].index, -1);
    return (lowest == 1 - rows || require_not_negative(place.plus({lowest}, -1))) &&
           (highest == columns - 1 || require_not_negative(Affine{highest}.plus(place, -1)));
  }

  bool require_not_negative(const Affine& value) {
    Dim least = value.offset;
    for (size_t axis = 0; axis < scores_.size(); ++axis)
      least = least + (scores_[axis] - 1) * std::min<int64_t>(value.steps[axis], 0);
    if (at_least(least, 0) == Truth::yes) return true;
    const Affine age = Affine{scores_[kKeyAxis] - scores_[kQueryAxis]}
                           .plus(Affine::along(kQueryAxis), 1)
                           .plus(Affine::along(kKeyAxis), -1);
    if (value == age) return found.causal = true;
    const Affine oldest = value.plus(age, 1);
    if (oldest.steps != Affine().steps || !oldest.offset.is_constant()) return false;
    const int64_t window = oldest.offset.value() + 1;
    if (window < 1 || window > kMaxDimension) return false;
    found.window = found.window == 0 ? window : std::min(found.window, window);
    return true;
  }

  const Dims& scores_;
  LevelFinder finder_;
  int visits_ = 0;
};

}  // namespace

std::vector<double> levels_of(Value* value) { return LevelFinder().levels(value); }

std::optional<Visibility> read_visibility(Value* value, double level, const Dims& scores) {
  if (!value->type.has_rank()) return std::nullopt;
  Coordinates at;
  for (int axis = 0; axis < 4; ++axis) at.push_back({scores[axis] == 1 ? Affine() : Affine::along(axis)});
  VisibilityReader reader(scores);
  if (!reader.require_level(value, broadcast_coordinates(at, scores, value), level)) return std::nullopt;
  return reader.found;
}

}  // namespace treadle::core::passes
