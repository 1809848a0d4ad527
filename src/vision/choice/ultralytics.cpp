// The metadata of Ultralytics' exports, whose values are Python literals.
#include <algorithm>

#include "base/text.h"
#include "base/text_file.h"
#include "vision/choice/description.h"

namespace treadle::core::vision {
namespace {

// Takes a string in either kind of quotes off the front of `text`.
std::optional<std::string> take_string(std::string_view& text) {
  if (!text.starts_with('\'') && !text.starts_with('"')) return std::nullopt;
  std::string value;
  for (size_t i = 1; i < text.size(); ++i) {
    if (text[i] == text[0]) {
      text.remove_prefix(i + 1);
      return value;
    }
    // The escapes of unprintable characters stay as they are written.
    if (text[i] == '\\' && text.substr(i + 1, 1).find_first_of("\\'\"") == 0) ++i;
    value += text[i];
  }
  return std::nullopt;
}

// {0: 'person', 1: 'bicycle'}, or the list that early exports have. Empty if it is neither.
ClassNames read_names(std::string_view text) {
  ClassNames names;
  const bool is_list = text.starts_with('[');
  while (text.size() > 1) {
    text = trimmed(text.substr(1));  // after the bracket or a comma
    std::optional<int64_t> id = std::ssize(names);
    if (!is_list) {
      const size_t colon = std::min(text.find(':'), text.size());
      id = parse_integer(text.substr(0, colon));
      text = trimmed(text.substr(std::min(colon + 1, text.size())));
    }
    const std::optional<std::string> name = take_string(text);
    if (!id || !name) return {};
    names[*id] = *name;
    text = trimmed(text);
  }
  return names;
}

// [17, 3]
Ints read_pair(const std::string& key, const std::string& text) {
  Ints numbers;
  for (const std::string& word : split(text, "[](), "))
    if (!word.empty()) numbers.push_back(parse_integer(word).value_or(0));
  require(numbers.size() == 2 && std::ranges::min(numbers) > 0,
          "expected two positive integers in the model's metadata '{}', found '{}'", key, text);
  return numbers;
}

}  // namespace

std::optional<SelfDescription> read_ultralytics(const Model& model) {
  const auto value = [&](const std::string& key) { return model.metadata.contains(key) ? model.metadata.at(key) : ""; };
  const std::string task = value("task");
  SelfDescription found{"the model's metadata", {}, read_names(value("names"))};
  found.is_ultralytics = task == "detect" || task == "segment" || task == "pose" || task == "obb" ||
                         task == "classify" || task == "semantic";
  // YOLOv5's exports have the names alone.
  if (!found.is_ultralytics) return found.class_names.empty() ? std::nullopt : std::optional(found);

  Settings& settings = found.settings;
  settings = {{"mean", "0"}, {"deviation", "255"}};
  const Ints size = value("imgsz").empty() ? Ints{640, 640} : read_pair("imgsz", value("imgsz"));
  const bool is_transformer = value("head") == "RTDETRDecoder" ||
                              value("description").find("RT-DETR") != std::string::npos ||
                              value("description").find("rtdetr") != std::string::npos;
  if (task == "classify" || is_transformer) settings["size"] = fmt::format("{}x{}", size[1], size[0]);
  if (task == "classify") {
    settings.insert({{"parser", "classes"}, {"fit", "cover"}, {"filter", "pillow-linear"}});
    return found;
  }
  if (is_transformer) {
    settings.insert({{"fit", "stretch"}, {"box-order", "cxcywh"}, {"box-units", "fractions"}, {"overlap", "1"}});
    return found;
  }
  const std::string side = std::to_string(std::ranges::max(size));
  settings.insert({{"fit", "letterbox"}, {"fill", "114"}, {"shortest", side}, {"longest", side}});
  settings["multiple"] = std::to_string(std::max<int64_t>(parse_integer(value("stride")).value_or(0), 32));
  if (task == "semantic") {
    settings["parser"] = "segments";
    return found;
  }
  settings["limit"] = "300";
  if (task == "obb") settings["box-order"] = "cxcywhr";
  if (task == "pose") settings["keypoints"] = joined(read_pair("kpt_shape", value("kpt_shape")), ",");
  return found;
}

}  // namespace treadle::core::vision
