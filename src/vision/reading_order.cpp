#include "vision/reading_order.h"

#include <numbers>

#include "vision/boxes.h"

namespace treadle::core::vision {
namespace {

// In heights of a line.
constexpr float kShortestProse = 7, kWidestRowGap = 2.5F;
// A detector's box stands out from its text by about this, in heights, which may close a narrow gutter.
constexpr float kMargin = 0.2F;

// On the page as it is when turned upright.
struct Line {
  float left, right, middle, height;
  size_t index;
};
using Lines = std::vector<Line>;

struct Extent {
  float left, right;
};
// Disjoint, from the left.
using Extents = std::vector<Extent>;

// The direction of most of the text, by length, in radians.
float direction_of(const Findings& lines) {
  constexpr float kQuarter = std::numbers::pi_v<float> / 2;
  std::vector<std::pair<float, float>> angles;  // with lengths
  Point sum;
  for (const Finding& line : lines) {
    const Point along{(*line.box)[1].x - (*line.box)[0].x, (*line.box)[1].y - (*line.box)[0].y};
    sum = {sum.x + along.x, sum.y + along.y};
    angles.emplace_back(std::atan2(along.y, along.x), width_of(*line.box));
  }
  const float mean = std::atan2(sum.y, sum.x);
  float rest = 0;
  for (auto& [angle, length] : angles) {
    angle = std::remainder(angle - mean, 4 * kQuarter);
    rest += length / 2;
  }
  std::ranges::sort(angles);
  for (const auto& [angle, length] : angles)
    if ((rest -= length) <= 0) return mean + angle;
  return mean;
}

Line place(const Corners& box, float direction, size_t index) {
  const float cosine = std::cos(direction), sine = std::sin(direction);
  Line line{HUGE_VALF, -HUGE_VALF, 0, height_of(box), index};
  for (const Point& corner : box) {
    line.left = std::min(line.left, corner.x * cosine + corner.y * sine);
    line.right = std::max(line.right, corner.x * cosine + corner.y * sine);
    line.middle += (corner.y * cosine - corner.x * sine) / 4;
  }
  const float margin = kMargin * std::min(line.height, line.right - line.left);
  line.left += margin;
  line.right -= margin;
  return line;
}

std::vector<Lines> rows_of(Lines lines) {
  std::ranges::stable_sort(lines, {}, &Line::middle);
  std::vector<Lines> rows;
  for (const Line& line : lines) {
    if (rows.empty() || line.middle - rows.back()[0].middle > std::min(line.height, rows.back()[0].height) / 2)
      rows.emplace_back();
    rows.back().push_back(line);
  }
  return rows;
}

Extents with_row(Extents extents, const Lines& row) {
  for (const Line& line : row) extents.push_back({line.left, line.right});
  std::ranges::sort(extents, {}, &Extent::left);
  Extents merged;
  for (const Extent& extent : extents) {
    if (merged.empty() || extent.left > merged.back().right) merged.push_back(extent);
    merged.back().right = std::max(merged.back().right, extent.right);
  }
  return merged;
}

// Most of its text is in long lines that fill it.
bool is_prose(const Lines& column, const Extent& extent) {
  float all = 0, full = 0;
  for (const Line& line : column) {
    const float width = line.right - line.left;
    all += width;
    if (width >= kShortestProse * line.height && width >= 0.7F * (extent.right - extent.left)) full += width;
  }
  return full >= all / 2;
}

// Rows with a gutter that runs down through all of them.
struct Block {
  size_t begin, end;
  Extents columns;
};

class Sorter {
 public:
  void add(const Lines& lines) {
    const std::vector<Lines> rows = rows_of(lines);
    size_t done = 0;
    for (size_t row = 0; row < rows.size();) {
      const Block block = block_at(rows, row, done);
      row = block.end;
      if (block.columns.size() < 2) continue;
      add_rows(std::span(rows).subspan(done, block.begin - done));
      add_block(std::span(rows).subspan(block.begin, block.end - block.begin), block.columns);
      done = block.end;
    }
    add_rows(std::span(rows).subspan(done));
  }

  std::vector<size_t> order;

 private:
  // It may reach up as far as the row `first`, where only one of its columns had begun.
  static Block block_at(const std::vector<Lines>& rows, size_t row, size_t first) {
    Block block{row, row + 1, with_row({}, rows[row])};
    const auto joins = [&](size_t added, size_t neighbour) {
      const Line &a = rows[added][0], &b = rows[neighbour][0];
      const float height = std::max(a.height, b.height);
      Extents wider = with_row(block.columns, rows[added]);
      if (wider.size() < 2 || std::abs(a.middle - b.middle) - height > kWidestRowGap * height) return false;
      block.columns = std::move(wider);
      return true;
    };
    while (block.end < rows.size() && joins(block.end, block.end - 1)) ++block.end;
    while (block.columns.size() > 1 && block.begin > first && joins(block.begin - 1, block.begin)) --block.begin;
    return block;
  }

  void add_block(std::span<const Lines> rows, const Extents& extents) {
    std::vector<Lines> columns(extents.size());
    for (const Lines& row : rows)
      for (const Line& line : row)
        columns[std::ranges::lower_bound(extents, line.left, {}, &Extent::right) - extents.begin()].push_back(line);
    int prose = 0, others = 0;
    for (size_t i = 0; i < columns.size(); ++i)
      if (columns[i].size() > 1) ++(is_prose(columns[i], extents[i]) ? prose : others);
    // A table's cells share their rows, where the lines of a text and of its sidebar do so only by chance.
    const auto shared = std::ranges::count_if(rows, [](const Lines& row) { return is_level(row); });
    const size_t shortest = std::ranges::min(columns, {}, &Lines::size).size();
    const bool is_staggered = prose > 0 && shortest >= 3 && 2 * static_cast<size_t>(shared) < shortest;
    if (!(prose >= 2 && others == 0) && !is_staggered) return add_rows(rows);
    for (const Lines& column : columns) add(column);
  }

  static bool is_level(const Lines& row) {
    return row.size() > 1 && row.back().middle - row[0].middle < row[0].height / 4;
  }

  void add_rows(std::span<const Lines> rows) {
    for (Lines row : rows) {
      std::ranges::stable_sort(row, {}, [](const Line& line) { return line.left + line.right; });
      for (const Line& line : row) order.push_back(line.index);
    }
  }
};

}  // namespace

void sort_for_reading(Findings& findings) {
  const auto boxed = std::ranges::stable_partition(findings, [](const Finding& finding) { return !finding.box; });
  Findings lines(std::make_move_iterator(boxed.begin()), std::make_move_iterator(boxed.end()));
  const float direction = direction_of(lines);
  Lines body, crossing;
  Extent extent{HUGE_VALF, -HUGE_VALF};
  for (size_t i = 0; i < lines.size(); ++i) {
    const Line line = place(*lines[i].box, direction, i);
    const bool crosses = width_of(*lines[i].box) > 2 * (line.right - line.left + line.height * kMargin * 2);
    (crosses ? crossing : body).push_back(line);
    if (!crosses) extent = {std::min(extent.left, line.left), std::max(extent.right, line.right)};
  }
  // Such as a stamp up the margin, or the level title of a vertical text: they belong to no row.
  std::array<Lines, 3> parts{Lines(), body, Lines()};
  for (const Line& line : crossing)
    parts[line.right < extent.left ? 0 : line.left > extent.right ? 2 : 1].push_back(line);
  Sorter sorter;
  for (const Lines& part : parts) sorter.add(part);
  for (size_t i = 0; i < lines.size(); ++i) boxed[static_cast<int64_t>(i)] = std::move(lines[sorter.order[i]]);
}

}  // namespace treadle::core::vision
