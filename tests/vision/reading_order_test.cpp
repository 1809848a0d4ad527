#include "vision/reading_order.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "treadle/image.h"

namespace treadle::core::vision {
namespace {

// Lines 20 high, added in the order in which they are to be read.
class Layout {
 public:
  Layout& line(float left, float top, float width, float height = 20) {
    lines_.push_back(
        {.class_id = static_cast<int>(lines_.size()), .box = corners_of(left, top, left + width, top + height)});
    return *this;
  }

  // Ragged on the right, and with a paragraph's short last line now and then.
  Layout& column(float left, float top, int count, float pitch = 26) {
    for (int i = 0; i < count; ++i)
      line(left, top + pitch * static_cast<float>(i), i % 5 == 4 ? 90.F : 280.F - static_cast<float>(i % 3 * 15));
    return *this;
  }

  // A line that runs up the page.
  Layout& stamp(float left, float top, float length) {
    line(left, top, 20, length);
    std::ranges::rotate(*lines_.back().box, lines_.back().box->begin() + 3);
    return *this;
  }

  void expect_order_at_any_turn() const {
    std::mt19937 random(1);
    for (const float degrees : {0.F, 7.F, 90.F, 172.F, 180.F, 270.F}) {
      const float angle = degrees * std::numbers::pi_v<float> / 180, cosine = std::cos(angle), sine = std::sin(angle);
      Findings lines = lines_;
      for (Finding& line : lines)
        for (Point& at : *line.box) at = {at.x * cosine - at.y * sine, at.x * sine + at.y * cosine};
      std::ranges::shuffle(lines, random);
      sort_for_reading(lines);
      for (int i = 0; i < std::ssize(lines); ++i) ASSERT_EQ(lines[i].class_id, i) << degrees;
    }
  }

 private:
  Findings lines_;
};

TEST(ReadingOrder, ColumnsBetweenATitleAndAFooter) {
  Layout().line(150, 0, 320).column(0, 40, 12).column(300, 40, 7).line(0, 500, 30).expect_order_at_any_turn();
}

TEST(ReadingOrder, ACaptionAcrossThePageEndsItsColumns) {
  Layout layout;
  layout.column(0, 0, 4).column(300, 0, 4).column(600, 0, 4).line(0, 110, 870);
  layout.column(0, 140, 4).column(300, 140, 4).expect_order_at_any_turn();
}

TEST(ReadingOrder, ColumnsWhoseLinesAreNotLevel) {
  Layout().column(0, 0, 9).column(300, 13, 9).expect_order_at_any_turn();
  Layout().column(0, 104, 6).column(300, 0, 10).expect_order_at_any_turn();
}

TEST(ReadingOrder, TablesGoRowByRow) {
  Layout prices, form;
  for (int row = 0; row < 8; ++row) {
    const auto top = static_cast<float>(30 * row);
    prices.line(0, top, 260).line(300, top + 1, 40);
    if (row != 3) prices.line(400, top - 1, 70);
    form.line(0, top, 80).line(120, top, 300);
  }
  prices.expect_order_at_any_turn();
  form.expect_order_at_any_turn();
}

TEST(ReadingOrder, ATableInsideAColumn) {
  Layout layout;
  layout.column(0, 0, 4);
  for (const float top : {104.F, 130.F}) layout.line(0, top, 60).line(100, top, 60).line(200, top, 60);
  layout.column(0, 156, 4).column(300, 0, 10).expect_order_at_any_turn();
}

TEST(ReadingOrder, AStampUpTheMarginInterruptsNothing) {
  Layout().stamp(-50, 40, 200).column(0, 0, 10).column(300, 0, 10).expect_order_at_any_turn();
}

}  // namespace
}  // namespace treadle::core::vision
