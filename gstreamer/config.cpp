#include "config.h"

#include <algorithm>

#include "nvinfer/keys.h"
#include "treadle/calibration.h"
#include "treadle/format.h"
#include "treadle/inspect.h"
#include "treadle/settings.h"

namespace treadle::gstreamer {
namespace {

using utility::require;

// nvinfer only warns of an output's name that an ONNX model lacks, and stock files keep the names of older models.
Model load_model(Config& config) {
  try {
    return Model::read_optimized(config.model, config.cut);
  } catch (const Error& error) {
    if (config.cut.outputs.empty() || !config.model.ends_with(".onnx")) throw;
    config.warnings.push_back(fmt::format("output-blob-names has no effect: {}", error.what()));
    return Model::read_optimized(config.model);
  }
}

Engine compile(Config& config) {
  const Model model = load_model(config);
  Engine engine = treadle::build(model, config.options);
  if (config.fp32_layers.empty() || engine.precision() == Precision::fp32) return engine;
  Options options = config.options;
  for (const Layer& layer : layers_of(engine))
    for (const std::string& source : layer.sources)
      if (std::ranges::count(config.fp32_layers, source) > 0) options.keep_fp32.push_back(source);
  return options.keep_fp32.empty() ? engine : treadle::build(model, options);
}

// As in nvinfer, a model with no usable cache still runs.
Engine quantize(const Engine& engine, Config& config) {
  std::string reason = "there is no int8-calib-file";
  try {
    if (!config.int8_cache->empty())
      return calibrate_from_cache(engine, utility::read_file(*config.int8_cache).bytes).engine;
  } catch (const Error& error) {
    reason = fmt::format("int8-calib-file cannot be used: {}", error.what());
  }
  config.warnings.push_back(
      fmt::format("network-mode=1: layers that are not quantised already run in fp16, since {}", reason));
  return engine;
}

}  // namespace

void Config::read(const std::string& path) {
  std::map<std::string, nvinfer::Group> groups = nvinfer::read_groups(path);
  require(groups.contains("property"), "{}: expected a group [property]", path);
  try {
    nvinfer::Group& property = groups.at("property");
    nvinfer::read_model(property, *this);
    nvinfer::read_preprocessing(property, *this);
    nvinfer::read_selection(property, *this);
    nvinfer::read_parsing(property, groups, *this);
  } catch (const Error& cause) {
    utility::fail("{}: {}", path, cause.what());
  }
  for (const auto& [name, group] : groups)
    for (const std::string& key : group.unread_keys())
      warnings.push_back(fmt::format("{}: the key {} of [{}] is not supported, and has no effect", path, key, name));
}

Engine Config::build() {
  // As in nvinfer, the engine file is preferred if it is there, but it is likely to be TensorRT's.
  if (!engine_file.empty() && (is_engine_file(engine_file) || (model.empty() && unreadable_model.empty())))
    model = engine_file;
  else if (std::error_code ignored; std::filesystem::exists(engine_file, ignored))
    warnings.push_back(fmt::format("{} is not a Treadle engine, so {} is compiled instead", engine_file, model));
  require(!model.empty() || unreadable_model.empty(), "{}; export the model to ONNX and name it as onnx-file",
          unreadable_model);
  require(!model.empty(), "there is no model; set the property model, or onnx-file in the config file");
  const Engine engine = int8_cache ? quantize(compile(*this), *this) : compile(*this);
  Settings all = settings;
  if (settings_of(engine).empty()) all.insert(defaults.begin(), defaults.end());
  // DeepStream-Yolo's exports with three outputs give centres, except to the functions whose names have an E.
  if (engine.outputs().size() == 3 &&
      (parser_function == "NvDsInferParseYolo" || parser_function == "NvDsInferParseYoloCuda"))
    all.emplace("box-order", "cxcywh");
  return with_settings(engine, all);
}

bool Config::takes(int source, int class_id, double width, double height) const {
  return (source_id < 0 || source == source_id) && (source_classes.empty() || source_classes.contains(class_id)) &&
         width > 0 && height > 0 && input_sizes.holds(width, height);
}

}  // namespace treadle::gstreamer
