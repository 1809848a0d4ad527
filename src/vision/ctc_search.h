#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace treadle::core::vision {

struct Reading {
  std::string text;
  double log_probability = 0;
  int64_t symbols = 0;
};

// Finds the text in a CTC model's scores, which are [steps, classes]: probabilities, or else logits.
struct CtcSearch {
  std::vector<std::string> symbols;  // by class
  int64_t blank = 0;
  std::vector<bool> is_allowed;      // by class; the blank is
  std::vector<std::string> lexicon;  // sorted; if there is one, the text is its entries with spaces between them

  // The likeliest class at each step, with repeats merged and blanks dropped.
  Reading greedy(std::span<const float> scores) const;
  // The same from each step's class and log-probability, as ctc_steps.h gives them.
  Reading along(std::span<const float> likeliest) const;
  // The likeliest text over all its alignments, among the `width` best prefixes at each step.
  Reading beam(std::span<const float> scores, size_t width) const;
};

}  // namespace treadle::core::vision
