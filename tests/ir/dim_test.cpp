#include "ir/dim.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "ir/formula.h"

namespace treadle::core {
namespace {

// An expression as written, beside the Dim that simplifies it.
struct Expression {
  Dim dim;
  std::function<int64_t(const Ints&)> value;
};

int64_t rounded_down(int64_t a, int64_t b) { return a >= 0 ? a / b : -((b - 1 - a) / b); }

Expression random_expression(const Dims& symbols, int depth, std::mt19937& random) {
  const int64_t number = static_cast<int64_t>(random() % 13) - 4;
  const size_t symbol = random() % symbols.size();
  if (depth == 0 && random() % 3 == 0) return {number, [=](const Ints&) { return number; }};
  if (depth == 0) return {symbols[symbol], [=](const Ints& at) { return at[symbol]; }};
  const Expression a = random_expression(symbols, depth - 1, random);
  const Expression b = random_expression(symbols, static_cast<int>(random() % depth), random);
  const auto x = a.value, y = b.value;
  const int64_t divisor = 1 + static_cast<int64_t>(random() % 6);
  switch (random() % 8) {
    case 0: return {a.dim + b.dim, [=](const Ints& at) { return x(at) + y(at); }};
    case 1: return {a.dim - b.dim, [=](const Ints& at) { return x(at) - y(at); }};
    case 2: return {a.dim * b.dim, [=](const Ints& at) { return x(at) * y(at); }};
    case 3: return {a.dim * number, [=](const Ints& at) { return x(at) * number; }};
    case 4: return {min(a.dim, b.dim), [=](const Ints& at) { return std::min(x(at), y(at)); }};
    case 5: return {max(a.dim, b.dim), [=](const Ints& at) { return std::max(x(at), y(at)); }};
    case 6:
      return {floor_div(a.dim, symbols[symbol] + 1),
              [=](const Ints& at) { return rounded_down(x(at), at[symbol] + 1); }};
    default: return {floor_div(a.dim, divisor), [=](const Ints& at) { return rounded_down(x(at), divisor); }};
  }
}

Ints encoded(const Dim& dim, const Dims& symbols) {
  Ints code;
  encode_formula(
      dim, [&](const Dim& s) { return std::find(symbols.begin(), symbols.end(), s) - symbols.begin(); }, code);
  return code;
}

TEST(Dim, RandomExpressionsKeepTheirValueAndTheirProofsHold) {
  const Dims symbols = {Dim::symbol("a"), Dim::symbol("b")};
  std::mt19937 random(1);
  int proofs = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Expression x = random_expression(symbols, 1 + trial % 4, random),
                     y = random_expression(symbols, trial % 3, random);
    SCOPED_TRACE(fmt::format("{} against {}", x.dim, y.dim));
    const Ints code = encoded(x.dim, symbols);
    const Truth truth = at_least(x.dim, y.dim);
    const int64_t low = x.dim.lower_bound(), high = x.dim.upper_bound();
    proofs += truth != Truth::unknown;
    for (const Ints& at : {Ints{0, 0}, Ints{1, 0}, Ints{0, 7}, Ints{2, 3}, Ints{11, 5}, Ints{13, 13}}) {
      const int64_t value = x.value(at);
      ASSERT_EQ(evaluate_formula(code, at.data()), value);
      ASSERT_EQ(decode_formulas(code, {at[0], at[1]}), Dims{value});
      ASSERT_TRUE(low <= value && value <= high);
      ASSERT_TRUE(truth == Truth::unknown || (truth == Truth::yes) == (value >= y.value(at)));
    }
  }
  EXPECT_GT(proofs, 500);
}

TEST(Dim, SpellingsOfOneSizeAreEqual) {
  const Dim w = Dim::symbol("W"), n = Dim::symbol("N");
  EXPECT_EQ(floor_div(floor_div(w, 2), 2), floor_div(w, 4));
  EXPECT_EQ(floor_div(w - 1, 2) + 1, ceil_div(w, 2));
  EXPECT_EQ(floor_div(n * w * 192, n * w), Dim(192));
  EXPECT_EQ(min(w, INT64_MAX), w);
  EXPECT_EQ(max(w, INT64_MIN), w);
  EXPECT_EQ(broadcast(broadcast(n, w), n), broadcast(w, n));
  EXPECT_EQ(at_least(w, floor_div(w, 2)), Truth::yes);
  EXPECT_EQ(equal(w + 1, 0), Truth::no);
  EXPECT_EQ(equal(w, n), Truth::unknown);
  EXPECT_EQ(to_string(floor_div(w - 2, 4) * 3 - n), "-N + 3*floor((W + 2)/4) - 3");
}

TEST(Dim, OverflowAndMalformedFormulasAreErrors) {
  EXPECT_THROW(Dim::symbol() * INT64_MAX * 2, Error);
  EXPECT_THROW(floor_div(Dim::symbol(), 0), Error);
  for (const Ints& code : {Ints{0}, Ints{1, 5}, Ints{0, 1, 2}, Ints{0, 1, 0, 1, 99}})
    EXPECT_THROW(decode_formulas(code, {}), Error);
}

}  // namespace
}  // namespace treadle::core
