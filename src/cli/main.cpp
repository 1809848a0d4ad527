#include <CLI/CLI.hpp>

#include "base/text.h"
#include "cli/commands.h"

namespace treadle::core::cli {
namespace {

constexpr const char* kShapeHelp =
    "An input's shape, such as image=Nx1x32xW. A word is a free size and 'scalar' is rank 0. Needed only where the "
    "file gives no rank, or to free or fix a size";
constexpr const char* kInputHelp = "A tensor to feed, perhaps an interior one. Default: the model's inputs";

// `words` are in the order of the enum's values.
template <class Enum, class Target>
void add_choice(CLI::App& app, const std::string& flag, Target& target, const std::vector<std::string>& words,
                const std::string& help) {
  const auto choose = [&target, words](const std::string& word) {
    target = static_cast<Enum>(std::find(words.begin(), words.end(), word) - words.begin());
  };
  app.add_option_function<std::string>(flag, choose, help)
      ->check(CLI::IsMember(words))
      ->option_text(joined(words, "|"));
}

void add_list(CLI::App& app, const std::string& flag, std::vector<std::string>& target, const std::string& form,
              const std::string& help) {
  app.add_option(flag, target, help)->allow_extra_args(false)->option_text(form);
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& about, const std::string& example,
                      ModelArguments& model) {
  CLI::App& command = *app.add_subcommand(name, about);
  command.footer("Example:\n  treadle " + name + " " + example);
  command
      .add_option("MODEL", model.path,
                  "An .onnx, .pb, .h5, .keras or .uff file, a SavedModel folder, or a .treadle engine")
      ->required()
      ->type_name("");
  add_list(command, "--output", model.outputs, "NAME",
           "A tensor to return, perhaps an interior one. Default: the model's outputs");
  command.add_option("--signature", model.signature, "The signature of a SavedModel to use")->type_name("NAME");
  add_choice<Device>(command, "--device", model.device, {"auto", "cpu", "cuda", "reference"},
                     "Where to run. Default: auto, a GPU if there is one. 'reference' is slow and exact");
  add_choice<Precision>(command, "--precision", model.precision, {"fp32", "tf32", "fp16", "bf16"},
                        "How a GPU computes; inputs and outputs keep their types. Default: an engine's own, or fp32");
  command.add_option("--threads", model.threads, "CPU threads. Default: as many as the process may use")
      ->check(CLI::Range(1, 1024))
      ->option_text("N");
  return command;
}

void add_cut_options(CLI::App& command, ModelArguments& model) {
  add_list(command, "--input", model.inputs, "NAME", kInputHelp);
  add_list(command, "--shape", model.shapes, "NAME=SIZES", kShapeHelp);
}

void add_loop_cap(CLI::App& command, ModelArguments& model) {
  command.add_option("--max-loop-trips", model.max_loop_trips, "Stop with an error when a loop runs longer than this")
      ->check(CLI::PositiveNumber)
      ->option_text("N");
}

void add_ocr_options(CLI::App& command, OcrArguments& ocr) {
  vision::ReaderOptions& reader = ocr.reader;
  command.add_option("IMAGE", ocr.pictures, "Pictures of one line of text each: PNG, JPEG, TIFF, BMP or WebP")
      ->required()
      ->type_name("");
  command
      .add_option("--alphabet", ocr.alphabet,
                  "UTF-8, one symbol a line, without the blank. One symbol short means a final space")
      ->required()
      ->type_name("FILE");
  command
      .add_option_function<int>(
          "--time-axis", [&](int axis) { reader.time_axis = axis; },
          "The output's axis of time steps. Default: found from its shape")
      ->type_name("AXIS");
  add_choice<vision::Blank>(command, "--blank", reader.blank, {"first", "last"},
                            "The class of the CTC blank. Default: first; Keras and TensorFlow put it last");
  command
      .add_option("--mean", reader.mean, "The model gets (pixel - mean) * scale. One number, or R,G,B. Default: 127.5")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->option_text("NUMBER");
  command.add_option("--scale", reader.scale, "One number, or R,G,B. Default: 0.00784314, which is 1/127.5")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->option_text("NUMBER");
  add_choice<vision::Layout>(command, "--layout", reader.layout, {"nchw", "nhwc", "nwhc"},
                             "The order of the input's axes. Default: found from its shape");
}

int dispatch(int argc, char** argv) {
  CLI::App app("Treadle compiles a trained model, as its framework saved it, into an engine that runs any input size.",
               "treadle");
  app.set_version_flag("--version", "treadle " TREADLE_VERSION);
  app.require_subcommand(1);
  app.footer(
      "Run 'treadle COMMAND --help' for a command's options.\nExit status: 0; 1 for a bad model or input; 2 for bad "
      "usage.");
  ModelArguments model;

  std::string path;
  CLI::App& build_command =
      add_command(app, "build", "Compile a model into an engine file, which runs on any device at any size",
                  "model.onnx -o model.treadle --precision fp16", model);
  build_command.add_option("-o", path, "The engine file to write")->required()->type_name("FILE.treadle");
  add_cut_options(build_command, model);

  CLI::App& run_command = add_command(app, "run", "Run a model on .npy files",
                                      "model.treadle --input image=line.npy --save results", model);
  add_list(run_command, "--input", model.inputs, "NAME=FILE.npy", "The value of an input, or of an interior tensor");
  add_list(run_command, "--shape", model.shapes, "NAME=SIZES", kShapeHelp);
  run_command.add_option("--save", path, "Write out_0.npy, out_1.npy, ... here")->type_name("DIR");
  add_loop_cap(run_command, model);

  BenchArguments timing;
  CLI::App& bench_command = add_command(app, "bench", "Time whole calls, on inputs that are already on the device",
                                        "model.onnx --shape image=1x1x32x64:640", model);
  add_list(bench_command, "--shape", model.shapes, "NAME=SIZES",
           "The shape of a seeded random input. A range, 64:640, draws a new size for every call");
  add_list(bench_command, "--input", model.inputs, "NAME=FILE.npy", "An input to use instead of a random one");
  bench_command.add_option("--duration", timing.seconds, "How long to run. Default: 3")
      ->check(CLI::NonNegativeNumber)
      ->option_text("SECONDS");
  bench_command.add_flag("--profile", timing.profile, "Also give the time of each kernel, with its source nodes");
  bench_command.add_flag("--json", timing.json, "Print one JSON object");
  add_loop_cap(bench_command, model);

  bool json = false;
  CLI::App& inspect_command =
      add_command(app, "inspect", "Describe a model's inputs, outputs and ops, and what would run on the host",
                  "model.onnx --device cuda", model);
  add_cut_options(inspect_command, model);
  inspect_command.add_flag("--json", json, "Print one JSON object");

  OcrArguments text;
  CLI::App& ocr_command = add_command(app, "ocr", "Read pictures with a CTC text model; prints PATH<TAB>TEXT for each",
                                      "reader.onnx lines/*.png --alphabet alphabet.txt", model);
  add_ocr_options(ocr_command, text);
  add_cut_options(ocr_command, model);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const bool is_unknown = argc > 1 && app.get_subcommands().empty();
    throw UsageError(is_unknown ? fmt::format("expected a command, found '{}'", argv[1]) : error.what());
  }
  if (build_command.parsed()) return build(model, path);
  if (run_command.parsed()) return run(model, path);
  if (bench_command.parsed()) return bench(model, timing);
  if (inspect_command.parsed()) return inspect(model, json);
  return ocr(model, text);
}

}  // namespace
}  // namespace treadle::core::cli

int main(int argc, char** argv) {
  using namespace treadle::core;
  try {
    const int status = cli::dispatch(argc, argv);
    require(std::fflush(stdout) == 0, "cannot write to standard output");
    return status;
  } catch (const cli::UsageError& error) {
    cli::print_error(fmt::format("{}\n  run 'treadle --help' for usage", error.what()));
    return 2;
  } catch (const std::bad_alloc&) {
    cli::print_error("out of memory");
  } catch (const std::exception& error) {
    cli::print_error(error.what());
  }
  return 1;
}
