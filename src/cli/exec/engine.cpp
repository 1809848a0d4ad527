// From trtexec's flags to an engine.
#include <algorithm>

#include "cli/exec/profiles.h"
#include "cli/exec/report.h"
#include "cli/exec/steps.h"
#include "cli/exec/types.h"
#include "treadle/calibration.h"
#include "treadle/custom_op.h"

namespace treadle::cli {
namespace {

// A GPU is chosen by its number among the visible ones.
Device device_of(const ExecFlags& flags) {
  const std::string word = flags.has("device") ? flags.text("device") : "auto";
  if (std::ranges::count(device_names(), word) > 0) return parse_device(word);
  const auto index = static_cast<size_t>(flags.number("device", 0));
  if (index == 0) return Device::automatic;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const Words gpus = visible ? split(visible, ",") : Words();
  require(!visible || index < gpus.size(), "--device={} is not among the {} visible GPUs", index, gpus.size());
  setenv("CUDA_VISIBLE_DEVICES", (visible ? gpus[index] : word).c_str(), 1);
  return Device::cuda;
}

std::optional<Precision> precision_of(const ExecFlags& flags) {
  if (std::ranges::count(precision_names(), flags.text("precision")) > 0)
    return parse_precision(flags.text("precision"));
  if (flags.has("precision")) misuse("--precision", "one of " + joined(precision_names()), flags.text("precision"));
  if (flags.has("int8") || (flags.has("best") && flags.has("calib"))) return Precision::int8;
  if (flags.has("fp8")) return Precision::fp8;
  if (flags.has("fp16") || flags.has("best")) return Precision::fp16;
  if (flags.has("bf16")) return Precision::bf16;
  if (flags.has("noTF32")) return Precision::fp32;
  return flags.has("loadEngine") ? std::nullopt : std::optional(Precision::tf32);
}

// TensorRT fed a UFF graph channels first, whatever its own order, unless --uffNHWC said otherwise.
Network read_uff(const ExecFlags& flags, const std::string& path) {
  Cut cut{.outputs = flags.list("output")};
  for (const std::string& text : flags.texts("uffInput")) {
    const Words words = split(text, ",");
    if (words.size() != 4) misuse("--uffInput", "name,C,H,W", text);
    const Shape s = parse_shape(words[0], joined(std::span(words).subspan(1), "x"));
    cut.shapes[cut.inputs.emplace_back(words[0])] =
        flags.has("uffNHWC") ? Sizes{"N", s[0], s[1], s[2]} : Sizes{"N", s[1], s[2], s[0]};
  }
  Network network = Network::read(path, cut);
  for (const std::string& input : flags.has("uffNHWC") ? Words() : cut.inputs)
    network.transpose_port(input, {0, 3, 1, 2});
  return network;
}

Model read_model(const ExecFlags& flags, const std::string& path) {
  Model::Examples examples;
  for (const char* flag : {"optShapes", "shapes"})
    for (const auto& [name, text] : flags.pairs(flag))
      examples[name] = dynamic_type(DType::f32, parse_shape(name, text).size());
  return Model::read(path, {.outputs = flags.list("output")}, examples);
}

bool changes_types(const ExecFlags& flags) {
  return flags.has("layerPrecisions") || flags.has("layerOutputTypes") || flags.has("inputIOFormats") ||
         flags.has("outputIOFormats");
}

Engine build_calibrated(const Network& network, Options options, const std::string& path) {
  if (options.precision != Precision::int8 && options.precision != Precision::fp8)
    throw UsageError("--calib needs --int8, --fp8 or --best");
  const CalibrationOptions calibration{.precision = *options.precision};
  options.precision = Precision::fp32;
  const Calibration result = calibrate(treadle::build(network, options), path, calibration);
  for (const std::string& line : split(result.report, "\n")) log_line('I', line);
  return result.engine;
}

}  // namespace

Engine make_engine(const ExecFlags& flags) {
  Words paths;
  for (const char* flag : {"onnx", "uff", "model", "loadEngine"})
    if (flags.has(flag)) paths.push_back(flags.text(flag));
  if (paths.empty()) throw UsageError("Model missing or format not recognized: give --onnx=FILE or --loadEngine=FILE");
  for (const char* flag : {"plugins", "staticPlugins", "dynamicPlugins"})
    for (const std::string& library : flags.texts(flag)) load_plugin(library);
  const std::string& path = paths.back();
  Options options{device_of(flags), precision_of(flags), static_cast<int>(flags.number("threads", 0))};
  const bool is_loaded = flags.has("loadEngine");
  if (is_loaded && !changes_types(flags) && !flags.has("calib"))
    return treadle::build(read_model(flags, path), options);

  Network network = flags.has("uffInput") && !is_loaded ? read_uff(flags, path) : Network(read_model(flags, path));
  apply_io_formats(flags, network);
  if (changes_types(flags)) options.keep_fp32 = fp32_layers(flags, network);
  if (const Profiles profiles = profiles_of(flags, network.inputs()); !is_loaded && profiles != Profiles(1))
    network.metadata()[kProfilesKey] = to_json(profiles);
  return flags.has("calib") ? build_calibrated(network, options, flags.text("calib"))
                            : treadle::build(network, options);
}

}  // namespace treadle::cli
