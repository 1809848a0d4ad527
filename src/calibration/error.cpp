#include "calibration/error.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace treadle::core::calibration {
namespace {

// The last floats on the way to the outputs that change smoothly with the layers' results.
Values smooth_outputs(const Draft& draft) {
  std::unordered_set<const Node*> layers;
  for (const Layer& layer : draft.layers) layers.insert(layer.node);
  std::unordered_set<const Value*> affected, smooth;
  const Graph& graph = *draft.model.graph;
  for (const Node* node : graph.nodes()) {
    bool is_affected = layers.contains(node), is_smooth = !node->op().has(kSizesItself) && !node->is(op::TopK);
    for (int i = 0; i < node->region_count(); ++i)
      for_each_node(node->region(i), [&](const Node& inner) { is_affected |= layers.contains(&inner); });
    for (const Value* input : node->op().has(kShapeOnly) ? Values() : node->inputs()) {
      is_affected |= affected.contains(input);
      // A comparison that only selects, as in a masked softmax, breaks nothing.
      is_smooth &=
          !affected.contains(input) || smooth.contains(input) || (node->is(op::Where) && input == node->input(0));
    }
    for (const Value* output : is_affected ? node->outputs() : Values()) {
      affected.insert(output);
      if (is_smooth && is_float(output->dtype()) && !output->type.is_list) smooth.insert(output);
    }
  }
  Values found;
  for (Values pending = graph.results(); !pending.empty();) {
    Value* value = pending.back();
    pending.pop_back();
    if (affected.erase(value) == 0) continue;
    if (smooth.contains(value))
      found.push_back(value);
    else
      pending.insert(pending.end(), value->producer()->inputs().begin(), value->producer()->inputs().end());
  }
  return found;
}

class Distance {
 public:
  void add(const View& got, const View& want) {
    if (got.shape != want.shape) squared_error_ = HUGE_VAL;
    for (int64_t i = 0, count = got.shape == want.shape ? want.count() : 0; i < count; ++i) {
      const double answer = want.get(i);
      // Masks are written as infinities or as the largest floats.
      if (!(std::abs(answer) < 1e30)) continue;
      squared_error_ += std::pow(got.get(i) - answer, 2);
      const double step = answer - mean_;
      mean_ += step / ++count_;
      squared_deviation_ += step * (answer - mean_);
    }
  }

  double relative() const {
    if (squared_error_ == 0) return 0;
    const double ratio = squared_error_ / (squared_deviation_ > 0 ? squared_deviation_ : mean_ * mean_ * count_);
    return std::isnan(ratio) ? HUGE_VAL : std::sqrt(ratio);
  }

 private:
  double count_ = 0, mean_ = 0, squared_deviation_ = 0, squared_error_ = 0;
};

}  // namespace

ErrorMeter::ErrorMeter(const Model& model, std::vector<Sample> samples, int threads)
    : model_(model), samples_(std::move(samples)), threads_(threads) {
  Runner runner(with_choices({}), threads_);
  for (const Sample& sample : samples_) {
    std::vector<Tensor>& answers = answers_.emplace_back();
    for (const View& output : runner.run(sample)) answers.push_back(Tensor::copy_of(output));
  }
}

Model ErrorMeter::with_choices(const Choices& choices) const {
  Draft draft(model_);
  draft.expose(smooth_outputs(draft));
  apply(draft, choices);
  return std::move(draft.model);
}

double ErrorMeter::measure(const Choices& choices) const {
  Runner runner(with_choices(choices), threads_);
  std::vector<Distance> distances(answers_[0].size());
  for (size_t i = 0; i < samples_.size(); ++i) {
    const std::span<const View> outputs = runner.run(samples_[i]);
    for (size_t k = 0; k < outputs.size(); ++k) distances[k].add(outputs[k], answers_[i][k]);
  }
  double worst = 0;
  for (const Distance& distance : distances) worst = std::max(worst, distance.relative());
  return worst;
}

}  // namespace treadle::core::calibration
