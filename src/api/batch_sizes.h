#pragma once

#include <optional>

#include "api/access.h"
#include "ragged/batching.h"

namespace treadle::api {

// A Batching's sizes as numbers, for one call or for a whole batch, and which calls to join.
class BatchSizes {
 public:
  // The value of each input symbol, and of each size that the Batching mentions.
  struct Values {
    core::Ints symbols, sizes;
  };
  // Positions in Values::sizes.
  using Indices = std::vector<int>;
  struct Result {
    Indices shape, factors;
  };

  // `model` has the inputs of the calls, without the lengths.
  BatchSizes(const core::Model& model, const core::ragged::Batching& batching, bool is_on_gpu);

  // Nothing if the call must run alone: it is wrong, empty, or breaks a condition.
  std::optional<Values> of_call(std::span<const Tensor> inputs) const;
  // Nothing if the padded sizes would not hold every call.
  std::optional<Values> of_batch(std::span<const Values* const> calls) const;
  // Batches of calls, as indices. Calls of like sizes go together, as long as their padding costs less than another
  // batch would and the batch's tensors stay within bounds. Calls with no values are left out.
  std::vector<std::vector<size_t>> group(std::span<const std::optional<Values>> calls) const;

  static core::Shape shape(const Values& values, const Indices& indices);
  // Whether the calls differ in their number of rows alone.
  bool are_alike(const Values& a, const Values& b) const;

  int rows = 0;
  Indices lengths;
  std::vector<Indices> inputs;
  std::vector<Result> results;

 private:
  struct Check {
    core::SizeCheck::Kind kind;
    int a, b;
  };
  // In elements.
  struct Cost {
    double total = 0, largest = 0, masked = 0;
  };

  int add(const core::Dim& size);
  Indices add(const core::Dims& sizes);
  std::optional<Values> evaluate(core::Ints symbols) const;
  Cost cost_of_row(const Values& call) const;
  void widen(core::Ints& symbols, const Values& call) const;

  core::Dims sizes_;  // the symbols come first
  std::vector<core::Ints> formulas_;
  size_t symbol_count_ = 0;
  std::vector<DType> dtypes_;
  Indices keys_, padded_;
  std::vector<Check> checks_;
  std::map<Indices, int> tensors_, masked_;  // how many have each shape
  double batch_cost_, max_elements_;
};

}  // namespace treadle::api
