// Boxes [N, K, 4] with scores [N, K, classes]: an SSD's before NMS, or a DETR's.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "vision/parsers/outputs.h"
#include "vision/parsers/selector.h"

namespace treadle::core::vision {
namespace {

struct PairOutputs {
  size_t boxes, scores;
  int64_t classes;
};

PairOutputs find_pair(const ParserSetup& setup) {
  std::optional<size_t> boxes = output_named(setup.names, {"pred_boxes"}),
                        scores = output_named(setup.names, {"logits"});
  if (!boxes || !scores) {
    require(setup.types.size() == 2 || (setup.types.size() > 2 && setup.settings.text("parser") == "detr"),
            "expected two outputs, boxes and scores, found {}; choose them with --output", joined(setup.names));
    const bool are_alike = fixed_size(setup, 0, -1) == fixed_size(setup, 1, -1);
    const bool is_second = are_alike ? setup.names[1].find("box") != std::string::npos : fixed_size(setup, 1, -1) == 4;
    boxes = is_second ? 1 : 0;
    scores = is_second ? 0 : 1;
  }
  require(fixed_size(setup, *boxes, -1) == 4, "expected boxes of four numbers, found {}", setup.types[*boxes]);
  require(fixed_size(setup, *scores, -1) > 0, "expected scores, found {}", setup.types[*scores]);
  return {*boxes, *scores, fixed_size(setup, *scores, -1)};
}

// Most of a DETR's queries find nothing. They say so with a last class that wins, or with logits that are all low.
std::string likely_activation(const std::vector<float>& logits, int64_t classes) {
  constexpr float kLowLogit = -1;
  int64_t queries = 0, low = 0, last_wins = 0;
  for (auto query = logits.begin(); query != logits.end(); query += classes, ++queries) {
    const auto best = std::max_element(query, query + classes);
    low += *best < kLowLogit;
    last_wins += best == query + classes - 1;
  }
  if (classes == 1 || 2 * low >= queries) return "sigmoid";
  if (10 * last_wins >= queries) return "softmax";
  throw Misread("detr", "most queries to find nothing", static_cast<double>(std::max(low, last_wins)),
                "say how logits become scores, with --activation softmax (DETR) or sigmoid (RT-DETR)");
}

void activate(std::vector<float>& scores, int64_t classes, const std::string& activation) {
  if (activation == "sigmoid") std::ranges::transform(scores, scores.begin(), sigmoid);
  if (activation == "softmax")
    for (auto box = scores.begin(); box != scores.end(); box += classes) make_probabilities({box, box + classes});
}

// A list may leave out the background, which is first unless it is said to be elsewhere.
Labels labels_of(const ParserSetup& setup, int64_t classes, bool is_detr) {
  const std::string background = setup.settings.text("background", "auto");
  if (Labels::count(setup.settings, setup.class_names) != classes - 1 || background == "none")
    return Labels::exactly(setup, classes);
  return Labels::from(setup, background == "last" || (is_detr && background == "auto") ? 0 : 1);
}

Parser make_pair(const ParserSetup& setup, bool is_detr) {
  const PairOutputs outputs = find_pair(setup);
  const int64_t classes = outputs.classes;
  const std::string given = setup.settings.text("activation", "auto"),
                    background = setup.settings.text("background", "auto");
  const Selector select(
      setup.settings, labels_of(setup, classes, is_detr),
      "if they are logits, give --activation softmax or sigmoid; or name another parser with --parser");
  return [=](const ParserInput& input) {
    const std::vector<float> boxes = first_row(input.outputs[outputs.boxes]);
    std::vector<float> scores = first_row(input.outputs[outputs.scores]);
    const int64_t count = std::ssize(boxes) / 4;
    require(std::ssize(scores) == count * classes, "the numbers of boxes and of scores differ");
    const std::string activation = is_detr && given == "auto" ? likely_activation(scores, classes) : given;
    activate(scores, classes, activation);
    const bool is_softmax =
        is_detr
            ? activation == "softmax"
            : classes > 1 &&
                  std::abs(std::accumulate(scores.begin(), scores.end(), 0.0) / static_cast<double>(count) - 1) < 1e-3;
    const std::string place = background != "auto" ? background : !is_softmax ? "none" : is_detr ? "last" : "first";
    const int64_t begin = place == "first" ? 1 : 0, end = place == "last" ? classes - 1 : classes;
    Candidates candidates;
    for (int64_t i = 0; i < count && begin < end; ++i) {
      const float* own = &scores[i * classes];
      const int64_t best = std::max_element(own + begin, own + end) - own;
      for (int64_t k = begin; k < end; ++k)
        if (select.may_pass(own[k]) && (k == best || !(is_detr && is_softmax)))
          candidates.push_back({select.ordered(&boxes[4 * i]), static_cast<int>(k), own[k], i});
    }
    Findings findings = select(std::move(candidates), input);
    // As in their own post-processing, there are no more objects than queries.
    if (is_detr && std::ssize(findings) > count) findings.resize(count);
    return findings;
  };
}

const ParserRegistration kParsers({
    {"boxes",
     {{"mean", "127.5"}, {"deviation", "127.5"}},
     [](const ParserSetup& setup) { return make_pair(setup, false); }},
    {"detr",
     {{"mean", "123.675,116.28,103.53"},
      {"deviation", "58.395,57.12,57.375"},
      {"shortest", "800"},
      {"longest", "1333"},
      {"box-order", "cxcywh"},
      {"threshold", "0.5"},
      {"overlap", "1"}},
     [](const ParserSetup& setup) { return make_pair(setup, true); }},
});

}  // namespace
}  // namespace treadle::core::vision
