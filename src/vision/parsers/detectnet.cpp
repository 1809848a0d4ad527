// DetectNet_v2's grid, as in TrafficCamNet and PeopleNet: each cell has a score and a box for each class.
#include <algorithm>

#include "base/text.h"
#include "vision/parsers/outputs.h"
#include "vision/parsers/selector.h"

namespace treadle::core::vision {
namespace {

// A box's edges are distances from its cell's first pixel, in units of this many pixels.
constexpr float kEdgeUnit = 35;

Parser make_parser(const ParserSetup& setup) {
  const std::optional<GridOutputs> outputs = find_coverage(setup.types);
  require(outputs.has_value(), "expected the outputs [N, classes, H, W] and [N, 4 * classes, H, W], found {}",
          joined(setup.types));
  const int64_t classes = fixed_size(setup, outputs->coverage, 1);
  const Selector select(setup.settings, Labels::exactly(setup, classes));
  return [=](const ParserInput& input) {
    const std::vector<float> scores = first_row(input.outputs[outputs->coverage]),
                             edges = first_row(input.outputs[outputs->boxes]);
    require(edges.size() == 4 * scores.size(), "the numbers of boxes and of scores differ");
    const Ints& shape = input.outputs[outputs->coverage].shape();
    const int64_t rows = shape[2], columns = shape[3], cells = rows * columns;
    const auto origin = [](int64_t cell, int64_t count, int64_t pixels) {
      const int64_t stride = (pixels + count - 1) / count;
      return static_cast<float>(cell * stride) + 0.5F;
    };
    Candidates candidates;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (!select.may_pass(scores[i])) continue;
      const int64_t label = i / cells, cell = i % cells;
      const float x = origin(cell % columns, columns, input.width), y = origin(cell / columns, rows, input.height);
      const auto edge = [&](int64_t k) { return edges[(4 * label + k) * cells + cell] * kEdgeUnit; };
      const auto inside = [](float value, int64_t size) { return std::clamp(value, 0.F, static_cast<float>(size)); };
      const std::array box{inside(x - edge(0), input.width), inside(y - edge(1), input.height),
                           inside(x + edge(2), input.width), inside(y + edge(3), input.height)};
      if (box[0] <= box[2] && box[1] <= box[3]) candidates.push_back({box, static_cast<int>(label), scores[i], i});
    }
    return select(std::move(candidates), input);
  };
}

const ParserRegistration kParsers({{"detectnet", {{"deviation", "255"}, {"box-units", "pixels"}}, make_parser}});

}  // namespace
}  // namespace treadle::core::vision
