#include "vision/ctc_search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <span>

namespace treadle::core::vision {
namespace {

// Further classes of one step are too unlikely to start a prefix that stays in the beam.
constexpr size_t kFewestClassesTried = 32;

// Probabilities, rescaled at each step, of the alignments that end in a blank and in the last label.
struct Odds {
  double blank = 0, label = 0;
  // Where in the text the lexicon's entry that is being spelled may have begun.
  std::vector<size_t> starts = {0};
  std::string text;

  double total() const { return blank + label; }
};

using Labels = std::u32string;
using Beam = std::map<Labels, Odds>;

class Lexicon {
 public:
  explicit Lexicon(const std::vector<std::string>& entries) : entries_(entries) {}

  bool is_whole(const Odds& odds) const {
    return entries_.empty() || std::ranges::any_of(odds.starts, [&](size_t start) {
             return std::ranges::binary_search(entries_, std::string_view(odds.text).substr(start), std::less<>());
           });
  }

  // With no start left if the longer text can never be whole.
  Odds extended(const Odds& odds, const std::string& symbol) const {
    Odds longer{.text = odds.text + symbol};
    if (entries_.empty()) return longer;
    longer.starts.clear();
    for (const size_t start : odds.starts) {
      const std::string_view spelled = std::string_view(longer.text).substr(start);
      const auto next = std::ranges::lower_bound(entries_, spelled, std::less<>());
      if (next != entries_.end() && next->starts_with(spelled)) longer.starts.push_back(start);
    }
    if (symbol == " " && is_whole(odds)) longer.starts.push_back(longer.text.size());
    return longer;
  }

 private:
  const std::vector<std::string>& entries_;
};

void prune(Beam& beam, size_t width) {
  if (beam.size() <= width) return;
  std::vector<Beam::iterator> order;
  for (auto entry = beam.begin(); entry != beam.end(); ++entry) order.push_back(entry);
  std::ranges::nth_element(order, order.begin() + static_cast<int64_t>(width), std::greater<>(),
                           [](const auto& entry) { return entry->second.total(); });
  for (size_t i = width; i < order.size(); ++i) beam.erase(order[i]);
}

}  // namespace

Reading CtcSearch::greedy(const std::vector<float>& probabilities) const {
  Reading reading;
  int64_t previous = blank;
  for (size_t first = 0; first < probabilities.size(); first += symbols.size()) {
    const float* step = probabilities.data() + first;
    int64_t best = -1;
    for (int64_t k = 0; k < std::ssize(symbols); ++k)
      if (is_allowed[k] && (best < 0 || step[k] > step[best])) best = k;
    reading.log_probability += std::log(step[best]);
    if (best != previous && best != blank) reading.text += symbols[best], ++reading.symbols;
    previous = best;
  }
  return reading;
}

Reading CtcSearch::beam(const std::vector<float>& probabilities, size_t width) const {
  const Lexicon words(lexicon);
  std::vector<char32_t> classes;
  for (int64_t k = 0; k < std::ssize(symbols); ++k)
    if (is_allowed[k] && k != blank) classes.push_back(k);
  // A lexicon may need a class however unlikely it is.
  const size_t tried =
      lexicon.empty() ? std::min(classes.size(), std::max(width, kFewestClassesTried)) : classes.size();

  Beam beam{{{}, {.blank = 1}}};
  double log_scale = 0;
  for (size_t first = 0; first < probabilities.size(); first += symbols.size()) {
    prune(beam, width);
    const auto odds_of = [step = probabilities.data() + first](int64_t k) {
      return std::isnan(step[k]) ? 0.0 : step[k] + 1e-30;
    };
    std::ranges::partial_sort(classes, classes.begin() + static_cast<int64_t>(tried), std::greater<>(), odds_of);
    Beam next = beam;
    for (auto& [labels, odds] : next) {
      odds.blank = odds.total() * odds_of(blank);
      odds.label *= labels.empty() ? 0 : odds_of(labels.back());
    }
    for (const auto& [labels, odds] : beam) {
      for (const char32_t k : std::span(classes).first(tried)) {
        Odds longer = words.extended(odds, symbols[k]);
        // A label can repeat only after a blank.
        const double before = labels.ends_with(k) ? odds.blank : odds.total();
        if (!longer.starts.empty())
          next.try_emplace(labels + k, std::move(longer)).first->second.label += before * odds_of(k);
      }
    }
    beam = std::move(next);
    const double sum = std::accumulate(beam.begin(), beam.end(), 1e-300,
                                       [](double so_far, const auto& entry) { return so_far + entry.second.total(); });
    for (auto& [labels, odds] : beam) odds.blank /= sum, odds.label /= sum;
    log_scale += std::log(sum);
  }
  Reading best{.log_probability = -HUGE_VAL};
  for (const auto& [labels, odds] : beam) {
    const double log_probability = log_scale + std::log(odds.total());
    if (log_probability > best.log_probability && (labels.empty() || words.is_whole(odds)))
      best = {odds.text, log_probability, std::ssize(labels)};
  }
  return best;
}

}  // namespace treadle::core::vision
