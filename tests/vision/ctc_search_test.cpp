#include "vision/ctc_search.h"

#include <gtest/gtest.h>

#include <algorithm>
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

TEST(CtcSearch, GreedyMergesRepeatsUnlessABlankPartsThem) {
  const CtcSearch search{{"", "a"}, 0, {true, true}};
  EXPECT_EQ(search.greedy({0, 1, 0, 1, 1, 0, 0, 1}).text, "aa");
}

}  // namespace
}  // namespace treadle::core::vision
