// Readers that give no CTC scores: one symbol for each of a plate's slots, or the ArgMax of each time step.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "vision/parsers/outputs.h"

namespace treadle::core::vision {
namespace {

struct Step {
  int64_t index;
  float score;
};

Names read_symbols(const SettingReader& settings) {
  Names symbols = listed_symbols(settings);
  require(!symbols.empty(), "{}: expected symbols, found an empty file", settings.text("alphabet"));
  return symbols;
}

// Its score is the geometric mean per symbol, as that of the ctc parser.
Findings read_text(const std::vector<Step>& steps, const Names& symbols, const SettingReader& settings) {
  Finding line;
  double log_score = 0;
  for (const Step& step : steps) {
    if (step.index >= std::ssize(symbols))
      throw Misread(settings.text("parser"), fmt::format("classes below {}", symbols.size()),
                    static_cast<double>(step.index), "give the model's own --alphabet");
    line.text += symbols[step.index];
    log_score += std::log(step.score) / static_cast<double>(steps.size());
  }
  line.score = static_cast<float>(std::exp(log_score));
  return line.score >= settings.real("threshold", 0) ? Findings{line} : Findings();
}

// The output of classes, and perhaps one of their scores.
struct IndexOutputs {
  explicit IndexOutputs(const std::vector<Type>& types) {
    for (size_t i = types.size(); i-- > 0;) {
      if (types[i].has_rank() && types[i].rank() == 1 && types.size() > 1) continue;  // a length, or a line's score
      (is_float(types[i].dtype) ? scores : classes) = i;
    }
  }

  std::vector<Step> read(const ParserInput& input) const {
    // The batch may follow time, but holds one image either way unless it is fixed.
    const auto values = [&](size_t output) {
      const Ints& shape = input.outputs[output].shape();
      return shape.size() > 1 && shape[1] == 1 ? all_floats(input.outputs[output]) : first_row(input.outputs[output]);
    };
    const std::vector<float> indices = values(*classes), confidences = scores ? values(*scores) : std::vector<float>();
    const bool is_scored = confidences.size() == indices.size() &&
                           std::ranges::all_of(confidences, [](float score) { return score >= 0 && score <= 1.01F; });
    std::vector<Step> steps;
    for (size_t i = 0; i < indices.size(); ++i)
      steps.push_back(
          {static_cast<int64_t>(std::clamp(indices[i], -1.F, 1e9F)), is_scored ? std::min(confidences[i], 1.F) : 1});
    return steps;
  }

  std::optional<size_t> classes, scores;
};

Parser make_indices(const ParserSetup& setup) {
  const IndexOutputs outputs(setup.types);
  require(outputs.classes.has_value(), "expected an output of integers, the class of each time step, found {}",
          joined(setup.types));
  Names symbols = read_symbols(setup.settings);
  const int64_t blank = setup.settings.text("blank") == "first" ? 0 : std::ssize(symbols);
  symbols.insert(symbols.begin() + blank, "");
  return [=, settings = setup.settings](const ParserInput& input) {
    std::vector<Step> steps = outputs.read(input);
    const auto count = [&](int64_t index) { return std::ranges::count(steps, index, &Step::index); };
    // Most steps of a CTC model are blank.
    if (!settings.has("blank") && count(blank) == 0 && 3 * count(0) >= std::ssize(steps) && !steps.empty())
      throw Misread("indices", "a blank after the alphabet's last symbol", 0,
                    "say where it is with --blank first or last");
    steps.erase(std::ranges::unique(steps, {}, &Step::index).begin(), steps.end());
    std::erase_if(steps, [&](const Step& step) { return step.index == blank || step.index < 0; });
    return read_text(steps, symbols, settings);
  };
}

// Of [N, slots, classes], [N, slots * classes], or an output [N, classes] for each slot.
std::vector<Step> best_of_slots(const ParserInput& input, int64_t symbols) {
  const Ints& shape = input.outputs[0].shape();
  const auto is_alike = [&](const treadle::Tensor& output) { return output.shape() == shape; };
  const bool has_heads = shape.size() == 2 && input.outputs.size() > 1 && std::ranges::all_of(input.outputs, is_alike);
  const int64_t last = shape.empty() ? 0 : shape.back();
  const int64_t classes = shape.size() > 2 || has_heads ? last : last % symbols == 0 ? symbols : symbols + 1;
  require(last > 0 && last % classes == 0 && (classes == symbols || classes == symbols + 1),
          "expected scores for each of the alphabet's {} symbols, and perhaps for an empty slot, found the shape {}",
          symbols, shape);
  std::vector<Step> steps;
  for (const treadle::Tensor& output : input.outputs.first(has_heads ? input.outputs.size() : 1)) {
    std::vector<float> scores = first_row(output);
    for (auto slot = scores.begin(); slot != scores.end(); slot += classes) {
      make_probabilities({slot, slot + classes});
      const auto best = std::max_element(slot, slot + classes);
      steps.push_back({best - slot, *best});
    }
  }
  return steps;
}

Parser make_slots(const ParserSetup& setup) {
  const IndexOutputs outputs(setup.types);
  const Names symbols = read_symbols(setup.settings);
  return [=, settings = setup.settings](const ParserInput& input) {
    const int64_t count = std::ssize(symbols);
    std::vector<Step> steps = outputs.classes ? outputs.read(input) : best_of_slots(input, count);
    std::erase_if(steps, [&](const Step& step) {
      return step.index < 0 || step.index == count || (step.index == count - 1 && symbols.back() == kSlotPadding);
    });
    return read_text(steps, symbols, settings);
  };
}

const ParserRegistration kParsers({{"indices", {{"deviation", "255"}}, make_indices},
                                   {"slots", {{"deviation", "255"}}, make_slots}});

}  // namespace
}  // namespace treadle::core::vision
