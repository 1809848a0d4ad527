// How the outputs are parsed, clustered and filtered.
#include <algorithm>

#include "keys.h"
#include "treadle/custom_op.h"
#include "treadle/format.h"

namespace treadle::gstreamer::nvinfer {
namespace {

using utility::require;

constexpr std::string_view kClassGroup = "class-attrs-";

bool is_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

std::string network_type(Group& property) {
  const bool is_classifier = property.flag("is-classifier");
  return property
      .choice("network-type",
              {{0, "detector"}, {1, "classifier"}, {2, "segmentation"}, {3, "instances"}, {100, "tensors"}})
      .value_or(is_classifier ? "classifier" : "detector");
}

// A Treadle plugin comes first. DeepStream's own libraries are never loaded: the built-in parsers stand in for them.
void read_parser_function(Group& property, Config& config) {
  std::string name;
  for (const char* key : {"parse-bbox-func-name", "parse-bbox-instance-mask-func-name", "parse-classifier-func-name",
                          "parse-segmentation-func-name"})
    name = property.text(key).value_or(name);
  const std::filesystem::path library = property.path("custom-lib-path").value_or("");
  const std::string file = library.filename().string();
  const bool is_deepstreams = file.starts_with("libnvds") || file.starts_with("libnvinfer");
  const auto known = known_parsers().find(name);
  if (known != known_parsers().end() && (is_deepstreams || !is_file(library))) {
    config.parser_function = name;
    config.settings.insert(known->second.begin(), known->second.end());
    config.cut.outputs.clear();
    return;
  }
  require(
      name.empty() || !is_deepstreams || is_file(library),
      "the parser {} is not built in, and {} is not there; register it in a Treadle plugin, or name a built-in parser",
      name, library.string());
  if (!library.empty() && !(is_deepstreams && name.empty())) load_plugin(library);
  if (!name.empty()) config.settings["parser"] = name;
}

void read_text_parser(Group& property, Settings& settings) {
  const std::optional<std::string> name = property.text("text-parser");
  if (!name) return;
  require(name == "ctc" || name == "ctc-blank-last" || name == "slots" || name == "db",
          "text-parser: expected ctc, ctc-blank-last, slots or db, found '{}'", *name);
  if (name == "ctc-blank-last") settings["blank"] = "last";
  settings["parser"] = name == "ctc-blank-last" ? "ctc" : *name;
}

void read_labels(Group& property, Config& config) {
  const std::string parser = config.settings.contains("parser") ? config.settings.at("parser") : "";
  const bool reads_text = parser == "ctc" || parser == "slots" || parser == "indices";
  if (const auto path = property.path("labelfile-path")) config.settings[reads_text ? "alphabet" : "labels"] = *path;
  if (config.parser_function != "NvDsInferParseCustomNVPlate") return;
  // NVIDIA's parser drops shorter texts, and reads dict.txt in the working folder.
  config.filter.shortest_text = 3;
  for (const std::filesystem::path& path : {std::filesystem::path("dict.txt"), property.folder() / "dict.txt"})
    if (is_file(path)) config.settings.emplace("alphabet", path);
}

std::string cluster_mode(Group& property, std::map<std::string, Group>& groups) {
  const bool is_dbscan = property.flag("enable-dbscan");
  std::string mode =
      property.choice("cluster-mode", {{0, "rectangles"}, {1, "dbscan"}, {2, "nms"}, {3, "dbscan-nms"}, {4, "none"}})
          .value_or(is_dbscan ? "dbscan" : "rectangles");
  // Without its parameters, grouping rectangles would leave every box.
  const bool groups_any =
      std::ranges::any_of(groups, [](auto& entry) { return entry.second.integer("group-threshold") > 0; });
  return mode == "rectangles" && !groups_any ? "nms" : mode;
}

// `suffix` names the class, as in "threshold.3".
void read_class_settings(Group& group, const std::string& mode, const std::string& suffix, Settings& settings) {
  const auto copy = [&](const char* key, const char* setting, bool applies = true) {
    if (const auto value = group.real(key); value && applies) settings[setting + suffix] = *value;
  };
  copy("threshold", "threshold");
  copy("pre-cluster-threshold", "threshold");
  copy("post-cluster-threshold", "cluster-threshold", mode != "none" && mode != "rectangles");
  copy("nms-iou-threshold", "overlap", mode != "none");
  copy("eps", "cluster-distance");
  copy("dbscan-min-score", "cluster-sum");
  if (const auto top = group.integer("topk")) settings["top" + suffix] = std::to_string(*top > 0 ? *top : INT32_MAX);
  const std::optional<int> fewest = group.integer("minboxes"), too_few = group.integer("group-threshold");
  if (fewest && mode != "rectangles") settings["cluster-boxes" + suffix] = std::to_string(*fewest);
  if (too_few && mode == "rectangles")
    settings["cluster-boxes" + suffix] = std::to_string(*too_few > 0 ? *too_few + 1LL : 0);
  group.text("border-color");
  group.text("bg-color");
}

ClassFilter read_class_filter(Group& group, ClassFilter filter) {
  const std::pair<const char*, int*> integers[] = {
      {"detected-min-w", &filter.sizes.min_width}, {"detected-min-h", &filter.sizes.min_height},
      {"detected-max-w", &filter.sizes.max_width}, {"detected-max-h", &filter.sizes.max_height},
      {"roi-top-offset", &filter.top_margin},      {"roi-bottom-offset", &filter.bottom_margin}};
  for (const auto& [key, value] : integers) *value = group.integer(key).value_or(*value);
  return filter;
}

void read_detector(Group& property, std::map<std::string, Group>& groups, Config& config) {
  const std::string mode = cluster_mode(property, groups);
  config.settings.emplace(mode == "none" ? "overlap" : "cluster", mode == "none" ? "1" : mode);
  BoxFilter& filter = config.filter;
  filter.classes = property.integer("num-detected-classes").value_or(0);
  filter.crops = property.flag("crop-objects-to-roi-boundary");
  for (const int id : property.integers("filter-out-class-ids")) filter.dropped.insert(id);
  if (const auto all = groups.find("class-attrs-all"); all != groups.end()) {
    read_class_settings(all->second, mode, "", config.settings);
    filter.all = read_class_filter(all->second, {});
  }
  for (auto& [name, group] : groups) {
    if (!name.starts_with(kClassGroup) || name == "class-attrs-all") continue;
    const std::optional<int64_t> id = utility::parse_integer(name.substr(kClassGroup.size()));
    require(id >= 0 && id <= INT32_MAX, "expected a class's number or 'all' in the group's name [{}]", name);
    read_class_settings(group, mode, fmt::format(".{}", *id), config.settings);
    filter.by_class[static_cast<int>(*id)] = read_class_filter(group, filter.all);
  }
}

}  // namespace

void read_parsing(Group& property, std::map<std::string, Group>& groups, Config& config) {
  Settings& settings = config.settings;
  const std::string type = network_type(property);
  read_parser_function(property, config);
  read_text_parser(property, settings);
  const bool has_parser = settings.contains("parser") || !config.parser_function.empty();
  if (!has_parser && type != "detector" && type != "instances")
    settings["parser"] = type == "classifier" ? "classes" : type == "segmentation" ? "segments" : "tensors";
  read_labels(property, config);
  if (property.flag("output-tensor-meta") && (has_parser || type != "tensors"))
    config.warnings.emplace_back(
        "output-tensor-meta has no effect: tensors are attached with network-type=100 and no parser");

  // nvinfer passes over the keys of other types of network.
  const auto class_threshold = property.real("classifier-threshold"),
             map_threshold = property.real("segmentation-threshold");
  const auto map_layout = property.choice("segmentation-output-order", {{0, "chw"}, {1, "hwc"}});
  const std::string parser = settings.contains("parser") ? settings.at("parser") : "";
  if (class_threshold && (type == "classifier" || parser == "ctc") && parser != "indices")
    settings["threshold"] = *class_threshold;
  if (map_threshold && parser == "segments") settings["threshold"] = *map_threshold;
  if (map_layout) settings["map-layout"] = *map_layout;
  const bool finds_boxes =
      parser != "segments" && (type == "detector" || type == "instances" || (type == "tensors" && has_parser));
  if (finds_boxes) {
    read_detector(property, groups, config);
  } else {
    for (const char* key : {"cluster-mode", "enable-dbscan", "num-detected-classes", "crop-objects-to-roi-boundary",
                            "filter-out-class-ids"})
      property.text(key);
    std::erase_if(groups, [](const auto& entry) { return entry.first.starts_with(kClassGroup); });
  }

  // nvinfer cannot express the deviations that text models need, so there a key left out takes the parser's default.
  if (parser == "ctc" || parser == "slots" || parser == "db") return;
  config.defaults = {{"mean", "0"}, {"scale", "1"}, {"color", "rgb"}, {"fit", "stretch"}, {"crop", "1"}, {"fill", "0"}};
  if (finds_boxes) config.defaults.insert({{"threshold", "0.2"}, {"overlap", "0.3"}});
}

}  // namespace treadle::gstreamer::nvinfer
