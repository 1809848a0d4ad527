#pragma once

#include <optional>

#include "base/tensor.h"
#include "ir/dim.h"
#include "vision/alphabet.h"

namespace treadle::core::vision {

enum class Blank : uint8_t { first, last };

// Turns a CTC model's scores into text, whatever the order of their axes.
class CtcDecoder {
 public:
  // `dims` is the output's shape for a batch of `batch` pictures, in which only the time axis may be symbolic.
  CtcDecoder(const Dims& dims, int64_t batch, const AlphabetFile& alphabet, Blank blank, std::optional<int> time_axis);

  // The best class at each step of the first picture, with repeats merged and blanks dropped.
  std::string greedy(const View& scores) const;

 private:
  int time_axis_, class_axis_;
  std::vector<std::string> symbols_;  // by class; empty for the blank
};

}  // namespace treadle::core::vision
