#pragma once

#include "vision/parser.h"

// Which output holds what: the facts that both a parser and the choice of it need.
namespace treadle::core::vision {

using Names = std::vector<std::string>;

// The first whose name ends in one of the words, whatever its case.
std::optional<size_t> output_named(const Names& names, std::initializer_list<std::string_view> words);
// The size of an axis that holds a box's values. Throws unless it is fixed.
int64_t fixed_size(const ParserSetup& setup, size_t output, int axis);
// Whether it is [N, K, 4] or [N, K, 1, 4].
bool holds_boxes(const Type& type);
bool has_logits_and_boxes(const Names& names);

// Outputs with one entry for each object that the model has found. Without boxes there are masks.
struct ListOutputs {
  size_t scores, classes;
  std::optional<size_t> boxes, count, masks, keypoints, keypoint_scores;
};
std::optional<ListOutputs> find_lists(const Names& names, const std::vector<Type>& types);

// DetectNet's: scores [N, classes, H, W] and boxes [N, 4 * classes, H, W].
struct GridOutputs {
  size_t coverage, boxes;
};
std::optional<GridOutputs> find_coverage(const std::vector<Type>& types);

// The values that follow a box's scores in a YOLO's output.
struct YoloExtras {
  int64_t coefficients = 0;  // of the masks' prototypes, which are the second output
  int64_t keypoints = 0, keypoint_values = 0;
  bool has_angle = false;

  int64_t count() const { return coefficients + keypoints * keypoint_values + (has_angle ? 1 : 0); }
};
YoloExtras yolo_extras(const SettingReader& settings, const std::vector<Type>& types);

// The last symbol of a reader with fixed slots, which stands for an empty one.
inline constexpr std::string_view kSlotPadding = "_";
// The alphabet of a model whose output does not tell the number of symbols. A single line is a string of them.
Names listed_symbols(const SettingReader& settings);

}  // namespace treadle::core::vision
