// The config.json and preprocessor_config.json of a Hugging Face export.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/text_file.h"
#include "vision/choice/description.h"

namespace treadle::core::vision {
namespace {

using Json = nlohmann::json;

Json read_file(const Model& model, const std::string& name) {
  if (!model.metadata.contains(name)) return Json::object();
  Json json = Json::parse(model.metadata.at(name), nullptr, false);
  require(json.is_object(), "the {} that lay beside the model is not a JSON object; repair or remove it", name);
  // Options that are not in use are written as null.
  for (auto item = json.begin(); item != json.end();) item = item->is_null() ? json.erase(item) : std::next(item);
  return json;
}

bool holds(const std::string& text, std::string_view word) { return text.find(word) != std::string::npos; }

// On the scale of 0 to 255.
std::string in_pixels(const Json& statistic, double rescale) {
  std::vector<std::string> numbers;
  for (const Json& value : statistic) numbers.push_back(fmt::format("{:.7g}", value.get<double>() / rescale));
  return joined(numbers, ",");
}

void read_pixels(const Json& processor, Settings& settings) {
  const double rescale = processor.value("do_rescale", true) ? processor.value("rescale_factor", 1.0 / 255) : 1;
  const bool normalises = processor.value("do_normalize", true) && processor.contains("image_mean");
  settings["mean"] = in_pixels(normalises ? processor.at("image_mean") : Json(0), rescale);
  settings["deviation"] = in_pixels(normalises ? processor.at("image_std") : Json(1), rescale);
  if (processor.value("do_flip_channel_order", false)) settings["color"] = "bgr";
  constexpr int kPillowsBicubic = 3;
  settings["filter"] = processor.value("resample", 0) == kPillowsBicubic ? "pillow-cubic" : "pillow-linear";
}

struct Extent {
  int64_t width, height;
};

Extent extent_of(const Json& size) {
  if (size.is_number()) return {size.get<int64_t>(), size.get<int64_t>()};
  if (size.is_array()) return {size.at(1).get<int64_t>(), size.at(0).get<int64_t>()};
  return {size.at("width").get<int64_t>(), size.at("height").get<int64_t>()};
}

// Old files give a bare number, which is both sides or the shorter one, depending on the processor.
int64_t shortest_side(const Json& processor) {
  const Json& size = processor.at("size");
  if (size.is_object())
    return size.contains("shortest_edge") && size["shortest_edge"].is_number() ? size["shortest_edge"].get<int64_t>()
                                                                               : 0;
  const std::string type = processor.value("image_processor_type", processor.value("feature_extractor_type", ""));
  const bool is_shortest =
      processor.contains("max_size") || processor.contains("crop_pct") || holds(type, "CLIP") || holds(type, "Mobile");
  return size.is_number() && is_shortest ? size.get<int64_t>() : 0;
}

void read_geometry(const Json& processor, Settings& settings) {
  if (!processor.value("do_resize", true) || !processor.contains("size")) return;
  const Json& size = processor.at("size");
  const int64_t shortest = shortest_side(processor);
  const Extent scaled = shortest > 0 ? Extent{shortest, shortest} : extent_of(size);
  Extent kept = scaled;
  if (processor.value("do_center_crop", false) && processor.contains("crop_size")) {
    kept = extent_of(processor.at("crop_size"));
    settings["fit"] = shortest > 0 ? "cover" : "stretch";
    settings["crop"] =
        fmt::format("{}", std::min(static_cast<double>(kept.height) / static_cast<double>(scaled.height), 1.0));
  } else if (processor.contains("crop_pct")) {
    constexpr int64_t kSmallestUncropped = 384;  // ConvNeXt's processor stretches from here on
    if (scaled.height < kSmallestUncropped)
      settings.insert({{"fit", "cover"}, {"crop", fmt::format("{}", processor.at("crop_pct").get<double>())}});
  } else if (shortest > 0) {
    const Json longest = size.is_object() ? size.value("longest_edge", Json()) : processor.value("max_size", Json());
    settings["shortest"] = std::to_string(shortest);
    if (longest.is_number()) settings["longest"] = std::to_string(longest.get<int64_t>());
    return;
  }
  settings["size"] = fmt::format("{}x{}", kept.width, kept.height);
}

bool has_output_of(const Model& model, int64_t size) {
  return std::ranges::any_of(model.graph->results(), [&](const Value* output) {
    return output->type.has_rank() && std::ranges::count(output->dims(), size) > 0;
  });
}

void read_head(const Model& model, const Json& config, SelfDescription& found) {
  const Json labels = config.value("id2label", Json::object());
  for (const auto& [id, label] : labels.items())
    found.class_names[parse_integer(id).value_or(-1)] = label.get<std::string>();
  const std::string architectures = config.value("architectures", Json()).dump();
  Settings& settings = found.settings;
  if (holds(architectures, "ForSemanticSegmentation")) settings["parser"] = "segments";
  if (holds(architectures, "ForImageClassification")) {
    settings["parser"] = "classes";
    settings["activation"] = config.value("problem_type", "") == "multi_label_classification" ? "sigmoid" : "softmax";
  }
  if (holds(architectures, "ForObjectDetection")) {
    settings["parser"] = "detr";
    // The models with a class for "no object".
    const std::string type = config.value("model_type", "");
    const bool has_softmax = type == "detr" || type == "yolos" || type == "table-transformer";
    settings["activation"] = has_softmax || !config.value("use_focal_loss", true) ? "softmax" : "sigmoid";
  }
  // The files may be those of another model in the same folder.
  const int64_t classes = found.class_names.empty() ? 0 : found.class_names.rbegin()->first + 1;
  if (find_port(model.input_names, "pixel_values") < 0 &&
      (classes == 0 || (!has_output_of(model, classes) && !has_output_of(model, classes + 1))))
    found = {};
}

}  // namespace

std::optional<SelfDescription> read_hugging_face(const Model& model) {
  const Json config = read_file(model, "config.json"), processor = read_file(model, "preprocessor_config.json");
  if (config.empty() && processor.empty()) return std::nullopt;
  SelfDescription found{"Hugging Face's config files"};
  try {
    if (!processor.empty()) read_pixels(processor, found.settings);
    read_geometry(processor, found.settings);
    read_head(model, config, found);
  } catch (const Json::exception& error) {
    fail("the config.json and preprocessor_config.json that lay beside the model cannot be followed: {}", error.what());
  }
  return found.source.empty() ? std::nullopt : std::optional(found);
}

}  // namespace treadle::core::vision
