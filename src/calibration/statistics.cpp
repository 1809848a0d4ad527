#include "calibration/statistics.h"

#include <algorithm>
#include <cmath>

namespace treadle::core::calibration {
namespace {

void add_extremes(Statistics& seen, const View& x, int channel_axis) {
  const int axis = normalize_axis(channel_axis, x.rank());
  const int64_t channels = x.shape[axis], inner = x.shape.count(axis + 1, x.rank());
  seen.magnitudes.resize(channels);
  seen.sums.resize(channels);
  seen.positions += x.count() / channels;
  Range range = seen.range;
  for (const float *next = x.as<float>(), *end = next + x.count(); next < end;) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      Range own;
      double sum = 0;
      for (int64_t i = 0; i < inner; ++i, ++next) {
        own = {std::min(own.least, *next), std::max(own.most, *next)};
        sum += *next;
      }
      range = {std::min(range.least, own.least), std::max(range.most, own.most)};
      seen.magnitudes[channel] = std::max(seen.magnitudes[channel], own.magnitude());
      seen.sums[channel] += sum;
    }
  }
  seen.range = range;
}

void add_to_histogram(Statistics& seen, const View& x) {
  seen.histogram.resize(Statistics::kBins);
  const double per_unit = Statistics::kBins / double{seen.range.magnitude()};
  for (const float value : std::span(x.as<const float>(), x.count())) {
    const double bin = std::abs(value) * per_unit;
    seen.histogram[bin < Statistics::kBins ? static_cast<int>(bin) : Statistics::kBins - 1] += value != 0 ? 1 : 0;
  }
}

}  // namespace

Observations observe(const Model& model, const Samples& samples, int threads, bool with_histograms) {
  struct Tap {
    std::shared_ptr<Statistics> seen;
    int channel_axis;
    std::string layer;
  };
  Draft draft(model);
  Observations observations;
  std::map<std::pair<const Value*, int>, std::shared_ptr<Statistics>> shared;
  std::vector<Tap> taps;
  Values inputs;
  for (const Layer& layer : draft.layers) {
    observations.emplace_back();
    if (layer.kind != Layer::Kind::gemm) continue;
    std::shared_ptr<Statistics>& seen = shared[{layer.input(), layer.channel_axis()}];
    if (!seen) {
      seen = std::make_shared<Statistics>();
      taps.push_back({seen, layer.channel_axis(), layer.name()});
      inputs.push_back(layer.input());
    }
    observations.back() = seen;
  }
  if (taps.empty()) return observations;

  draft.expose(inputs);
  Runner runner(std::move(draft.model), threads);
  samples.for_each([&](const Sample& sample) {
    const std::span<const View> values = runner.run(sample);
    for (size_t i = 0; i < taps.size(); ++i) {
      add_extremes(*taps[i].seen, values[i], taps[i].channel_axis);
      require(std::ranges::all_of(taps[i].seen->sums, [](double sum) { return std::isfinite(sum); }),
              "the input of '{}' holds NaN or infinity, so it has no range\n  leave this sample out, or give "
              "--keep-fp32 for the layer",
              taps[i].layer);
    }
  });
  if (!with_histograms) return observations;
  samples.for_each([&](const Sample& sample) {
    const std::span<const View> values = runner.run(sample);
    for (size_t i = 0; i < taps.size(); ++i) add_to_histogram(*taps[i].seen, values[i]);
  });
  return observations;
}

}  // namespace treadle::core::calibration
