#include "ragged/layout.h"

#include <algorithm>

#include "ir/polynomial.h"

namespace treadle::core::ragged {
namespace {

// Without factors of 1, and with each constant joined to the factor before it, whose valid part stays at its start.
Factors normalized(const Factors& factors) {
  Factors joined;
  for (const Dim& factor : factors) {
    if (factor.is_constant() && !joined.empty())
      joined.back() = joined.back() * factor;
    else if (factor != 1)
      joined.push_back(factor);
  }
  return joined;
}

int64_t leading_coefficient(const Dim& size) {
  return size.is_constant() ? size.value() : Polynomial::terms_of(size).front().coefficient;
}

}  // namespace

bool mentions(const Dim& size, const Dim& symbol) { return std::ranges::count(size.symbols(), symbol) > 0; }

bool is_dynamic(const Factors& factors) { return !std::ranges::all_of(factors, &Dim::is_constant); }

std::optional<int64_t> whole_ratio(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  const int64_t ratio = leading_coefficient(a) / leading_coefficient(b);
  return ratio > 0 && b * ratio == a ? std::optional(ratio) : std::nullopt;
}

Layout plain_layout(const Dims& dims) {
  Layout layout;
  for (const Dim& size : dims) layout.push_back({size});
  return layout;
}

Layout reshaped(const Layout& layout, const Dims& dims) {
  constexpr std::string_view kReason = "it reshapes across a dynamic dimension";
  Factors all;
  for (const Factors& axis : layout) all.insert(all.end(), axis.begin(), axis.end());
  all = normalized(all);
  auto next = all.begin();
  Layout result;
  for (const Dim& size : dims) {
    Factors taken;
    while (product(taken) != size) {
      require(next != all.end(), "{}", kReason);
      // The axis may end within this factor, and leave a constant for those after it.
      const int64_t left = whole_ratio(product(taken) * *next, size).value_or(1);
      taken.push_back(floor_div(*next, left));
      require(taken.back() * left == *next, "{}", kReason);
      *next = left;
      if (left == 1) ++next;
    }
    result.push_back(is_dynamic(taken) ? normalized(taken) : Factors{size});
  }
  require(next == all.end(), "{}", kReason);
  return result;
}

Dims unmerged(const Layout& layout, const Dim& rows) {
  Dims dims;
  for (const Factors& axis : layout) {
    for (const Dim& factor : axis) {
      const int64_t multiple = whole_ratio(factor, rows).value_or(1);
      dims.push_back(multiple > 1 ? rows : factor);
      if (multiple > 1) dims.emplace_back(multiple);
    }
  }
  return dims;
}

}  // namespace treadle::core::ragged
