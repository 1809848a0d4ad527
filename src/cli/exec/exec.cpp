// trtexec's job: build or load an engine, time it, and report.
#include <algorithm>
#include <chrono>
#include <future>

#include "api/compiled.h"
#include "api/load.h"
#include "api/network_state.h"
#include "base/file.h"
#include "base/npy.h"
#include "base/text.h"
#include "base/text_file.h"
#include "cli/bench_inputs.h"
#include "cli/exec/report.h"
#include "treadle/custom_op.h"
#include "treadle/log.h"

namespace treadle::core::cli {
namespace {

using Clock = std::chrono::steady_clock;

// A GPU is chosen by its number among the visible ones.
Device device_of(const ExecFlags& flags) {
  const std::string word = flags.has("device") ? flags.text("device") : "auto";
  for (const Device device : {Device::automatic, Device::cpu, Device::cuda, Device::reference})
    if (word == to_string(device)) return device;
  const auto index = static_cast<size_t>(flags.number("device", 0));
  if (index == 0) return Device::automatic;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const Words gpus = visible ? split(visible, ",") : Words();
  require(!visible || index < gpus.size(), "--device={} is not among the {} visible GPUs", index, gpus.size());
  setenv("CUDA_VISIBLE_DEVICES", (visible ? gpus[index] : word).c_str(), 1);
  return Device::cuda;
}

std::optional<Precision> precision_of(const ExecFlags& flags) {
  for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16})
    if (flags.text("precision") == to_string(precision)) return precision;
  if (flags.has("precision")) misuse("--precision", "fp32, tf32, fp16 or bf16", flags.text("precision"));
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
Model read_uff(const ExecFlags& flags, const std::string& path) {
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
  return api::optimized(network);
}

treadle::Engine make_engine(const ExecFlags& flags) {
  Words paths;
  for (const char* flag : {"onnx", "uff", "model", "loadEngine"})
    if (flags.has(flag)) paths.push_back(flags.text(flag));
  if (paths.empty()) throw UsageError("Model missing or format not recognized: give --onnx=FILE or --loadEngine=FILE");
  for (const char* flag : {"plugins", "staticPlugins", "dynamicPlugins"})
    for (const std::string& library : flags.texts(flag)) load_plugin(library);
  ImportOptions import{.outputs = flags.list("output")};
  for (const auto& [name, text] : shapes_of(flags))
    import.examples[name] = free_type(DType::f32, parse_shape(name, text).rank());
  const std::string& path = paths.back();
  const Options options = options_of(flags);
  return api::make_engine(
      path, flags.has("uffInput") && !flags.has("loadEngine") ? read_uff(flags, path) : load_model(path, import),
      options);
}

Shape default_shape(const ExecFlags& flags, const std::string& name, const Type& type) {
  require(type.has_rank(), "the model does not give the rank of '{0}'; add --shapes={0}:SIZES", name);
  Shape shape;
  for (const Dim& dim : type.dims())
    shape.push_back(dim.is_constant()   ? dim.value()
                    : shape.rank() == 0 ? static_cast<int64_t>(flags.number("batch", 1))
                                        : 1);
  if (!type.fixed_shape() && !flags.has("batch"))
    log_line('W', fmt::format("Dynamic dimensions required for input: {}, but no shapes were provided. Automatically "
                              "overriding shape to: {}",
                              name, dimensions_of(shape)));
  return shape;
}

Tensor read_raw(const std::string& path, const std::string& name, const View& wanted) {
  if (path.ends_with(".npy")) return core::read_npy(path);
  const auto file = MappedFile::open(path);
  const size_t size = checked_bytes(wanted.dtype, wanted.shape);
  require(file->bytes().size() == size, "{}: expected {} bytes for the input '{}', {}, found {}", path, size, name,
          wanted, file->bytes().size());
  return Tensor::from_bytes(wanted.dtype, wanted.shape, file->bytes().data(), size);
}

std::vector<Tensor> make_inputs(const ExecFlags& flags, const Model& model) {
  const Pairs shapes = shapes_of(flags), files = flags.pairs("loadInputs");
  for (const Pairs& pairs : {shapes, files})
    for (const auto& [name, value] : pairs)
      if (name.find('*') == std::string::npos) api::port_index(model.input_names, name, "input");
  std::vector<Tensor> inputs;
  std::mt19937_64 random(1);
  for (const std::string& name : model.input_names) {
    const Type& type = model.graph->param(inputs.size())->type;
    const std::optional<std::string> sizes = ExecFlags::lookup(shapes, name), file = ExecFlags::lookup(files, name);
    const Shape shape = sizes ? parse_shape(name, *sizes) : default_shape(flags, name, type);
    inputs.push_back(file ? read_raw(*file, name, {type.dtype, shape}) : random_tensor(type.dtype, shape, random));
    log_line('I', fmt::format("Input binding for {} with dimensions {} is created.", name,
                              dimensions_of(inputs.back().shape)));
  }
  return inputs;
}

std::vector<CallTimes> time_stream(const ExecFlags& flags, const Engine& engine, std::span<const View> inputs,
                                   Clock::time_point origin) {
  constexpr size_t kMostCalls = 2'000'000;
  const auto now = [&] { return std::chrono::duration<double, std::milli>(Clock::now() - origin).count(); };
  const bool transfers = !flags.has("noDataTransfers");
  const double iterations = std::max(flags.number("iterations", 10), 1.0),
               duration = 1000 * flags.number("duration", 3);
  Context context(engine);
  context.set_inputs(inputs);
  for (const double end = flags.number("warmUp", 200); now() < end;) context.execute();
  std::vector<CallTimes> calls;
  while (static_cast<double>(calls.size()) < iterations ||
         (calls.back().end - calls[0].start < duration && calls.size() < kMostCalls)) {
    CallTimes& call = calls.emplace_back(now());
    if (transfers) context.set_inputs(inputs);
    call.inputs_ready = now();
    context.enqueue();
    call.enqueued = now();
    context.wait();
    call.computed = now();
    if (transfers) context.outputs();
    call.end = now();
  }
  return calls;
}

std::vector<CallTimes> time_streams(const ExecFlags& flags, const Engine& engine, std::span<const View> inputs) {
  constexpr double kMostStreams = 256;
  const double count = flags.number("infStreams", flags.number("streams", 1));
  if (count < 1 || count > kMostStreams) misuse("--infStreams", "1 to 256", fmt::format("{}", count));
  const Clock::time_point origin = Clock::now();
  std::vector<std::future<std::vector<CallTimes>>> streams(static_cast<size_t>(count));
  for (auto& stream : streams)
    stream = std::async(std::launch::async, [&] { return time_stream(flags, engine, inputs, origin); });
  std::vector<CallTimes> calls;
  for (auto& stream : streams) std::ranges::copy(stream.get(), std::back_inserter(calls));
  std::ranges::sort(calls, {}, &CallTimes::start);
  return calls;
}

void run(const ExecFlags& flags) {
  set_logger([is_verbose = flags.has("verbose")](Severity severity, std::string_view message) {
    if (severity == Severity::notice || is_verbose) log_line(severity == Severity::notice ? 'W' : 'V', message);
  });
  for (const std::string& notice : flags.notices) log_line('W', notice);
  const Clock::time_point start = Clock::now();
  const treadle::Engine built = make_engine(flags);
  log_line('I', fmt::format("Engine {} in {:g} sec.", flags.has("loadEngine") ? "loaded" : "built",
                            std::chrono::duration<double>(Clock::now() - start).count()));
  log_line('I', fmt::format("Device: {}, precision: {}", to_string(built.device()), to_string(built.precision())));
  if (flags.has("saveEngine")) {
    for (const char* source : {"onnx", "uff", "model"}) protect_source(flags.text(source), flags.text("saveEngine"));
    built.save(flags.text("saveEngine"));
  }
  const Engine& engine = api::Access::compiled(built)->engine;
  report_layers(flags, engine);
  if (flags.has("skipInference") || flags.has("buildOnly")) return;

  const std::vector<Tensor> tensors = make_inputs(flags, engine.model());
  const std::vector<View> inputs(tensors.begin(), tensors.end());
  Context context(engine);
  const std::span<const View> outputs = context.run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    log_line('I', fmt::format("Output binding for {} with dimensions {} is created.", engine.model().output_names[i],
                              dimensions_of(outputs[i].shape)));
  report_times(flags, time_streams(flags, engine, inputs));
  report_outputs(flags, engine.model().output_names, outputs);
  if (!flags.has("dumpProfile") && !flags.has("exportProfile")) return;
  std::vector<std::vector<KernelTime>> runs(
      static_cast<size_t>(std::clamp(flags.number("iterations", 10), 1.0, 1000.0)));
  for (std::vector<KernelTime>& times : runs) times = context.profile();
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

}  // namespace treadle::core::cli
