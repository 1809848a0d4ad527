#include "config.h"

#include <glib.h>

#include <filesystem>

#include "api/access.h"
#include "base/file.h"
#include "base/text.h"
#include "base/text_file.h"
#include "runtime/engine_file.h"

namespace treadle::gstreamer {
namespace {

using core::fail;
using core::require;
using Words = std::vector<std::string>;

// Without a comment after it, and without quotes.
std::string_view bare(std::string_view value) {
  value = core::trimmed(value.substr(0, std::min(value.find(" #"), value.find("\t#"))));
  return value.size() >= 2 && value.front() == '"' && value.back() == '"' ? value.substr(1, value.size() - 2) : value;
}

// The value of one key.
struct Entry {
  std::string text;
  std::filesystem::path folder;

  std::string path() const { return folder / text; }

  Words list() const {
    Words items;
    for (const std::string& item : core::split(text, ";"))
      if (!core::trimmed(item).empty()) items.emplace_back(core::trimmed(item));
    return items;
  }

  int integer() const {
    const std::optional<int64_t> number = core::parse_integer(text);
    require(number && std::abs(*number) <= INT32_MAX, "expected an integer, found '{}'", text);
    return static_cast<int>(*number);
  }

  std::vector<int64_t> integers() const {
    std::vector<int64_t> numbers;
    for (const std::string& item : list()) numbers.push_back(Entry{item}.integer());
    return numbers;
  }

  // Of the words for 0, 1, 2 and so on; an empty one is not supported.
  std::string choice(const Words& words) const {
    const int index = integer();
    require(index >= 0 && index < std::ssize(words) && !words[index].empty(), "the value {} is not supported", index);
    return words[index];
  }

  std::string real() const {
    require(core::parse_real(text).has_value(), "expected a number with a decimal point, found '{}'", text);
    return text;
  }
};

class Reader {
 public:
  explicit Reader(Config& config) : config_(config), settings_(config.settings) {}

  // False if it does not know the key.
  bool read(const std::string& group, const std::string& key, const Entry& value) {
    if (group == "property")
      return read_model(key, value) || read_preprocessing(key, value) || read_parser(key, value) ||
             read_selection(key, value);
    if (!group.starts_with("class-attrs-")) return false;
    const std::string which = group.substr(group.rfind('-') + 1);
    const std::string suffix = which == "all" ? "" : "." + std::to_string(Entry{which}.integer());
    if (key == "pre-cluster-threshold" || key == "threshold") return set("threshold" + suffix, value.real());
    if (key == "nms-iou-threshold") return set("overlap" + suffix, value.real());
    return key == "topk" && set("top" + suffix, value.integer() > 0 ? value.text : std::to_string(INT32_MAX));
  }

  void finish() {
    const std::string parser = settings_.contains("parser") ? settings_["parser"] : "";
    if (!labels_.empty()) settings_[parser == "ctc" ? "alphabet" : "labels"] = labels_;
    if (keeps_aspect_) settings_["fit"] = is_centred_ ? "letterbox" : "corner";
    if (!suppresses_) {
      std::erase_if(settings_, [](const auto& entry) { return entry.first.starts_with("overlap"); });
      settings_["overlap"] = "1";
    }
    if (parser.empty() && is_classifier_) settings_["parser"] = "classes";
    // nvinfer cannot express the deviations that text models need, so there a key left out takes the parser's default.
    if (parser == "ctc" || parser == "db") return;
    config_.defaults = {{"mean", "0"},      {"scale", "1"}, {"color", "rgb"},
                        {"fit", "stretch"}, {"fill", "0"},  {"overlap", "0.3"}};
    config_.defaults["threshold"] = is_classifier_ ? "0" : "0.2";
  }

 private:
  bool set(const std::string& key, const std::string& value) {
    settings_[key] = value;
    return true;
  }

  bool read_model(const std::string& key, const Entry& value) {
    if (key == "onnx-file" || key == "uff-file")
      config_.model = value.path();
    else if (key == "model-engine-file")
      config_.engine_file = value.path();
    else if (key == "output-blob-names")
      config_.cut.outputs = value.list();
    else if (key == "uff-input-blob-name")
      config_.cut.inputs = {value.text};
    else if (key == "infer-dims")
      require((config_.input_sizes = value.integers()).size() == 3, "expected channels;height;width, found '{}'",
              value.text);
    else if (key == "network-mode")
      config_.options.precision = value.choice({"fp32", "", "fp16"}) == "fp16" ? Precision::fp16 : Precision::fp32;
    else if (key == "gpu-id")
      require(value.integer() == 0, "only the first visible GPU is used; choose it with CUDA_VISIBLE_DEVICES");
    else if (key == "custom-lib-path")
      load_plugin(value.path());
    else
      return false;
    return true;
  }

  bool read_preprocessing(const std::string& key, const Entry& value) {
    if (key == "net-scale-factor") return set("scale", value.real());
    if (key == "model-color-format") return set("color", value.choice({"rgb", "bgr", "rgb"}));
    if (key == "network-input-order") return set("layout", value.choice({"nchw", "nhwc"}));
    if (key == "offsets") {
      for (const std::string& offset : value.list()) Entry{offset}.real();
      return set("mean", core::joined(value.list(), ","));
    }
    if (key != "maintain-aspect-ratio" && key != "symmetric-padding") return false;
    (key == "symmetric-padding" ? is_centred_ : keeps_aspect_) = value.integer() != 0;
    return true;
  }

  bool read_parser(const std::string& key, const Entry& value) {
    if (key == "parse-bbox-func-name" || key == "parse-classifier-func-name") return set("parser", value.text);
    if (key == "classifier-threshold") return set("threshold", value.real());
    if (key == "text-parser") {
      require(value.text == "ctc" || value.text == "ctc-blank-last" || value.text == "db",
              "expected ctc, ctc-blank-last or db, found '{}'", value.text);
      if (value.text == "ctc-blank-last") set("blank", "last");
      return set("parser", value.text == "db" ? "db" : "ctc");
    }
    if (key == "labelfile-path")
      labels_ = value.path();
    else if (key == "network-type")
      is_classifier_ = value.integer() != kRawTensors && value.choice({"detector", "classifier"}) == "classifier";
    else if (key == "cluster-mode")
      read_clustering(value.integer());
    else
      return false;
    return true;
  }

  void read_clustering(int mode) {
    constexpr int kSuppression = 2, kNone = 4;
    suppresses_ = mode != kNone;
    if (mode != kSuppression && mode != kNone)
      config_.warnings.push_back(
          fmt::format("cluster-mode={} is not supported; boxes are grouped by NMS, as with 2", mode));
  }

  bool read_selection(const std::string& key, const Entry& value) {
    const std::map<std::string, int*> integers{{"gie-unique-id", &config_.id},
                                               {"interval", &config_.interval},
                                               {"operate-on-gie-id", &config_.source_id},
                                               {"input-object-min-width", &config_.min_width},
                                               {"input-object-min-height", &config_.min_height}};
    if (integers.contains(key))
      *integers.at(key) = value.integer();
    else if (key == "process-mode")
      config_.is_secondary = value.choice({"", "frames", "regions"}) == "regions";
    else if (key == "operate-on-class-ids")
      for (const int64_t id : value.integers()) config_.source_classes.insert(static_cast<int>(id));
    else if (key == "batch-size" || key == "num-detected-classes")  // any batch runs, and the model tells its classes
      value.integer();
    else
      return false;
    return true;
  }

  static constexpr int kRawTensors = 100;

  Config& config_;
  Settings& settings_;
  std::string labels_;
  bool keeps_aspect_ = false, is_centred_ = false, suppresses_ = true, is_classifier_ = false;
};

}  // namespace

void Config::read(const std::string& path) {
  constexpr size_t kMaxBytes = 1 << 20;
  const auto file = core::MappedFile::open(path);
  require(file->bytes().size() <= kMaxBytes, "{}: expected at most {} bytes, found {}", path, kMaxBytes,
          file->bytes().size());
  const std::string text = core::joined(core::split_lines(core::checked_text(file->bytes(), path)), "\n");
  g_autoptr(GKeyFile) keys = g_key_file_new();
  g_autoptr(GError) error = nullptr;
  if (!g_key_file_load_from_data(keys, text.data(), text.size(), G_KEY_FILE_NONE, &error))
    fail("{}: {}", path, error->message);
  Reader reader(*this);
  g_auto(GStrv) groups = g_key_file_get_groups(keys, nullptr);
  for (char** group = groups; *group; ++group) {
    g_auto(GStrv) names = g_key_file_get_keys(keys, *group, nullptr, nullptr);
    for (char** key = names; *key; ++key) {
      g_autofree char* value = g_key_file_get_value(keys, *group, *key, nullptr);
      const Entry entry{std::string(bare(value)), std::filesystem::path(path).parent_path()};
      try {
        if (!reader.read(core::lower_case(*group), core::lower_case(*key), entry))
          warnings.push_back(
              fmt::format("{}: the key {} of [{}] is not supported, and has no effect", path, *key, *group));
      } catch (const Error& cause) {
        fail("{}: {}: {}", path, *key, cause.what());
      }
    }
  }
  reader.finish();
}

Engine Config::build() {
  // As in nvinfer, the engine file is preferred if it is there, but it is likely to be TensorRT's.
  if (!engine_file.empty() && (model.empty() || core::is_engine_file(engine_file)))
    model = engine_file;
  else if (std::error_code ignored; std::filesystem::exists(engine_file, ignored))
    warnings.push_back(fmt::format("{} is not a Treadle engine, so {} is compiled instead", engine_file, model));
  require(!model.empty(), "there is no model; set the property model, or onnx-file in the config file");
  const Engine engine = treadle::build(model, options, cut);
  const Settings& stored = api::Access::settings(engine);
  Settings all = settings;
  if (stored.empty()) all.insert(defaults.begin(), defaults.end());
  if (!input_sizes.empty()) all.emplace("size", fmt::format("{}x{}", input_sizes[2], input_sizes[1]));
  return with_settings(engine, all);
}

}  // namespace treadle::gstreamer
