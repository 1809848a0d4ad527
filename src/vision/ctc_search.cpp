#include "vision/ctc_search.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/prefix_beam.h"

namespace treadle::core::vision {
namespace {

// The odds of a class that the model rules out, since a lexicon may need it all the same.
constexpr double kLeastOdds = -69;

// One step's scores. Alphabets have up to tens of thousands of classes, so they are read once and never rewritten.
class Step {
 public:
  explicit Step(std::span<const float> scores) : scores_(scores) {
    constexpr size_t kLanes = 8;
    std::array<float, kLanes> lows{}, highs{}, sums{};
    highs.fill(-HUGE_VALF);
    const auto take = [&](size_t lane, float score) {
      lows[lane] = score < lows[lane] ? score : lows[lane];
      highs[lane] = score > highs[lane] ? score : highs[lane];
      sums[lane] += score;
    };
    size_t k = 0;
    for (; k + kLanes <= scores.size(); k += kLanes)
      for (size_t lane = 0; lane < kLanes; ++lane) take(lane, scores[k + lane]);
    for (; k < scores.size(); ++k) take(0, scores[k]);
    float sum = 0;
    for (const float part : sums) sum += part;
    highest_ = std::ranges::max(highs);
    // A sum in float16 is this far off.
    are_logits_ = !(std::ranges::min(lows) >= 0 && std::abs(sum - 1) < 0.01F);
    if (are_logits_) log_total_ = highest_ + std::log(sum_of_exponentials());
  }

  float score(int64_t k) const { return std::isnan(scores_[k]) ? -HUGE_VALF : scores_[k]; }
  // The logarithm of the class's probability.
  double odds(int64_t k) const {
    return std::fmax(are_logits_ ? scores_[k] - log_total_ : std::log(scores_[k]), kLeastOdds);
  }

  int64_t likeliest(const std::vector<bool>& is_allowed) const {
    int64_t best = std::ranges::find(scores_, highest_) - scores_.begin();
    if (best < std::ssize(scores_) && is_allowed[best]) return best;
    best = -1;
    for (int64_t k = 0; k < std::ssize(scores_); ++k)
      if (is_allowed[k] && (best < 0 || score(k) > score(best))) best = k;
    return best;
  }

 private:
  double sum_of_exponentials() const {
    constexpr float kNegligible = -25;
    double sum = 0;
    for (const float score : scores_)
      if (score - highest_ > kNegligible) sum += std::exp(score - highest_);
    return sum;
  }

  std::span<const float> scores_;
  float highest_;
  bool are_logits_;
  double log_total_ = 0;
};

// Follows texts that are entries with spaces between them. An entry may hold spaces too, so a state is a set of places.
class Lexicon {
 public:
  explicit Lexicon(std::span<const std::string> entries) : entries_(entries), states_{{{entries, 0}}} {}

  bool is_whole(int32_t state) const {
    return std::ranges::any_of(states_[state], [](const Place& at) { return at.entries[0].size() == at.length; });
  }

  int32_t after(int32_t state, const std::string& symbol) {
    std::vector<Place> next;
    for (const Place& at : states_[state]) {
      const auto part = [&](const std::string& entry) {
        return std::string_view(entry).substr(at.length, symbol.size());
      };
      const auto matches = std::ranges::equal_range(at.entries, std::string_view(symbol), {}, part);
      if (!matches.empty()) next.push_back({matches, at.length + symbol.size()});
    }
    if (symbol == " " && is_whole(state)) next.push_back({entries_, 0});
    if (next.empty()) return -1;
    states_.push_back(std::move(next));
    return static_cast<int32_t>(states_.size() - 1);
  }

 private:
  // The entries that start with the last `length` bytes of the text.
  struct Place {
    std::span<const std::string> entries;
    size_t length;
  };

  std::span<const std::string> entries_;
  std::vector<std::vector<Place>> states_;
};

}  // namespace

Reading CtcSearch::greedy(std::span<const float> scores) const {
  std::vector<float> likeliest;
  for (size_t first = 0; first < scores.size(); first += symbols.size()) {
    const Step step(scores.subspan(first, symbols.size()));
    const int64_t best = step.likeliest(is_allowed);
    likeliest.insert(likeliest.end(), {static_cast<float>(best), static_cast<float>(step.odds(best))});
  }
  return along(likeliest);
}

Reading CtcSearch::along(std::span<const float> likeliest) const {
  Reading reading;
  int64_t previous = blank;
  for (size_t step = 0; step < likeliest.size(); step += 2) {
    const auto best = static_cast<int64_t>(likeliest[step]);
    reading.log_probability += std::fmax(likeliest[step + 1], kLeastOdds);
    if (best != previous && best != blank && is_allowed[best]) {
      reading.text += symbols[best];
      ++reading.symbols;
    }
    previous = best;
  }
  return reading;
}

Reading CtcSearch::beam(std::span<const float> scores, size_t width) const {
  std::vector<int32_t> classes;
  for (int32_t k = 0; k < std::ssize(symbols); ++k)
    if (is_allowed[k] && k != blank) classes.push_back(k);
  // The best prefix alone fills the beam from the first `width` classes, and perhaps one that it cannot repeat.
  std::vector<PrefixBeam::Label> labels(lexicon.empty() ? std::min(classes.size(), width + 1) : classes.size());

  Lexicon words(lexicon);
  PrefixBeam::Grammar grammar;
  if (!lexicon.empty()) grammar = [&](int32_t state, int32_t label) { return words.after(state, symbols[label]); };
  PrefixBeam beam(width, static_cast<int32_t>(symbols.size()), static_cast<int32_t>(blank),
                  PrefixBeam::Order::likeliest_first, grammar);
  for (size_t first = 0; first < scores.size(); first += symbols.size()) {
    const Step step(scores.subspan(first, symbols.size()));
    std::ranges::partial_sort(classes, classes.begin() + std::ssize(labels), std::greater<>(),
                              [&](int32_t k) { return step.score(k); });
    for (size_t i = 0; i < labels.size(); ++i) labels[i] = {classes[i], step.odds(classes[i])};
    // Unfinished entries must not crowd out the last step's whole ones.
    if (grammar && first + symbols.size() == scores.size()) beam.stop_pruning();
    beam.step([&](int32_t k) { return step.odds(k); }, labels);
  }
  for (size_t rank = 0; rank < beam.size(); ++rank) {
    if (beam.state(rank) != 0 && !words.is_whole(beam.state(rank))) continue;
    Reading best{.log_probability = beam.odds(rank)};
    for (const int64_t label : beam.labels(rank)) {
      best.text += symbols[label];
      ++best.symbols;
    }
    return best;
  }
  return {.log_probability = -HUGE_VAL};
}

}  // namespace treadle::core::vision
