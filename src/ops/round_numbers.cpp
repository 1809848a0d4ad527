#include "ops/round_numbers.h"

#include <cmath>

namespace treadle::core {
namespace {

// Fine enough for binomial filters, and too coarse for trained weights, even in bfloat16.
constexpr double kStepsPerUnit = 4096;

template <class Get>
bool all_round(int64_t count, const Get& get) {
  bool is_any_set = false;
  for (int64_t i = 0; i < count; ++i) {
    const double steps = get(i) * kStepsPerUnit;
    if (steps != std::trunc(steps)) return false;
    is_any_set |= steps != 0;
  }
  return is_any_set;
}

}  // namespace

bool are_round(std::span<const float> numbers) {
  return all_round(std::ssize(numbers), [&](int64_t i) { return numbers[i]; });
}

bool are_round(const Tensor& numbers) {
  return all_round(numbers.count(), [&](int64_t i) { return numbers.get(i); });
}

}  // namespace treadle::core
