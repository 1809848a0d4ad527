#include "calibration/smoothing.h"

#include <algorithm>
#include <cmath>

#include "calibration/weights.h"
#include "ops/compose.h"
#include "passes/optimize.h"

namespace treadle::core::calibration {
namespace {

// A tensor has outliers if its largest channel is this many times its median one.
constexpr float kOutlierRatio = 4;
// No factor is further than this from the median channel's, since the samples may have missed what a quiet channel
// does.
constexpr float kMostGain = 2, kMostLoss = 64;

float median_of(std::vector<float> numbers) {
  std::erase(numbers, 0.F);
  if (numbers.empty()) return 0;
  std::ranges::nth_element(numbers, numbers.begin() + std::ssize(numbers) / 2);
  return numbers[numbers.size() / 2];
}

template <class Visit>
void for_runs(const Layer& layer, const Tensor& weights, const Visit& visit) {
  const InputChannels channels(*layer.node);
  for (int64_t first = 0; first < weights.count(); first += channels.run)
    visit(channels.of(first), std::span(weights.as<float>() + first, channels.run));
}

// The activation and the weights end with the same spread over channels. A depthwise filter has a scale of its own, so
// it can take all of it.
std::vector<float> factors_for(const std::vector<Layer>& readers, const std::vector<float>& magnitudes) {
  std::vector<float> weights(magnitudes.size()), factors = magnitudes;
  bool is_depthwise = true;
  for (const Layer& layer : readers) {
    is_depthwise &= InputChannels(*layer.node).channels == 1;
    for_runs(layer, *layer.node->input(1)->constant(), [&](int64_t channel, std::span<const float> run) {
      for (const float weight : run) weights[channel] = std::max(weights[channel], std::abs(weight));
    });
  }
  for (size_t i = 0; !is_depthwise && i < factors.size(); ++i)
    factors[i] = std::sqrt(magnitudes[i] / std::max(weights[i], kLeastScale));
  const float median = median_of(factors);
  for (float& factor : factors) factor = factor == 0 ? 1 : std::clamp(factor / median, 1 / kMostGain, kMostLoss);
  return factors;
}

bool is_read_only_by(const Value* x, const std::vector<Layer>& readers) {
  return !x->is_result() && x->users().size() == readers.size();
}

// The convolution's output from which only ops that commute with a positive factor lead to x.
Value* convolution_behind(Value* x) {
  while (x->producer() && x->producer()->is_any({op::Relu, op::MaxPool}) && x->producer()->input(0)->only_user())
    x = x->producer()->input(0);
  return x->producer(op::Conv) ? x : nullptr;
}

bool divides_for_free(const std::vector<Layer>& readers) {
  Value* x = readers[0].input();
  return readers[0].node->is(op::Conv) || (is_read_only_by(x, readers) && x->producer(op::LayerNorm));
}

// False where a convolution's input would need a pass of its own to be divided.
bool divide_input(const std::vector<Layer>& readers, const std::vector<float>& factors) {
  Value* x = readers[0].input();
  std::vector<Node*> users;
  for (const Layer& layer : readers) users.push_back(layer.node);
  if (readers[0].node->is(op::Conv)) {
    Value* source = is_read_only_by(x, readers) ? convolution_behind(x) : nullptr;
    if (!source) return false;
    if (source != x) users.assign(source->users().begin(), source->users().end());
    x = source;
  }
  std::vector<float> reciprocals;
  for (const float factor : factors) reciprocals.push_back(1 / factor);
  Builder b(*users[0]);
  Value* vector = b.constant(Tensor::from_floats({std::ssize(factors)}, reciprocals));
  Value* divided = mul(b, x, along_axis(b, vector, x, readers[0].channel_axis()));
  for (Node* user : users) user->set_input(0, divided);
  return true;
}

}  // namespace

int smooth(Model& model, const Observations& observations, bool only_free) {
  const std::vector<Layer> layers = find_layers(model);
  int count = 0;
  for (size_t first = 0; first < layers.size(); ++first) {
    const std::shared_ptr<Statistics>& seen = observations[first];
    if (!seen || std::ranges::find(observations, seen) - observations.begin() != static_cast<int64_t>(first)) continue;
    if (!(seen->range.magnitude() > kOutlierRatio * median_of(seen->magnitudes))) continue;
    std::vector<Layer> readers;
    for (size_t i = first; i < layers.size(); ++i) {
      if (observations[i] == seen) readers.push_back(layers[i]);
    }
    if (only_free && !divides_for_free(readers)) continue;
    const std::vector<float> factors = factors_for(readers, seen->magnitudes);
    if (!divide_input(readers, factors)) continue;
    for (const Layer& layer : readers) {
      const Tensor weights = Tensor::copy_of(*layer.node->input(1)->constant());
      for_runs(layer, weights, [&](int64_t channel, std::span<float> run) {
        for (float& weight : run) weight *= factors[channel];
      });
      layer.node->set_input(1, Builder(*layer.node).constant(weights));
    }
    ++count;
  }
  // The passes fold each division into the convolution or the norm before it.
  if (count > 0) optimize(model);
  return count;
}

}  // namespace treadle::core::calibration
