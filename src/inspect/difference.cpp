#include "inspect/difference.h"

#include <algorithm>
#include <cmath>

namespace treadle::core::inspect {

double usual_tolerance(Precision precision) {
  constexpr double kTolerances[] = {1e-4, 5e-3, 2e-2, 8e-2, 0.1, 0.2};
  return kTolerances[static_cast<int>(precision)];
}

Difference::Difference(const View& found, const View& expected, double tolerance) {
  if (found.shape != expected.shape) {
    description = fmt::format("the shape is {}, but {} was expected", found.shape, expected.shape);
    return;
  }
  const bool is_exact = !is_float(found.dtype) && !is_float(expected.dtype);
  int64_t unequal = 0, nans = 0, infinities = 0, other_specials = 0;
  double squared_error = 0, squared_answer = 0, worst = 0, largest = 0;
  for (int64_t i = 0, count = found.count(); i < count; ++i) {
    if (is_exact) {
      unequal += found.get_int(i) != expected.get_int(i);
      continue;
    }
    const double x = found.get(i), y = expected.get(i);
    if (!std::isfinite(y)) {
      other_specials += x != y && !(std::isnan(x) && std::isnan(y));
    } else if (!std::isfinite(x)) {
      ++(std::isnan(x) ? nans : infinities);
    } else {
      squared_error += (x - y) * (x - y);
      squared_answer += y * y;
      worst = std::max(worst, std::abs(x - y));
      largest = std::max(largest, std::abs(y));
    }
  }
  constexpr double kFloor = 1e-6, kHalfTolerance = 4e-3;
  if (found.dtype == DType::f16 || expected.dtype == DType::f16) tolerance = std::max(tolerance, kHalfTolerance);
  const double error = std::sqrt(squared_error), answer = std::sqrt(squared_answer);
  has_new_specials = nans + infinities > 0;
  matches = unequal + other_specials == 0 && !has_new_specials && error <= tolerance * answer + kFloor &&
            worst <= 10 * tolerance * largest + kFloor;
  if (is_exact)
    description = fmt::format("{} of {} values differ", unequal, found.count());
  else if (has_new_specials)
    description = fmt::format("{} NaN and {} infinite values where numbers were expected", nans, infinities);
  else if (other_specials > 0)
    description = fmt::format("{} values differ where NaN or infinity was expected", other_specials);
  else
    description = fmt::format("relative error {:.1e}, largest {:.1e}", error == 0 ? 0 : error / answer, worst);
}

Extremes::Extremes(const View& tensor) {
  for (int64_t i = 0, count = is_float(tensor.dtype) ? tensor.count() : 0; i < count; ++i) {
    const double value = tensor.get(i);
    nans += std::isnan(value);
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
}

}  // namespace treadle::core::inspect
