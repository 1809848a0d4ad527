#pragma once

#include <random>

#include "support/models.h"

namespace treadle::core::test {

using InputSets = std::vector<std::vector<Tensor>>;
using Body = std::function<Values(Builder&, const Values&)>;

// Seeded choices for one test.
class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool chance(int64_t one_in) { return between(1, one_in) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  Tensor tensor(const Shape& shape, DType dtype = DType::f32, double scale = 1) {
    return random_tensor(shape, random_(), dtype, scale);
  }

 private:
  std::mt19937_64 random_;
};

// A model whose inputs have the dtypes and ranks of these, and any size.
Model free_model(const std::vector<Tensor>& inputs, const Body& body);

// Whether the CPU agrees with the reference on every instruction set, on one thread and on three, and leaves no node
// to a reference kernel. The input sets go through one Context in turn.
testing::AssertionResult runs_right(const Model& model, const InputSets& input_sets, double tolerance = 1e-4);
testing::AssertionResult runs_right(const std::vector<Tensor>& inputs, const Body& body, double tolerance = 1e-4);

// What the profile calls the kernels that run, a line each, on the best instruction set.
std::string kernels_of(const Model& model, const std::vector<Tensor>& inputs, int threads);

}  // namespace treadle::core::test
