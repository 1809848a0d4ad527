#pragma once

#include "ops/compose.h"

// The tail of a detector, as the fused ops of other engines have it: suppression, then a fixed number of rows.
namespace treadle::core {

struct Selection {
  int64_t rows = 0;  // of each image
  // A box is kept if its score is above the first, and no better one overlaps it by more than the second.
  float score_threshold = 0, iou_threshold = 0;
  int64_t background = -1;                       // a class that is never kept
  int64_t kept_per_class = kMaxDimension;        // after suppression
  int64_t candidates_per_class = kMaxDimension;  // before it
  bool ignores_classes = false;                  // boxes of different classes suppress each other too
  bool counts_last_pixel = false;                // a side is 1 longer than its ends are apart
};

// Each image's best, in order. Rows that are not filled hold zeros.
struct Detections {
  Value* count;      // int32 [N]
  Value* is_filled;  // bool [N, rows]
  Value* boxes;      // [N, rows, 4]
  Value* scores;     // [N, rows]
  Value* classes;    // int64 [N, rows]
};

// From boxes [N, B, 1 or C, 4], as two opposite corners, and scores [N, B, C].
Detections select_detections(Builder& b, Value* boxes, Value* scores, const Selection& selection);

// A threshold that is exceeded by just the numbers that reach `threshold`.
float inclusive(double threshold);

// The first and the last two numbers of each box.
struct BoxHalves {
  BoxHalves(Builder& b, Value* boxes) : first(slice(b, boxes, -1, 0, 2)), second(slice(b, boxes, -1, 2, 4)) {}
  BoxHalves(Value* first, Value* second) : first(first), second(second) {}

  Value *first, *second;
};

Value* corners_of(Builder& b, const BoxHalves& center_and_size);
// Moves each anchor's centre by a multiple of its size, and scales its size by an exponential. Gives corners.
Value* decode_boxes(Builder& b, Value* offsets, const BoxHalves& anchor_center_and_size);

}  // namespace treadle::core
