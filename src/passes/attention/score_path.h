#pragma once

#include <optional>
#include <string>

#include "ops/attention.h"

namespace treadle::core::passes {

// A MatMul's operand, or a tensor that joins the scores between two MatMuls.
struct PathOperand {
  Value* value = nullptr;
  Dims scores;           // as they are shaped where it joins them
  bool flipped = false;  // its last two axes are the other way round than Attention takes them
};

// One change to the scores before the softmax.
struct ScoreStep {
  enum class Kind : uint8_t { scale, multiply, cap, add, subtract, keep_where, hide_where };

  Kind kind;
  PathOperand operand = {};
  double number = 0;  // the scale, the cap, or the score of a hidden key
};

// The way from the product of queries and keys, through a softmax, to the product with the values.
struct ScorePath {
  PathOperand query, key, value;
  std::vector<ScoreStep> steps;  // in order
  bool guard = false;
  bool has_views = false;
  std::string obstacle;  // why this is not attention after all; empty if it is
};

bool swaps_last_axes(const Node& node);

// Nothing unless an operand of the MatMul comes from a softmax.
std::optional<ScorePath> read_score_path(const Node& matmul);

}  // namespace treadle::core::passes
