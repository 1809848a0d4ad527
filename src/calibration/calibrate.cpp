#include "calibration/calibrate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/log.h"
#include "base/text.h"
#include "calibration/error.h"
#include "calibration/smoothing.h"
#include "lower/lower.h"

namespace treadle::core::calibration {
namespace {

constexpr double kInt8Error = 0.03, kFp8Error = 0.1;
// The samples on which the outputs' error is measured, and the fewer on which each layer is tried alone.
constexpr int64_t kMeasuredSamples = 64, kRankingSamples = 8;

Choices choose_all(const Observations& observations, RangeMethod method, const CalibrationOptions& options) {
  const bool fp8 = options.precision == Precision::fp8;
  Choices choices;
  for (const auto& seen : observations)
    choices.emplace_back(
        Choice{fp8, seen ? levels_for(seen->clipped(method, options.percentile), fp8) : Quantization(), seen});
  return choices;
}

std::vector<RangeMethod> methods_to_try(const CalibrationOptions& options) {
  if (options.precision == Precision::fp8) return {RangeMethod::minmax};
  if (options.method) return {*options.method};
  return {RangeMethod::minmax, RangeMethod::mse, RangeMethod::percentile, RangeMethod::entropy};
}

// The layers, by the error that each causes when it alone is quantised, the largest first.
std::vector<size_t> by_sensitivity(const ErrorMeter& meter, const Choices& all) {
  std::vector<double> errors;
  for (size_t i = 0; i < all.size(); ++i) {
    progress(fmt::format("trying layer {} of {}", i + 1, all.size()));
    Choices alone(all.size());
    alone[i] = all[i];
    errors.push_back(meter.measure(alone));
  }
  std::vector<size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t i) { return errors[i]; });
  return order;
}

Choices without(Choices choices, std::span<const size_t> kept) {
  for (const size_t i : kept) choices[i].reset();
  return choices;
}

// Shortens `order` to the fewest first layers that bring the error within the bound by staying in floats.
double keep_fewest(const ErrorMeter& meter, const Choices& all, std::vector<size_t>& order, double bound) {
  size_t too_few = 0, enough = order.size();
  double reached = 0;
  while (enough - too_few > 1) {
    const size_t count = (too_few + enough) / 2;
    progress(fmt::format("trying {} layers in floats", count));
    const double error = meter.measure(without(all, std::span(order).first(count)));
    (error <= bound ? enough : too_few) = count;
    if (error <= bound) reached = error;
  }
  order.resize(enough);
  return reached;
}

// A model with every layer quantised, by the method that suits it best.
struct Trial {
  Model model;
  int smoothed = 0;
  RangeMethod method = RangeMethod::minmax;
  Choices choices;
  double error = HUGE_VAL;

  void measure(const Samples& samples, const CalibrationOptions& options, int threads) {
    const std::vector<RangeMethod> methods = methods_to_try(options);
    const Observations observations = observe(model, samples, threads, methods.back() != RangeMethod::minmax);
    progress("measuring the error");
    const ErrorMeter meter(model, samples.some(kMeasuredSamples), threads);
    for (const RangeMethod tried : methods) {
      Choices all = choose_all(observations, tried, options);
      const double own = meter.measure(all);
      if (!choices.empty() && !(own < error)) continue;
      method = tried;
      choices = std::move(all);
      error = std::min(error, own);
    }
  }
};

// Smoothing that costs time at run time is taken only if the error needs it.
Trial best_trial(const Model& model, const Samples& samples, const CalibrationOptions& options, double bound,
                 int threads) {
  progress("measuring ranges");
  Trial quick{model.clone()};
  // A float's relative precision is the same for every channel.
  const Observations ranges =
      options.precision == Precision::fp8 ? Observations() : observe(model, samples, threads, false);
  if (!ranges.empty()) quick.smoothed = smooth(quick.model, ranges, true);
  quick.measure(samples, options, threads);
  if (quick.error <= bound || ranges.empty()) return quick;
  Trial thorough{model.clone()};
  thorough.smoothed = smooth(thorough.model, ranges, false);
  if (thorough.smoothed > quick.smoothed) thorough.measure(samples, options, threads);
  return std::move(thorough.error < quick.error ? thorough : quick);
}

}  // namespace

Model prepared(const Model& original) {
  Model model = original.clone();
  lower::widen(*model.graph);
  require(!find_layers(model).empty(),
          "the model has no convolution, matmul or recurrence with constant float weights to quantise\n  a model that "
          "is quantised already needs no calibration");
  return model;
}

Outcome conclude(const Model& model, const Choices& choices, const std::vector<size_t>& kept, Precision precision,
                 const std::string& how) {
  Draft draft(model);
  Outcome outcome;
  for (const size_t i : kept) outcome.kept.push_back(draft.layers[i].name());
  apply(draft, choices);
  outcome.model = std::move(draft.model);
  if (kept.size() < choices.size()) outcome.model.precision = precision;
  outcome.report = fmt::format("quantised {} of {} layers to {} {}", choices.size() - kept.size(), choices.size(),
                               to_string(precision), how);
  outcome.model.remarks.push_back(outcome.report);
  if (!kept.empty()) outcome.report += fmt::format("\nkept in floats: {}", joined(outcome.kept));
  return outcome;
}

Outcome calibrate(const Model& original, const Samples& samples, const CalibrationOptions& options, int threads) {
  const double bound = options.max_error.value_or(options.precision == Precision::fp8 ? kFp8Error : kInt8Error);
  auto [model, smoothed, method, all, error] = best_trial(prepared(original), samples, options, bound, threads);
  std::vector<size_t> kept;
  if (error > bound) {
    kept = by_sensitivity(ErrorMeter(model, samples.some(kRankingSamples), threads), all);
    error = keep_fewest(ErrorMeter(model, samples.some(kMeasuredSamples), threads), all, kept, bound);
  }
  std::string how = fmt::format("on {} sample{}, with {} ranges", samples.count(), samples.count() == 1 ? "" : "s",
                                kMethodNames[static_cast<int>(method)]);
  if (smoothed > 0) how += fmt::format(" and {} smoothed activation{}", smoothed, smoothed == 1 ? "" : "s");
  how += fmt::format("; the outputs' error is {:.3g}, within the bound of {:g}", error, bound);
  Outcome outcome = conclude(model, without(all, kept), kept, options.precision, how);
  outcome.error = error;
  return outcome;
}

}  // namespace treadle::core::calibration
