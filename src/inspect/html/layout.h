#pragma once

#include <cstddef>
#include <vector>

namespace treadle::core::inspect {

// Boxes and arrows, laid out from top to bottom.
struct Drawing {
  struct Box {
    double width, height;
    double x = 0, y = 0;  // of its top left corner
  };
  struct Arrow {
    size_t from, to;
    std::vector<double> path;  // x and y of a start, then of three points for each cubic Bézier
  };

  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
  double width = 0, height = 0;
};

void lay_out(Drawing& drawing);

}  // namespace treadle::core::inspect
