// trtexec's job: build or load an engine, time it, and report.
#include <algorithm>
#include <chrono>

#include "cli/exec/profiles.h"
#include "cli/exec/report.h"
#include "cli/exec/steps.h"
#include "cli/exec/timing.h"
#include "cli/exec/types.h"
#include "treadle/log.h"

namespace treadle::cli {
namespace {

using Clock = std::chrono::steady_clock;

void report_optimization_profiles(const Engine& engine) {
  for (size_t index = 0; const Profile& profile : stored_profiles(engine)) {
    for (const auto& [name, bounds] : profile) {
      const auto shape_at = [&bounds](const char* bound) { return dimensions_of(bounds.at(bound)); };
      log_line('I', fmt::format("Model input {} (profile {}): min={}, opt={}, max={}", name, index, shape_at("min"),
                                shape_at("opt"), shape_at("max")));
    }
    ++index;
  }
}

// Into the working folder, as logits.output.24.1.96.fp32.raw.
void dump_raw(const std::vector<Port>& ports, std::span<const Tensor> tensors, const char* kind) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    std::string name = ports[i].name;
    std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
    write_file(
        fmt::format("{}.{}.{}.{}.raw", name, kind, joined(tensors[i].shape(), "."), type_word(tensors[i].dtype())),
        {static_cast<const char*>(tensors[i].data()), tensors[i].bytes()});
  }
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
  if (flags.has("dumpOptimizationProfile")) report_optimization_profiles(engine);
  if (flags.has("skipInference") || flags.has("buildOnly")) return;

  const std::vector<Tensor> inputs = make_inputs(flags, engine);
  Context context = engine.context();
  const std::span<const Tensor> outputs = context.run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    log_line('I', fmt::format("Output binding for {} with dimensions {} is created.", engine.outputs()[i].name,
                              dimensions_of(outputs[i].shape())));
  report_times(flags, time_streams(flags, engine, inputs, outputs));
  report_outputs(flags, names_of(engine.outputs()), outputs);
  if (flags.has("dumpRawBindingsToFile")) {
    dump_raw(engine.inputs(), inputs, "input");
    dump_raw(engine.outputs(), outputs, "output");
  }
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
