#include "vision/ctc_search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <random>

namespace treadle::core::vision {
namespace {

constexpr int kClasses = 4;

std::vector<float> random_steps(std::mt19937& random, int steps) {
  std::vector<float> all;
  for (int t = 0; t < steps; ++t) {
    float step[kClasses], sum = 0;
    for (float& p : step) sum += p = std::exponential_distribution<float>()(random);
    for (const float p : step) all.push_back(p / sum);
  }
  return all;
}

// The probability of every text, from every alignment.
std::map<std::string, double> all_texts(const CtcSearch& search, const std::vector<float>& steps) {
  std::map<std::string, double> texts;
  const std::function<void(size_t, int, const std::string&, double)> extend = [&](size_t at, int last,
                                                                                  const std::string& text, double p) {
    if (at == steps.size()) texts[text] += p;
    for (int k = 0; k < kClasses && at < steps.size(); ++k)
      if (search.is_allowed[k])
        extend(at + kClasses, k, k == last ? text : text + search.symbols[k], p * steps[at + k]);
  };
  extend(0, -1, "", 1);
  return texts;
}

void expect_exhaustive(const CtcSearch& search, const std::function<bool(const std::string&)>& is_wanted) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 120; ++trial) {
    const std::vector<float> steps = random_steps(random, trial % 7);
    std::map<std::string, double> texts = all_texts(search, steps);
    std::erase_if(texts, [&](const auto& entry) { return !is_wanted(entry.first); });
    const auto best = std::ranges::max_element(texts, {}, [](const auto& entry) { return entry.second; });
    const Reading found = search.beam(steps, 2000);
    ASSERT_EQ(found.text, best->first) << trial;
    ASSERT_NEAR(found.log_probability, std::log(best->second), 1e-5) << trial;
  }
}

TEST(CtcSearch, BeamEqualsExhaustiveSearch) {
  const auto any = [](const std::string&) { return true; };
  expect_exhaustive({{"", "a", "b", "c"}, 0, {true, true, true, true}}, any);
  expect_exhaustive({{"a", "b", "c", ""}, 3, {true, false, true, true}}, any);
}

TEST(CtcSearch, BeamFindsTheLikeliestWordsOfALexicon) {
  const CtcSearch search{{"", "a", "b", "c"}, 0, {true, true, true, true}, {"aa", "ab", "abc", "c"}};
  expect_exhaustive(
      search, [&](const std::string& text) { return text.empty() || std::ranges::count(search.lexicon, text) > 0; });
}

TEST(CtcSearch, BeamJoinsEntriesThatMayHoldSpaces) {
  const CtcSearch search{{"", "a", "b", " "}, 0, {true, true, true, true}, {"a b", "ab", "b"}};
  const std::function<bool(const std::string&)> is_whole = [&](const std::string& text) {
    return std::ranges::any_of(search.lexicon, [&](const std::string& entry) {
      return text == entry || (text.starts_with(entry + " ") && is_whole(text.substr(entry.size() + 1)));
    });
  };
  expect_exhaustive(search, [&](const std::string& text) { return text.empty() || is_whole(text); });
}

// The textbook's search, with every prefix spelled out. The blank is the first class.
std::pair<std::string, double> plain_beam(const CtcSearch& search, const std::vector<float>& steps, size_t width) {
  using Entry = std::pair<std::string, std::array<double, 2>>;  // ending in a blank, and in a label
  const auto total = [](const Entry& entry) { return entry.second[0] + entry.second[1]; };
  std::vector<Entry> beam{{"", {1, 0}}};
  for (size_t at = 0; at < steps.size(); at += kClasses) {
    std::map<std::string, std::array<double, 2>> next;
    for (const Entry& entry : beam) {
      const auto& [text, odds] = entry;
      next[text][0] += total(entry) * steps[at];
      for (int k = 1; k < kClasses; ++k) {
        const bool repeats = text.ends_with(search.symbols[k]);
        if (repeats) next[text][1] += odds[1] * steps[at + k];
        next[text + search.symbols[k]][1] += (repeats ? odds[0] : total(entry)) * steps[at + k];
      }
    }
    beam.assign(next.begin(), next.end());
    std::ranges::sort(beam, std::greater<>(), total);
    beam.resize(std::min(beam.size(), width));
  }
  return {beam[0].first, std::log(total(beam[0]))};
}

TEST(CtcSearch, ANarrowBeamEqualsThePlainSearchOnLongLines) {
  const CtcSearch search{{"", "a", "b", "c"}, 0, {true, true, true, true}};
  std::mt19937 random(2);
  for (size_t trial = 0; trial < 24; ++trial) {
    const std::vector<float> steps = random_steps(random, 80);
    const auto [text, odds] = plain_beam(search, steps, 1 + trial % 12);
    const Reading found = search.beam(steps, 1 + trial % 12);
    ASSERT_EQ(found.text, text) << trial;
    ASSERT_NEAR(found.log_probability, odds, 1e-4) << trial;
  }
}

TEST(CtcSearch, LogitsReadAsTheirProbabilitiesDo) {
  const CtcSearch search{{"", "a", "b", "c"}, 0, {true, true, false, true}};
  std::mt19937 random(3);
  const std::vector<float> steps = random_steps(random, 30);
  std::vector<float> logits;
  for (const float p : steps) logits.push_back(std::log(p) + 7);
  EXPECT_EQ(search.greedy(logits).text, search.greedy(steps).text);
  EXPECT_NEAR(search.greedy(logits).log_probability, search.greedy(steps).log_probability, 1e-4);
  EXPECT_NEAR(search.beam(logits, 5).log_probability, search.beam(steps, 5).log_probability, 1e-4);
}

TEST(CtcSearch, GreedyMergesRepeatsUnlessABlankPartsThem) {
  const CtcSearch search{{"", "a"}, 0, {true, true}};
  EXPECT_EQ(search.greedy(std::vector<float>{0, 1, 0, 1, 1, 0, 0, 1}).text, "aa");
}

}  // namespace
}  // namespace treadle::core::vision
