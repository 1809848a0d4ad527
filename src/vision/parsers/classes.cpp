// The best classes of each of a classifier's heads.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text_file.h"
#include "vision/labels.h"

namespace treadle::core::vision {
namespace {

struct Head {
  size_t output;
  Labels labels;
};

// Absent unless it holds one score per class.
std::optional<int64_t> classes_of(const Type& type) {
  const std::optional<Shape> shape = type.fixed_shape();
  if (!shape || shape->rank() == 0 ||
      std::count_if(shape->begin() + 1, shape->end(), [](int64_t size) { return size != 1; }) > 1)
    return std::nullopt;
  return shape->count(shape->rank() > 1, shape->rank());
}

bool names_features(const std::string& name) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(std::array{"embed", "feat", "hidden", "pool"},
                             [&](const char* word) { return lower.find(word) != std::string::npos; });
}

std::vector<Head> find_heads(const ParserSetup& setup) {
  std::vector<size_t> outputs;
  for (size_t i = 0; i < setup.types.size(); ++i)
    if (classes_of(setup.types[i]) && (is_float(setup.types[i].dtype) || setup.types[i].dtype == DType::u8) &&
        !names_features(setup.names[i]))
      outputs.push_back(i);
  if (outputs.empty()) outputs = {0};
  const auto classes = [&](size_t output) { return classes_of(setup.types[output]).value_or(0); };
  require(classes(outputs[0]) > 0, "expected the output '{}' to hold one score per class, found {}", setup.names[0],
          setup.types[0]);

  std::vector<Labels> lists = Labels::by_line(setup.settings);
  if (lists.empty() || outputs.size() == 1) {
    // One list of labels is for one head.
    if (const int64_t count = Labels::count(setup.settings, setup.class_names); count > 0) {
      const auto fitting = std::ranges::find(outputs, count, classes);
      const size_t output = fitting == outputs.end() ? outputs[0] : *fitting;
      return {{output, Labels::exactly(setup, classes(output))}};
    }
    lists.resize(outputs.size());
  }
  const std::string path = setup.settings.text("labels");
  require(lists.size() == outputs.size(), "{}: expected a line for each of the model's {} heads, found {}", path,
          outputs.size(), lists.size());
  std::vector<Head> heads;
  for (size_t i = 0; i < outputs.size(); ++i) {
    require(lists[i].size() == 0 || lists[i].size() == classes(outputs[i]),
            "{}: expected {} labels on line {}, for the output '{}', found {}", path, classes(outputs[i]), i + 1,
            setup.names[outputs[i]], lists[i].size());
    heads.push_back({outputs[i], lists[i]});
  }
  return heads;
}

std::vector<float> scores_of(const treadle::Tensor& output, const std::string& activation) {
  std::vector<float> scores = first_row(output);
  // Quantised scores are 255ths.
  if (output.dtype() == DType::u8)
    for (float& score : scores) score /= 255;
  // Independent scores from 0 to 1, as after a sigmoid, stay as they are.
  const bool are_logits = !std::ranges::all_of(scores, [](float score) { return score >= 0 && score <= 1; });
  const bool guesses = activation == "auto" && are_logits;
  if (activation == "sigmoid" || (guesses && scores.size() == 1))
    std::ranges::transform(scores, scores.begin(), sigmoid);
  else if (activation == "softmax" || guesses)
    make_probabilities(scores);
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); }))
    throw Misread("classes", "scores", NAN, "check the preprocessing with 'treadle inspect', and the precision");
  return scores;
}

Parser make_parser(const ParserSetup& setup) {
  return [heads = find_heads(setup), settings = setup.settings](const ParserInput& input) {
    Findings findings;
    for (const Head& head : heads) {
      const std::vector<float> scores = scores_of(input.outputs[head.output], settings.text("activation", "auto"));
      std::vector<int> order(scores.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater<>(), [&](int k) { return scores[k]; });
      for (const int k : std::span(order).first(std::min(settings.integer("top", 1), std::ssize(order))))
        if (scores[k] >= settings.for_class("threshold", k, -HUGE_VAL))
          findings.push_back({head.labels[k], k, scores[k]});
    }
    return findings;
  };
}

// ImageNet's statistics.
const ParserRegistration kParsers(
    {{"classes", {{"mean", "123.675,116.28,103.53"}, {"deviation", "58.395,57.12,57.375"}}, make_parser}});

}  // namespace
}  // namespace treadle::core::vision
