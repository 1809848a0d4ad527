// Where to clip an activation. Each method chooses how many bins of the histogram to keep.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/statistics.h"

namespace treadle::core::calibration {
namespace {

constexpr int kBins = Statistics::kBins, kLeastBins = 256, kSearchStep = 8;
constexpr double kSteps = 255;

using Histogram = std::span<const int64_t>;

double total_of(Histogram counts) {
  return static_cast<double>(std::accumulate(counts.begin(), counts.end(), int64_t{0}));
}

int percentile_bins(Histogram counts, double percentile) {
  double left = total_of(counts) * percentile / 100;
  int bins = 0;
  while (bins < kBins && (bins == 0 || left > 0)) left -= static_cast<double>(counts[bins++]);
  return bins;
}

// In bins squared, with levels `step` bins apart.
double squared_error(Histogram counts, int bins, double step) {
  double error = total_of(counts.first(bins)) * step * step / 12;
  for (int bin = bins; bin < kBins; ++bin) error += static_cast<double>(counts[bin]) * std::pow(bin + 0.5 - bins, 2);
  return error;
}

// From the clipped distribution to the one that spreads each level's count over its occupied bins.
double divergence(Histogram counts, int bins, double step) {
  const double total = total_of(counts), inside = total_of(counts.first(bins));
  const int levels = std::clamp(static_cast<int>(bins / step), 1, bins);
  double sum = 0;
  for (int level = 0; level < levels; ++level) {
    const int begin = level * bins / levels, end = (level + 1) * bins / levels;
    const auto clipped = [&](int bin) {
      return static_cast<double>(counts[bin]) + (bin == bins - 1 ? total - inside : 0);
    };
    int occupied = 0;
    for (int bin = begin; bin < end; ++bin) occupied += clipped(bin) > 0 ? 1 : 0;
    // Half a count stands in for an empty level, to which outliers are clipped.
    const double share = std::max(total_of(counts.subspan(begin, end - begin)), 0.5) / std::max(inside, 1.0);
    for (int bin = begin; bin < end; ++bin) {
      if (clipped(bin) > 0) sum += clipped(bin) / total * std::log(clipped(bin) / total / (share / occupied));
    }
  }
  return sum;
}

}  // namespace

Range Statistics::clipped(RangeMethod method, double percentile) const {
  if (method == RangeMethod::minmax || total_of(histogram) == 0) return range;
  const float bin_width = range.magnitude() / kBins;
  const auto within = [&](int bins) {
    const float bound = static_cast<float>(bins) * bin_width;
    return Range{std::max(range.least, -bound), std::min(range.most, bound)};
  };
  if (method == RangeMethod::percentile) return within(percentile_bins(histogram, percentile));
  int best = kBins;
  double least_cost = HUGE_VAL;
  for (int bins = kBins; bins >= kLeastBins; bins -= kSearchStep) {
    const double step = (within(bins).most - within(bins).least) / kSteps / bin_width;
    const double cost = (method == RangeMethod::mse ? squared_error : divergence)(histogram, bins, step);
    if (cost >= least_cost) continue;
    least_cost = cost;
    best = bins;
  }
  return within(best);
}

}  // namespace treadle::core::calibration
