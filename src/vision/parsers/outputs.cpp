#include "vision/parsers/outputs.h"

#include <algorithm>

#include "base/text_file.h"

namespace treadle::core::vision {
namespace {

Dims dims_of(const Type& type) { return type.shape.value_or(Dims()); }

bool holds(const std::string& text, std::string_view word) { return text.find(word) != std::string::npos; }

std::optional<ListOutputs> lists_by_name(Names names) {
  const auto keypoint_scores = output_named(names, {"keypoint_scores", "keypoints_scores"});
  for (std::string& name : names)
    if (holds(name, "raw_") || holds(name, "multiclass") || (keypoint_scores && &name == &names[*keypoint_scores]))
      name.clear();
  const auto scores = output_named(names, {"scores"}), classes = output_named(names, {"classes", "labels"});
  if (!scores || !classes) return std::nullopt;
  ListOutputs lists{*scores, *classes};
  lists.boxes = output_named(names, {"boxes"});
  lists.count = output_named(names, {"num_detections", "valid_detections", "num_dets", "count", "num"});
  lists.masks = output_named(names, {"masks"});
  lists.keypoints = output_named(names, {"keypoints"});
  // torchvision's keypoints_scores are logits, and its keypoints say themselves whether they are visible.
  if (lists.count) lists.keypoint_scores = keypoint_scores;
  return lists.boxes || lists.masks ? std::optional(lists) : std::nullopt;
}

std::optional<ListOutputs> lists_by_type(const std::vector<Type>& types) {
  const auto boxes = std::ranges::find_if(types, [](const Type& type) {
    return is_float(type.dtype) && type.has_rank() && (type.rank() == 2 || type.rank() == 3) && type.dim(-1) == 4;
  });
  if (boxes == types.end()) return std::nullopt;
  const int rank = boxes->rank();
  ListOutputs lists{.boxes = boxes - types.begin()};
  std::vector<size_t> vectors;
  for (size_t i = 0; i < types.size(); ++i) {
    const Dims dims = dims_of(types[i]);
    const bool has_entries = std::ssize(dims) >= rank - 1 && equal(dims[rank - 2], boxes->dim(-2)) != Truth::no;
    if (i == lists.boxes) continue;
    if (has_entries && (std::ssize(dims) == rank - 1 || (std::ssize(dims) == rank && dims.back() == 1)))
      vectors.push_back(i);
    else if (has_entries && dims.size() == 4)
      lists.masks = i;
    else if (has_entries && std::ssize(dims) == rank + 1 && (dims.back() == 2 || dims.back() == 3))
      lists.keypoints = i;
    else if (rank == 3 && (dims.size() == 1 || (dims.size() == 2 && dims[1] == 1)))
      lists.count = i;
  }
  if (vectors.size() != 2) return std::nullopt;
  // Where both are floats, TensorFlow Lite's op gives the classes first and ends with its count.
  const bool are_classes_first = !is_float(types[vectors[0]].dtype) ||
                                 (is_float(types[vectors[1]].dtype) && lists.count == 3 && is_float(types[3].dtype));
  lists.classes = vectors[are_classes_first ? 0 : 1];
  lists.scores = vectors[are_classes_first ? 1 : 0];
  return lists;
}

}  // namespace

std::optional<size_t> output_named(const Names& names, std::initializer_list<std::string_view> words) {
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string name = lower_case(names[i].substr(0, names[i].size() - (names[i].ends_with(":0") ? 2 : 0)));
    if (std::ranges::any_of(words, [&](std::string_view word) { return name.ends_with(word); })) return i;
  }
  return std::nullopt;
}

int64_t fixed_size(const ParserSetup& setup, size_t output, int axis) {
  const Type& type = setup.types[output];
  require(type.has_rank() && type.rank() >= 3 && type.dim(axis).is_constant(),
          "expected the output '{}' to hold a fixed number of values for each box, found {}", setup.names[output],
          type);
  return type.dim(axis).value();
}

bool holds_boxes(const Type& type) {
  const Dims dims = dims_of(type);
  return (dims.size() == 3 || (dims.size() == 4 && (dims[1] == 1 || dims[2] == 1))) && dims.back() == 4;
}

bool has_logits_and_boxes(const Names& names) {
  // The second pair is RF-DETR's.
  return (output_named(names, {"logits"}) && output_named(names, {"pred_boxes"})) || (names == Names{"dets", "labels"});
}

std::optional<ListOutputs> find_lists(const Names& names, const std::vector<Type>& types) {
  const std::optional<ListOutputs> named = lists_by_name(names);
  return named ? named : lists_by_type(types);
}

std::optional<GridOutputs> find_coverage(const std::vector<Type>& types) {
  for (const size_t coverage : {0, 1}) {
    if (types.size() != 2) break;
    const Dims scores = dims_of(types[coverage]), boxes = dims_of(types[1 - coverage]);
    if (scores.size() == 4 && boxes.size() == 4 && boxes[1] == scores[1] * 4 && equal(boxes[2], scores[2]) != Truth::no)
      return GridOutputs{coverage, 1 - coverage};
  }
  return std::nullopt;
}

YoloExtras yolo_extras(const SettingReader& settings, const std::vector<Type>& types) {
  YoloExtras extras{.has_angle = settings.text("box-order") == "cxcywhr"};
  // YOLOv5's other outputs, its raw heads, have five axes.
  if (types.size() == 2 && is_float(types[1].dtype) && dims_of(types[1]).size() == 4 && types[1].dim(1).is_constant())
    extras.coefficients = types[1].dim(1).value();
  if (!settings.has("keypoints")) return extras;
  constexpr double kMostKeypoints = 1 << 16;
  const std::vector<double> sizes = settings.reals("keypoints", {});
  require(sizes.size() == 2 && sizes[0] >= 1 && sizes[0] <= kMostKeypoints && (sizes[1] == 2 || sizes[1] == 3),
          "keypoints: expected their number and 2 or 3 values for each, such as 17,3; found '{}'",
          settings.text("keypoints"));
  extras.keypoints = static_cast<int64_t>(sizes[0]);
  extras.keypoint_values = static_cast<int64_t>(sizes[1]);
  return extras;
}

Names listed_symbols(const SettingReader& settings) {
  Names symbols;
  for (const std::string_view line : split_lines(settings.contents("alphabet")))
    if (line.size() == 1 || !trimmed(line).empty()) symbols.emplace_back(line.size() == 1 ? line : trimmed(line));
  const auto continues = [](char byte) { return (byte & 0xc0) == 0x80; };
  const auto is_character = [&](const std::string& symbol) {
    return std::ranges::count(symbol, false, continues) == 1;
  };
  if (symbols.size() > 2 && !is_character(symbols[0]) && !symbols[0].starts_with('<') && !symbols[0].starts_with('[') &&
      std::all_of(symbols.begin() + 1, symbols.end(), is_character))
    symbols.erase(symbols.begin());  // a title
  if (symbols.size() != 1) return symbols;
  Names characters;
  for (const char byte : symbols[0]) {
    if (characters.empty() || !continues(byte)) characters.emplace_back();
    characters.back() += byte;
  }
  return characters;
}

}  // namespace treadle::core::vision
