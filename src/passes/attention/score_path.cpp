#include "passes/attention/score_path.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/math.h"
#include "passes/cleanup/arithmetic.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

using Kind = ScoreStep::Kind;

// No spelling of attention takes more nodes between its two MatMuls.
constexpr int kLongestPath = 24;

bool is_matrices(const Value* value) { return is_tensor_with_rank(value) && value->rank() >= 2; }

// Whether the node leaves each matrix of scores as it is.
bool keeps_matrices(const Node& node) {
  const Value *from = node.input(0), *to = node.output();
  if (!from || !is_matrices(from)) return false;
  if (node.is(op::Cast)) return is_float(from->dtype()) && is_float(to->dtype());
  return node.op().has(kView) && !node.is_dynamic && from->type.dim(-1) == to->type.dim(-1) &&
         from->type.dim(-2) == to->type.dim(-2);
}

// Where(IsNaN(weights), 0, weights)
bool guards_weights(const Node& node) {
  const Node* test = node.is(op::Where) ? node.input(0)->producer(op::IsNaN) : nullptr;
  return test && test->input(0) == node.input(2) && splat_of(node.input(1)) == 0.0 &&
         same_shape(node.input(2), node.output());
}

// Whether elementwise ops and views alone lead from such a node to the value.
bool comes_from(const Value* value, bool (*is_source)(const Node&), int depth = 0) {
  constexpr int kDeepest = 10;
  const Node* node = value ? value->producer() : nullptr;
  if (!node || depth == kDeepest || !is_float(value->dtype())) return false;
  if (is_source(*node)) return true;
  if (only_rearranges(*node)) return comes_from(node->input(0), is_source, depth + 1);
  return node->op().has(kElementwise) && std::ranges::any_of(node->inputs(), [&](const Value* input) {
           return comes_from(input, is_source, depth + 1);
         });
}

bool is_softmax(const Node& node) { return node.is(op::Softmax); }
bool multiplies_matrices(const Node& node) {
  return node.is(op::MatMul) && is_matrices(node.input(0)) && is_matrices(node.input(1));
}

// Walks back from the second MatMul.
class PathReader {
 public:
  PathReader(const Node& matmul, int weights) : at_(matmul.input(weights)), flipped_(weights == 1) {
    path.value = {matmul.input(1 - weights), matmul.output()->dims(), flipped_};
    for (int length = 0; path.obstacle.empty() && !path.query.value; ++length) {
      if (length == kLongestPath || !at_->producer() || !is_matrices(at_)) {
        path.obstacle = "the softmax's input is not a product of queries and keys";
      } else {
        pass(*at_->producer());
      }
    }
    std::ranges::reverse(path.steps);
  }

  ScorePath path;

 private:
  void pass(const Node& node) {
    const auto reads_data = [](const Node* user) { return !user->op().has(kShapeOnly); };
    if (at_->is_result() || std::ranges::count_if(at_->users(), reads_data) > std::exchange(readers_, 1)) {
      path.obstacle = fmt::format("the result of {} is needed elsewhere too", node.label());
    } else if (keeps_matrices(node) || swaps_last_axes(node)) {
      flipped_ ^= node.is(op::Transpose);
      path.has_views |= node.op().has(kView);
      at_ = node.input(0);
    } else if (!(is_before_softmax_ ? pass_scores(node) : pass_weights(node))) {
      path.obstacle = fmt::format("{} changes the {} in a way that attention does not", node.label(),
                                  is_before_softmax_ ? "scores" : "weights");
    }
  }

  bool pass_weights(const Node& node) {
    if (guards_weights(node)) {
      path.guard = true;
      readers_ = 2;
      at_ = node.input(2);
      return true;
    }
    const int keys_axis = at_->rank() - (flipped_ ? 2 : 1);
    if (!node.is(op::Softmax) || normalize_axis(node.attrs.integer("axis"), at_->rank()) != keys_axis) return false;
    is_before_softmax_ = true;
    at_ = node.input(0);
    return true;
  }

  bool pass_scores(const Node& node) {
    if (multiplies_matrices(node)) {
      path.query = {node.input(flipped_ ? 1 : 0), at_->dims(), flipped_};
      path.key = {node.input(flipped_ ? 0 : 1), at_->dims(), !flipped_};
      return true;
    }
    if (const auto step = scaling_by(node); step && step->shift == 0)
      return take(step->x, {Kind::scale, {}, step->scale});
    if (const auto function = as_unary(node)) return pass_cap(node, *function);
    if (node.is(op::Where)) return pass_choice(node);
    if (!node.is_any({op::Add, op::Sub, op::Mul})) return false;
    const int side = node.is(op::Sub) || is_scores(node.input(0)) ? 0 : 1;
    const Kind kind = node.is(op::Add) ? Kind::add : node.is(op::Sub) ? Kind::subtract : Kind::multiply;
    return take(node.input(side), {kind, operand(node.input(1 - side))});
  }

  // alpha * tanh(beta * s) is a cap of 1 between two scales.
  bool pass_cap(const Node& node, const Activation& function) {
    const bool is_scaled = function.function == Unary::ScaledTanh;
    if (!is_scaled && function.function != Unary::Tanh) return false;
    if (is_scaled) path.steps.push_back({Kind::scale, {}, function.alpha});
    path.steps.push_back({Kind::cap, {}, 1});
    return take(node.input(0), {Kind::scale, {}, is_scaled ? function.beta : 1});
  }

  bool pass_choice(const Node& node) {
    for (const int side : {1, 2}) {
      if (const auto fill = splat_of(node.input(3 - side)))
        return take(node.input(side), {side == 1 ? Kind::keep_where : Kind::hide_where, operand(node.input(0)), *fill});
    }
    return false;
  }

  // Of two summands, one may be a bias that is itself a product, with a constant table.
  static bool is_scores(const Value* value) {
    return comes_from(value, [](const Node& node) { return multiplies_matrices(node) && !node.input(1)->constant(); });
  }

  PathOperand operand(Value* value) const { return {value, at_->dims(), flipped_}; }

  bool take(Value* scores, ScoreStep step) {
    if (step.operand.value && !step.operand.value->type.has_rank()) return false;
    path.steps.push_back(std::move(step));
    at_ = scores;
    return true;
  }

  Value* at_;
  bool flipped_;
  bool is_before_softmax_ = false;
  int readers_ = 1;  // that the path accounts for
};

}  // namespace

bool swaps_last_axes(const Node& node) {
  if (!node.is(op::Transpose) || !only_rearranges(node) || node.output()->rank() < 2) return false;
  Ints swapped(node.output()->rank());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::iter_swap(swapped.end() - 1, swapped.end() - 2);
  return permutation_of(node) == swapped;
}

std::optional<ScorePath> read_score_path(const Node& matmul) {
  if (!multiplies_matrices(matmul)) return std::nullopt;
  for (const int weights : {0, 1}) {
    if (comes_from(matmul.input(weights), is_softmax)) return PathReader(matmul, weights).path;
  }
  return std::nullopt;
}

}  // namespace treadle::core::passes
