#pragma once

#include <memory>

#include "calibration/layers.h"
#include "calibration/samples.h"
#include "treadle/calibration.h"

namespace treadle::core::calibration {

// An interval that holds 0.
struct Range {
  float least = 0, most = 0;

  float magnitude() const { return std::max(-least, most); }
};

// What the samples showed of one layer's input.
struct Statistics {
  static constexpr int kBins = 2048;

  Range range;
  std::vector<float> magnitudes;  // the largest, by channel
  std::vector<double> sums;       // by channel
  int64_t positions = 0;          // the elements of each channel
  // Of the magnitudes that are not 0, up to the range's.
  std::vector<int64_t> histogram;

  Range clipped(RangeMethod method, double percentile) const;
};

// By layer; null but for GEMMs. Layers of one input share theirs.
using Observations = std::vector<std::shared_ptr<Statistics>>;

// The histograms take a second pass.
Observations observe(const Model& model, const Samples& samples, int threads, bool with_histograms);

}  // namespace treadle::core::calibration
