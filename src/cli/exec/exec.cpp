// trtexec's job: build or load an engine, time it, and report.
#include <algorithm>
#include <chrono>

#include "cli/bench_inputs.h"
#include "cli/exec/report.h"
#include "cli/exec/timing.h"
#include "treadle/custom_op.h"
#include "treadle/log.h"
#include "treadle/network.h"

namespace treadle::cli {
namespace {

using Clock = std::chrono::steady_clock;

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
  if (flags.has("fp16") || flags.has("best")) return Precision::fp16;
  if (flags.has("bf16")) return Precision::bf16;
  if (flags.has("noTF32")) return Precision::fp32;
  return flags.has("loadEngine") ? std::nullopt : std::optional(Precision::tf32);
}

Options options_of(const ExecFlags& flags) {
  Options options{device_of(flags), precision_of(flags), static_cast<int>(flags.number("threads", 0))};
  for (const auto& [layer, precision] : flags.pairs("layerPrecisions")) {
    require(precision == "fp32" || precision == "fp16", "--layerPrecisions: {} is not supported", precision);
    if (precision == "fp32") options.keep_fp32.push_back(layer);
  }
  for (const char* flag : {"inputIOFormats", "outputIOFormats"})
    for (const std::string& format : flags.list(flag))
      require(format == "fp32:chw",
              "--{}={} is not supported: inputs and outputs keep the model's own types and layout", flag, format);
  return options;
}

Shape parse_shape(const std::string& input, const std::string& text) {
  Shape shape;
  for (const std::string& word : text == "scalar" ? Words() : split(text, "x")) {
    if (parse_integer(word).value_or(-1) < 0) misuse("the shape of " + input, "sizes such as 1x3x32x100", text);
    shape.push_back(*parse_integer(word));
  }
  return shape;
}

Pairs shapes_of(const ExecFlags& flags) { return flags.pairs(flags.has("shapes") ? "shapes" : "optShapes"); }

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

Engine make_engine(const ExecFlags& flags) {
  Words paths;
  for (const char* flag : {"onnx", "uff", "model", "loadEngine"})
    if (flags.has(flag)) paths.push_back(flags.text(flag));
  if (paths.empty()) throw UsageError("Model missing or format not recognized: give --onnx=FILE or --loadEngine=FILE");
  for (const char* flag : {"plugins", "staticPlugins", "dynamicPlugins"})
    for (const std::string& library : flags.texts(flag)) load_plugin(library);
  Model::Examples examples;
  for (const auto& [name, text] : shapes_of(flags))
    examples[name] = dynamic_type(DType::f32, parse_shape(name, text).size());
  const std::string& path = paths.back();
  const Options options = options_of(flags);
  if (flags.has("uffInput") && !flags.has("loadEngine")) return treadle::build(read_uff(flags, path), options);
  return treadle::build(Model::read_optimized(path, {.outputs = flags.list("output")}, examples), options);
}

Shape default_shape(const ExecFlags& flags, const std::string& name, const Type& type) {
  require(type.shape.has_value(), "the model does not give the rank of '{0}'; add --shapes={0}:SIZES", name);
  Shape shape;
  bool is_fixed = true;
  for (const Size& size : *type.shape) {
    shape.push_back(size.value().value_or(shape.empty() ? static_cast<int64_t>(flags.number("batch", 1)) : 1));
    is_fixed &= size.value().has_value();
  }
  if (!is_fixed && !flags.has("batch"))
    log_line('W', fmt::format("Dynamic dimensions required for input: {}, but no shapes were provided. Automatically "
                              "overriding shape to: {}",
                              name, dimensions_of(shape)));
  return shape;
}

Tensor read_raw(const std::string& path, const std::string& name, DType dtype, const Shape& shape) {
  if (path.ends_with(".npy")) return read_npy(path);
  const FileContents file = read_file(path);
  const size_t size = checked_bytes(dtype, shape);
  require(file.bytes.size() == size, "{}: expected {} bytes for the input '{}', {}, found {}", path, size, name,
          Type{dtype, Sizes(shape.begin(), shape.end())}, file.bytes.size());
  return Tensor::borrow(dtype, shape, const_cast<char*>(file.bytes.data())).copy();
}

std::vector<Tensor> make_inputs(const ExecFlags& flags, const Engine& engine) {
  const Pairs shapes = shapes_of(flags), files = flags.pairs("loadInputs");
  for (const Pairs& pairs : {shapes, files})
    for (const auto& [name, value] : pairs)
      if (name.find('*') == std::string::npos) port_index(engine.inputs(), name, "input");
  std::vector<Tensor> inputs;
  std::mt19937_64 random(1);
  for (const auto& [name, type] : engine.inputs()) {
    const std::optional<std::string> sizes = ExecFlags::lookup(shapes, name), file = ExecFlags::lookup(files, name);
    const Shape shape = sizes ? parse_shape(name, *sizes) : default_shape(flags, name, type);
    inputs.push_back(file ? read_raw(*file, name, type.dtype, shape) : random_tensor(type.dtype, shape, random));
    log_line('I', fmt::format("Input binding for {} with dimensions {} is created.", name,
                              dimensions_of(inputs.back().shape())));
  }
  return inputs;
}

void run(const ExecFlags& flags) {
  set_logger([is_verbose = flags.has("verbose")](Severity severity, std::string_view message) {
    if (severity == Severity::notice || is_verbose) log_line(severity == Severity::notice ? 'W' : 'V', message);
  });
  for (const std::string& notice : flags.notices) log_line('W', notice);
  const Clock::time_point start = Clock::now();
  const Engine engine = make_engine(flags);
  log_line('I', fmt::format("Engine {} in {:g} sec.", flags.has("loadEngine") ? "loaded" : "built",
                            std::chrono::duration<double>(Clock::now() - start).count()));
  log_line('I', fmt::format("Device: {}, precision: {}", to_string(engine.device()), to_string(engine.precision())));
  if (flags.has("saveEngine")) {
    for (const char* source : {"onnx", "uff", "model"}) protect_source(flags.text(source), flags.text("saveEngine"));
    engine.save(flags.text("saveEngine"));
  }
  report_layers(flags, engine);
  if (flags.has("skipInference") || flags.has("buildOnly")) return;

  const std::vector<Tensor> inputs = make_inputs(flags, engine);
  Context context = engine.context();
  const std::span<const Tensor> outputs = context.run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    log_line('I', fmt::format("Output binding for {} with dimensions {} is created.", engine.outputs()[i].name,
                              dimensions_of(outputs[i].shape())));
  report_times(flags, time_streams(flags, engine, inputs, outputs));
  report_outputs(flags, names_of(engine.outputs()), outputs);
  if (!flags.has("dumpProfile") && !flags.has("exportProfile")) return;
  std::vector<std::vector<KernelTime>> runs(
      static_cast<size_t>(std::clamp(flags.number("iterations", 10), 1.0, 1000.0)));
  for (std::vector<KernelTime>& times : runs) times = context.profile(inputs);
  report_profile(flags, runs);
}

}  // namespace

int exec(const std::string& program, const Words& words) {
  const auto announce = [&](std::string_view state) {
    fmt::print("&&&& {} TensorRT.trtexec [Treadle] # {} {}\n", state, program, joined(words, " "));
  };
  announce("RUNNING");
  int status = 0;
  try {
    const ExecFlags flags(words);
    flags.has("help") ? fmt::print("{}", exec_help()) : run(flags);
  } catch (const std::exception& error) {
    log_line('E', error.what());
    status = dynamic_cast<const UsageError*>(&error) ? 2 : 1;
  }
  announce(status == 0 ? "PASSED" : "FAILED");
  return status;
}

}  // namespace treadle::cli
