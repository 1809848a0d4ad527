#pragma once

#include "base/tensor.h"

namespace treadle::core::inspect {

// The largest error that rounding explains, by norm and relative to the answer's.
double usual_tolerance(Precision precision);

struct Difference {
  // One element may be ten times the tolerance off, relative to the largest. Integers must be equal.
  Difference(const View& found, const View& expected, double tolerance);

  bool matches = false;
  bool has_new_specials = false;  // NaN or infinity where a number was expected
  std::string description;
};

struct Extremes {
  explicit Extremes(const View& tensor);

  double largest = 0;  // finite magnitude
  int64_t nans = 0;
};

}  // namespace treadle::core::inspect
