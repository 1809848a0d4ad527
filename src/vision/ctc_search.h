#pragma once

#include <string>
#include <vector>

namespace treadle::core::vision {

struct Reading {
  std::string text;
  double log_probability = 0;
  int64_t symbols = 0;
};

// Finds the text in a CTC model's probabilities, which are [steps, classes].
struct CtcSearch {
  std::vector<std::string> symbols;  // by class
  int64_t blank = 0;
  std::vector<bool> is_allowed;      // by class; the blank is
  std::vector<std::string> lexicon;  // sorted; if there is one, the text is its entries with spaces between them

  // The likeliest class at each step, with repeats merged and blanks dropped.
  Reading greedy(const std::vector<float>& probabilities) const;
  // The likeliest text over all its alignments, among the `width` best prefixes at each step.
  Reading beam(const std::vector<float>& probabilities, size_t width) const;
};

}  // namespace treadle::core::vision
