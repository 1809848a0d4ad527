#include "vision/ctc.h"

#include <algorithm>

namespace treadle::core::vision {
namespace {

// The last axis that the alphabet fits or, for the error's sake, the last one that could hold classes.
int find_class_axis(const Dims& dims, const AlphabetFile& alphabet, std::optional<int> time_axis) {
  std::optional<int> likeliest;
  for (int axis = static_cast<int>(dims.size()) - 1; axis >= 0; --axis) {
    if (axis == time_axis || !dims[axis].is_constant() || dims[axis].value() < 2) continue;
    if (alphabet.suits(dims[axis].value())) return axis;
    likeliest = likeliest.value_or(axis);
  }
  require(likeliest.has_value(), "expected an output of scores by time step and class, found the shape {}", dims);
  return *likeliest;
}

int find_time_axis(const Dims& dims, int class_axis, int64_t batch) {
  std::vector<int> longer;
  for (int axis = 0; axis < std::ssize(dims); ++axis)
    if (axis != class_axis && dims[axis] != 1) longer.push_back(axis);
  if (longer.size() > 1)
    std::erase_if(longer, [&](int axis) { return dims[axis] == batch; });
  else if (longer.empty())
    return class_axis == 0 ? 1 : 0;  // a single step
  require(longer.size() == 1, "cannot tell which axis of the output {} is time; name it with --time-axis", dims);
  return longer[0];
}

}  // namespace

CtcDecoder::CtcDecoder(const Dims& dims, int64_t batch, const AlphabetFile& alphabet, Blank blank,
                       std::optional<int> time_axis) {
  const int rank = static_cast<int>(dims.size());
  require(rank >= 2, "expected an output of scores by time step and class, found the shape {}", dims);
  if (time_axis) {
    require(*time_axis >= -rank && *time_axis < rank, "expected a time axis from 0 to {} for the output {}, found {}",
            rank - 1, dims, *time_axis);
    time_axis = normalize_axis(*time_axis, rank);
  }
  class_axis_ = find_class_axis(dims, alphabet, time_axis);
  symbols_ = alphabet.symbols(dims[class_axis_].value());
  symbols_.insert(blank == Blank::first ? symbols_.begin() : symbols_.end(), "");
  time_axis_ = time_axis ? *time_axis : find_time_axis(dims, class_axis_, batch);
}

std::string CtcDecoder::greedy(const View& scores) const {
  const Shape strides = scores.shape.strides();
  std::string text;
  int64_t previous = -1;
  for (int64_t step = 0; scores.count() > 0 && step < scores.shape[time_axis_]; ++step) {
    const auto score = [&](int64_t k) { return scores.get(step * strides[time_axis_] + k * strides[class_axis_]); };
    int64_t best = 0;
    double highest = score(0);
    for (int64_t k = 1; k < std::ssize(symbols_); ++k)
      if (const double value = score(k); value > highest) highest = value, best = k;
    if (best != previous) text += symbols_[best];
    previous = best;
  }
  return text;
}

}  // namespace treadle::core::vision
