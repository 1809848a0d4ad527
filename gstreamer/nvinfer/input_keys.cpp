// The model, its input, and what it is shown.
#include "keys.h"
#include "treadle/format.h"

namespace treadle::gstreamer::nvinfer {
namespace {

using utility::require;

// They tune TensorRT or DeepStream's buffers and drawing, and change no result.
constexpr const char* kUnneeded[] = {"auto-inc-mem",
                                     "batch-size",
                                     "classifier-async-mode",
                                     "classifier-type",
                                     "disable-output-host-copy",
                                     "engine-create-func-name",
                                     "force-implicit-batch-dim",
                                     "max-gpu-mem-per",
                                     "output-instance-mask",
                                     "output-io-formats",
                                     "parse-func",
                                     "scaling-compute-hw",
                                     "stabilize-buffer-count",
                                     "strongly-typed",
                                     "tensor-meta-pool-size",
                                     "tlt-model-key",
                                     "uff-input-order",
                                     "use-dla-core",
                                     "warmup-engine",
                                     "workspace-size"};

// Why the model that the file names cannot be read, if so.
std::string unreadable_model(Group& property) {
  const bool is_encrypted = property.text("tlt-encoded-model").has_value();
  const bool is_darknet = property.text("custom-network-config").has_value();
  const bool is_caffe = property.text("proto-file").has_value(), has_weights = property.text("model-file").has_value();
  if (is_encrypted) return "tlt-encoded-model: an encrypted model cannot be read";
  if (is_darknet) return "custom-network-config: Darknet's files cannot be read";
  return is_caffe || has_weights ? "model-file: Caffe's files cannot be read" : "";
}

void read_precision(Group& property, Config& config) {
  const std::optional<std::string> mode =
      property.choice("network-mode", {{0, "fp32"}, {1, "int8"}, {2, "fp16"}, {3, "best"}});
  const std::string cache = property.path("int8-calib-file").value_or("");
  if (mode) config.options.precision = mode == "fp32" ? Precision::fp32 : Precision::fp16;
  if (mode == "int8" || (mode == "best" && !cache.empty())) config.int8_cache = cache;
  // LAYER:PRECISION:DEVICE, where the layer's name may hold colons.
  for (const std::string& layer : property.list("layer-device-precision"))
    if (const size_t end = layer.rfind(":fp32:"); end != std::string::npos)
      config.fp32_layers.push_back(layer.substr(0, end));
}

void read_size(Group& property, Config& config) {
  for (const char* key : {"uff-input-dims", "input-dims", "infer-dims"}) {
    const std::vector<int> sizes = property.integers(key);
    if (sizes.empty()) continue;
    require(sizes.size() == 3 || sizes.size() == 4, "{}: expected channels;height;width, found '{}'", key,
            *property.text(key));
    const bool has_channels_last = sizes[0] > 3 && sizes[2] <= 3;
    config.settings["size"] =
        has_channels_last ? fmt::format("{}x{}", sizes[1], sizes[0]) : fmt::format("{}x{}", sizes[2], sizes[1]);
  }
}

// Its values stand in the order of the model's channels.
std::string mean_image(const std::string& path, bool is_grey) {
  const Tensor image = read_picture(path);
  std::vector<int> values;
  for (int64_t i = 0; i < image.count(); i += is_grey ? 3 : 1) values.push_back(image.values<uint8_t>()[i]);
  return utility::joined(values, ",");
}

}  // namespace

void read_model(Group& property, Config& config) {
  const std::optional<std::string> onnx = property.path("onnx-file"), uff = property.path("uff-file");
  config.model = onnx.value_or(uff.value_or(""));
  config.engine_file = property.path("model-engine-file").value_or("");
  config.unreadable_model = unreadable_model(property);
  config.cut.outputs = property.list("output-blob-names");
  if (const auto input = property.text("uff-input-blob-name"); input && !config.model.ends_with(".onnx"))
    config.cut.inputs = {*input};
  read_precision(property, config);
  require(property.integer("gpu-id").value_or(0) == 0,
          "gpu-id: only the first visible GPU is used; choose it with CUDA_VISIBLE_DEVICES");
  if (property.flag("enable-dla"))
    config.warnings.emplace_back(
        "the key enable-dla of [property] is not supported: there is no DLA back end, so the model runs on the GPU or "
        "the CPU");
  for (const char* key : {"input-tensor-from-meta", "overwrite-input-tensor", "overwrite-output-tensor"})
    require(!property.flag(key), "{}: the element always makes the model's input from the frame, and runs the model",
            key);
  for (const char* key : kUnneeded) property.text(key);
}

void read_preprocessing(Group& property, Config& config) {
  Settings& settings = config.settings;
  read_size(property, config);
  if (const auto scale = property.real("net-scale-factor")) settings["scale"] = *scale;
  const auto colour = property.choice("model-color-format", {{0, "rgb"}, {1, "bgr"}, {2, "grey"}});
  if (colour) settings["color"] = colour == "bgr" ? "bgr" : "rgb";
  if (const auto layout = property.choice("network-input-order", {{0, "nchw"}, {1, "nhwc"}}))
    settings["layout"] = *layout;
  if (const Words offsets = property.reals("offsets"); !offsets.empty())
    settings["mean"] = utility::joined(offsets, ",");
  if (const auto path = property.path("mean-file")) settings["mean"] = mean_image(*path, colour == "grey");
  constexpr int kCubicFilter = 2;
  if (property.integer("scaling-filter") == kCubicFilter) settings["filter"] = "pillow-cubic";
  const bool is_centred = property.flag("symmetric-padding");
  if (property.flag("maintain-aspect-ratio")) settings["fit"] = is_centred ? "letterbox" : "corner";
}

void read_selection(Group& property, Config& config) {
  const std::pair<const char*, int*> integers[] = {{"gie-unique-id", &config.id},
                                                   {"interval", &config.interval},
                                                   {"secondary-reinfer-interval", &config.reinfer_interval},
                                                   {"operate-on-gie-id", &config.source_id},
                                                   {"input-object-min-width", &config.input_sizes.min_width},
                                                   {"input-object-min-height", &config.input_sizes.min_height},
                                                   {"input-object-max-width", &config.input_sizes.max_width},
                                                   {"input-object-max-height", &config.input_sizes.max_height}};
  for (const auto& [key, value] : integers) *value = property.integer(key).value_or(*value);
  config.is_secondary = property.choice("process-mode", {{1, "frames"}, {2, "regions"}}) == "regions";
  for (const int id : property.integers("operate-on-class-ids"))
    if (id >= 0) config.source_classes.insert(id);
}

}  // namespace treadle::gstreamer::nvinfer
