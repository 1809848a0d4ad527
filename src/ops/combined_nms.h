#pragma once

#include "ir/builder.h"

namespace treadle::core {

// CombinedNMS(boxes [N, B, 1 or C, 4], scores [N, B, C]) suppresses within each class, and gives each image's best of
// all classes: boxes [N, total, 4], scores [N, total], classes [N, total] as floats, and how many there are, int32 [N].
// The rest are zeros. Of equal scores, the lower class and then the lower box comes first. No size depends on the data.
namespace op {
inline constexpr OpHandle CombinedNMS{"CombinedNMS"};
}

// Its attributes.
struct CombinedNms {
  // When boxes are cut to the unit square. Those that are then empty are dropped.
  enum class Clip : uint8_t { never, before, after };

  int64_t per_class = 0, total = 0;
  // As of NonMaxSuppression.
  float iou = 0, threshold = 0;
  Clip clip = Clip::never;

  static CombinedNms of(const Attrs& attrs);  // throws on any out of range
  Attrs attrs() const;
};

// Of its first two inputs.
struct CombinedNmsSizes {
  CombinedNmsSizes(const Shape& boxes, const Shape& scores)
      : images(scores[0]), boxes(scores[1]), classes(scores[2]), sets(boxes[2]) {}

  int64_t score_at(int64_t image, int64_t box, int64_t label) const { return (image * boxes + box) * classes + label; }
  // Of the first of its four numbers.
  int64_t box_at(int64_t image, int64_t box, int64_t label) const {
    return 4 * ((image * boxes + box) * sets + label % sets);
  }

  int64_t images, boxes, classes, sets;
};

}  // namespace treadle::core
