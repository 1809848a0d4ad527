#pragma once

#include <random>

#include "ops/compose.h"
#include "passes/optimize.h"
#include "support/models.h"

namespace treadle::core::test {

using OpCounts = std::map<std::string, int>;

// Dynamic dimensions that tests share.
inline const Dim kSteps = Dim::symbol("T"), kBatch = Dim::symbol("N");

// The same seed makes the same choices and the same weights.
class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}
  int below(int count) { return static_cast<int>(random_() % count); }
  bool toss() { return below(2) == 1; }
  uint64_t seed() { return random_(); }

 private:
  std::mt19937_64 random_;
};

// The next `count` seeds of the running test, so that --gtest_repeat explores further.
std::vector<uint64_t> next_seeds(int count);

Type f32(const Dims& dims);
Value* weights(Builder& b, const Shape& shape, uint64_t seed = 1, double scale = 1);

// Seeded inputs with this many steps, and this size for every other free one. Integers lie in [0, steps].
std::vector<Tensor> inputs_for(const Model& model, int64_t steps, int64_t batch);

// A model before and after the passes.
struct Optimized {
  explicit Optimized(Model model);

  // Runs both on the reference device, at several sizes from `fewest_steps` up.
  testing::AssertionResult agrees(int64_t fewest_steps = 0) const;
  testing::AssertionResult agrees_on(const std::vector<Tensor>& inputs) const;
  int count(const std::string& op) const { return ops.contains(op) ? ops.at(op) : 0; }
  std::string remarks() const;
  const Node& only(std::string_view op) const;

  Model before, after;
  RewriteCounts fired;
  OpCounts ops;  // but for Const
};

}  // namespace treadle::core::test
