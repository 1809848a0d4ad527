// Lines of text from a DB (differentiable binarisation) detector's map, which marks a shrunken core of each.
#include <algorithm>
#include <cmath>

#include "vision/boxes.h"
#include "vision/image.h"
#include "vision/parser.h"
#include "vision/reading_order.h"

namespace treadle::core::vision {
namespace {

constexpr float kShortestSide = 3;

Point between(const Point& from, const Point& to) { return {to.x - from.x, to.y - from.y}; }

// Moves every side outwards.
Corners grown(Corners box, float distance) {
  const Point along = between(box[0], box[1]), down = between(box[0], box[3]);
  const float a = distance / std::hypot(along.x, along.y), d = distance / std::hypot(down.x, down.y);
  for (int i = 0; i < 4; ++i) {
    const float right = i == 1 || i == 2 ? a : -a, below = i >= 2 ? d : -d;
    box[i] = {box[i].x + right * along.x + below * down.x, box[i].y + right * along.y + below * down.y};
  }
  return box;
}

Parser make_parser(const ParserSetup& setup) {
  const double level = setup.settings.real("map-threshold", 0.3), threshold = setup.settings.real("threshold", 0.5);
  const auto growth = static_cast<float>(setup.settings.real("grow", 2));
  return [=](const ParserInput& input) {
    const Ints& shape = input.outputs[0].shape();
    Ints sizes(shape.begin() + (shape.size() > 2), shape.end());
    if (sizes.size() == 3 && (sizes[0] == 1 || sizes[2] == 1))
      sizes.erase(sizes[0] == 1 ? sizes.begin() : sizes.end() - 1);
    require(sizes.size() == 2, "expected the output '{}' to be a map of one channel, found the shape {}",
            input.ports[0].name, shape);
    std::vector<float> map = first_row(input.outputs[0]);
    Findings lines;
    for (Finding& blob : geometry().find_blobs({DType::f32, Shape(sizes), map.data()}, level)) {
      const float width = width_of(*blob.box), height = height_of(*blob.box);
      if (blob.score < threshold || std::min(width, height) < kShortestSide) continue;
      Corners box = grown(*blob.box, growth * width * height / (2 * (width + height)));
      for (Point& corner : box) {
        corner.x *= static_cast<float>(input.width) / static_cast<float>(sizes[1]);
        corner.y *= static_cast<float>(input.height) / static_cast<float>(sizes[0]);
      }
      lines.push_back({"text", 0, blob.score, box});
    }
    sort_for_reading(lines);
    return lines;
  };
}

// PaddleOCR's preprocessing.
const ParserRegistration kParsers({{"db",
                                    {{"color", "bgr"},
                                     {"mean", "123.675,116.28,103.53"},
                                     {"deviation", "58.395,57.12,57.375"},
                                     {"longest", "960"},
                                     {"multiple", "32"}},
                                    make_parser}});

}  // namespace
}  // namespace treadle::core::vision
