// Whether a line of text is upright or upside down, as PaddleOCR's angle classifiers tell it.
#include "vision/parser.h"

namespace treadle::core::vision {
namespace {

Findings parse(const ParserInput& input) {
  std::vector<float> scores = first_row(input.outputs[0]);
  require(scores.size() == 2, "expected an angle model's two scores, for 0 and 180 degrees, found the shape {}",
          input.outputs[0].shape());
  make_probabilities(scores);
  if (scores[1] > scores[0]) return {{"180", 1, scores[1]}};
  return {{"0", 0, scores[0]}};
}

const ParserRegistration kParsers({{"angle",
                                    {{"color", "bgr"},
                                     {"mean", "127.5"},
                                     {"deviation", "127.5"},
                                     {"size", "192x48"},
                                     {"fit", "corner"},
                                     {"fill", "127.5"}},
                                    [](const ParserSetup&) { return parse; }}});

}  // namespace
}  // namespace treadle::core::vision
