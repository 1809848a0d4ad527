#include <algorithm>
#include <numeric>

#include "vision/labels.h"
#include "vision/parser.h"

namespace treadle::core::vision {
namespace {

Parser make_parser(const ParserSetup& setup) {
  const std::optional<Shape> shape = setup.types[0].fixed_shape();
  require(shape && shape->rank() > 0 &&
              std::count_if(shape->begin() + 1, shape->end(), [](int64_t size) { return size != 1; }) <= 1,
          "expected the output '{}' to hold one score per class, found {}", setup.names[0], setup.types[0]);
  const Labels labels(setup.settings, shape->count(shape->rank() > 1, shape->rank()));
  return [labels, settings = setup.settings](const ParserInput& input) {
    std::vector<float> scores = first_row(input.outputs[0]);
    // Independent scores from 0 to 1, as after a sigmoid, stay as they are. Quantised ones are 255ths.
    if (input.outputs[0].dtype() == DType::u8)
      for (float& score : scores) score /= 255;
    if (!std::ranges::all_of(scores, [](float score) { return score >= 0 && score <= 1; })) make_probabilities(scores);
    std::vector<int> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater<>(), [&](int k) { return scores[k]; });
    Findings findings;
    for (const int k : std::span(order).first(std::min(settings.integer("top", 1), std::ssize(order))))
      if (scores[k] >= settings.for_class("threshold", k, 0)) findings.push_back({labels[k], k, scores[k]});
    return findings;
  };
}

// ImageNet's statistics.
const ParserRegistration kParsers(
    {{"classes", {{"mean", "123.675,116.28,103.53"}, {"deviation", "58.395,57.12,57.375"}}, make_parser}});

}  // namespace
}  // namespace treadle::core::vision
