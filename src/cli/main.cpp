#include <CLI/CLI.hpp>
#include <filesystem>

#include "cli/calibration.h"
#include "cli/serve.h"
#include "cli/stream/command.h"
#include "cli/terminal.h"
#include "treadle/custom_op.h"
#include "treadle/settings.h"
#include "treadle/version.h"

namespace treadle::cli {
namespace {

constexpr const char* kShapeHelp =
    "An input's shape, such as image=Nx1x32xW. A word is a dynamic dimension and 'scalar' is rank 0. Needed only where "
    "the file gives no rank, or to make a size dynamic or fix it";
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

void add_file(CLI::App& app, const std::string& flag, std::string& target, const std::string& form,
              const std::string& help) {
  app.add_option(flag, target, help)->type_name(form)->required(flag == "-o");
}

// The command line of every command but exec, whose syntax is trtexec's.
class CommandLine {
 public:
  explicit CommandLine(std::string chosen) : chosen_(std::move(chosen)) {
    app_.set_version_flag("--version", std::string("treadle ") + version());
    app_.require_subcommand(1);
    app_.footer(
        "Run 'treadle COMMAND --help' for a command's options.\nExit status: 0; 1 for a bad model or input; 2 for bad "
        "usage.");
    add_build();
    add_run();
    add_bench();
    add_inspect();
    add_compare();
    add_edit();
    add_export();
    add_image_commands();
    add_serve();
    app_.add_subcommand("exec", "Build, time and dump a model with trtexec's flags");
  }

  int dispatch(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      const bool is_unknown = argc > 1 && app_.get_subcommands().empty();
      throw UsageError(is_unknown ? fmt::format("expected a command, found '{}'", argv[1]) : error.what());
    }
    add_settings(model_.settings, settings_);
    for (const std::string& plugin : plugins_) load_plugin(plugin);
    return actions_.at(app_.get_subcommands()[0])();
  }

 private:
  CLI::App& add_command(const std::string& name, const std::string& about, const std::string& example,
                        std::function<int()> action) {
    CLI::App& command = *app_.add_subcommand(name, about);
    actions_[&command] = std::move(action);
    command.footer("Example:\n  treadle " + name + " " + example);
    command
        .add_option("MODEL", model_.path,
                    "An .onnx, .pb, .h5, .keras or .uff file, a SavedModel folder, or a .treadle engine")
        ->required()
        ->type_name("");
    add_list(command, "--output", model_.outputs, "NAME",
             "A tensor to return, perhaps an interior one. Default: the model's outputs");
    command.add_option("--signature", model_.signature, "The signature of a SavedModel to use")->type_name("NAME");
    add_choice<Device>(command, "--device", model_.options.device, device_names(),
                       "Where to run. Default: auto, a GPU if there is one. 'reference' is slow and exact");
    add_choice<Precision>(command, "--precision", model_.options.precision, precision_names(),
                          "How to compute; inputs and outputs keep their types. Default: an engine's own, or fp32");
    add_list(command, "--keep-fp32", model_.options.keep_fp32, "NODE",
             "A source node that computes in fp32 whatever the precision");
    command.add_option("--threads", model_.options.threads, "CPU threads. Default: as many as the process may use")
        ->check(CLI::Range(1, 1024))
        ->option_text("N");
    add_list(command, "--plugin", plugins_, "LIBRARY", "A shared library of custom ops and parsers");
    return command;
  }

  void add_cut_options(CLI::App& command) {
    add_list(command, "--input", model_.inputs, "NAME", kInputHelp);
    add_list(command, "--shape", model_.shapes, "NAME=SIZES", kShapeHelp);
  }

  void add_random_inputs(CLI::App& command, const std::string& more_help = {}) {
    add_list(command, "--shape", model_.shapes, "NAME=SIZES", "The shape of a seeded random input" + more_help);
    add_list(command, "--input", model_.inputs, "NAME=FILE.npy", "An input to use instead of a random one");
    add_loop_cap(command);
  }

  void add_loop_cap(CLI::App& command) {
    command
        .add_option("--max-loop-trips", model_.options.max_loop_trips,
                    "Stop with an error when a loop runs longer than this")
        ->check(CLI::PositiveNumber)
        ->option_text("N");
  }

  void add_image_settings(CLI::App& command) {
    // Giving these to every command would add a millisecond to each start.
    if (command.get_name() != chosen_) return;
    constexpr const char* kGroup = "Settings for images";
    for (const SettingInfo& key : known_settings()) {
      const std::string name(key.name);
      const auto set = [this, name](const std::string& value) { settings_.push_back(name + "=" + value); };
      command.add_option_function<std::string>("--" + name, set, std::string(key.help))
          ->option_text(std::string(key.form))
          ->group(kGroup);
    }
    command
        .add_option_function<Words>(
            "--set", [this](const Words& all) { settings_.insert(settings_.end(), all.begin(), all.end()); },
            "Any of these, or one for a class (threshold.3=0.6), or a plugin's (user.KEY=VALUE)")
        ->allow_extra_args(false)
        ->option_text("KEY=VALUE")
        ->group(kGroup);
  }

  void add_calibration(CLI::App& command) {
    CalibrationOptions& options = calibration_.options;
    add_file(command, "--calibrate", calibration_.path, "PATH",
             "For int8 or fp8: images, .npy or .npz files, a folder of them, or a TensorRT calibration cache");
    add_choice<RangeMethod>(command, "--calibration-method", options.method, range_method_names(),
                            "How to cut an activation's range. Default: whichever gives the least error");
    command.add_option("--percentile", options.percentile, "For that method. Default: 99.99")->option_text("NUMBER");
    command
        .add_option_function<double>(
            "--max-error", [&options](double value) { options.max_error = value; },
            "Layers stay in floats until the outputs' relative error is within this. Default: 0.03, or 0.1 for fp8")
        ->option_text("NUMBER");
    for (const char* flag : {"--calibration-method", "--percentile", "--max-error"})
      command.get_option(flag)->needs("--calibrate");
  }

  bool is_calibrating() const { return app_.get_subcommands()[0]->count("--calibrate") > 0; }

  void add_build() {
    CLI::App& command = add_command(
        "build", "Compile a model into an engine file, which runs on any device at any size",
        "model.onnx -o model.treadle --precision fp16",
        [this] { return is_calibrating() ? build_calibrated(model_, calibration_, path_) : build(model_, path_); });
    add_file(command, "-o", path_, "FILE.treadle", "The engine file to write");
    add_calibration(command);
    add_cut_options(command);
    add_image_settings(command);
  }

  void add_run() {
    CLI::App& command =
        add_command("run", "Run a model on .npy files, or on a time series in CSV",
                    "model.treadle --input x=sensors.csv --format csv", [this] {
                      if (stream_.is_stream) return run_stream(model_, run_, stream_);
                      return stream_.window > 0 ? run_windows(model_, run_, stream_.window) : run(model_, run_);
                    });
    add_list(command, "--input", model_.inputs, "NAME=FILE",
             "The value of an input or of an interior tensor: .npy, or .csv with a row for each step");
    add_list(command, "--shape", model_.shapes, "NAME=SIZES", kShapeHelp);
    command
        .add_option("--columns", run_.columns,
                    "Of the first CSV file, by header or by number from 1. Default: all that hold numbers")
        ->allow_extra_args(false)
        ->delimiter(',')
        ->option_text("A,B,...");
    command.add_option("--format", run_.format, "Of what is printed. Default: text, the first values of each output")
        ->check(CLI::IsMember({"text", "csv", "json"}))
        ->option_text("text|csv|json");
    add_file(command, "--save", run_.save_folder, "DIR", "Write out_0.npy, out_1.npy, ... here");
    add_stream_flags(command);
    add_loop_cap(command);
  }

  void add_stream_flags(CLI::App& command) {
    CLI::Option* stream =
        command
            .add_flag("--stream", stream_.is_stream,
                      "Follow standard input, or a CSV file as it grows, and print a row for each step")
            ->excludes("--save");
    command.add_option("--id-column", stream_.id_column, "The column that says which stream a row belongs to")
        ->needs(stream)
        ->option_text("NAME");
    command.add_option("--state", stream_.state, "Keep the streams' state here, and resume from it")
        ->needs(stream)
        ->option_text("FILE");
    command
        .add_option("--window", stream_.window, "Run on every N rows in a row of one series, and print a row for each")
        ->check(CLI::PositiveNumber)
        ->excludes(stream)
        ->excludes("--save")
        ->option_text("N");
  }

  void add_bench() {
    CLI::App& command = add_command("bench", "Time whole calls, on inputs that are already on the device",
                                    "model.onnx --shape image=1x1x32x64:640", [this] { return bench(model_, bench_); });
    add_random_inputs(command, ". A range, 64:640, draws a new size for every call");
    command.add_option("--duration", bench_.seconds, "How long to run. Default: 3")
        ->check(CLI::NonNegativeNumber)
        ->option_text("SECONDS");
    command.add_flag("--profile", bench_.profile,
                     "Also give the slowest kernels, with their source nodes, and totals by op");
    command.add_flag("--json", bench_.json, "Print one JSON object");
  }

  void add_inspect() {
    CLI::App& command = add_command("inspect", "Describe a model's inputs, outputs and ops, or draw its graphs",
                                    "model.onnx --html model.html", [this] { return inspect(model_, inspect_); });
    add_cut_options(command);
    command.add_flag("--json", inspect_.json, "Print one JSON object");
    add_file(command, "--html", inspect_.html, "FILE", "Write a page with the source, optimised and fused graphs");
    command
        .add_flag("--profile", inspect_.profile,
                  "Colour the page by time, on random inputs of the sizes that --shape gives")
        ->needs("--html");
  }

  void add_compare() {
    CLI::App& command = add_command(
        "compare", "Check results against saved tensors or another device, and find the first node that diverges",
        "model.onnx --input x=x.npy --precision fp16", [this] {
          return is_calibrating() ? compare_calibrated(model_, calibration_, compare_) : compare(model_, compare_);
        });
    add_calibration(command);
    add_random_inputs(command);
    add_list(command, "--expect", compare_.expected, "NAME=FILE.npy",
             "The framework's value of an output or of an interior tensor");
    add_file(command, "--expect-dir", compare_.expected_folder, "DIR",
             "The same for every output, as out_0.npy, out_1.npy, ...");
    add_choice<Device>(command, "--against-device", compare_.device, device_names(),
                       "Default: cpu for a GPU, and otherwise reference");
    add_choice<Precision>(command, "--against-precision", compare_.precision, precision_names(), "Default: fp32");
    command
        .add_option_function<double>(
            "--tolerance", [this](double value) { compare_.tolerance = value; },
            "On the error's norm over the answer's. Default: from 1e-4 to 0.2, by precision")
        ->check(CLI::NonNegativeNumber)
        ->option_text("NUMBER");
  }

  void add_edit() {
    CLI::App& command =
        add_command("edit", "Cut a model and change its inputs and outputs",
                    "model.pb -o model.onnx --bind keep_prob=1 --transpose image=0,3,1,2 --rename image=x",
                    [this] { return edit(model_, edit_, path_); });
    add_file(command, "-o", path_, "FILE", "The .treadle or .onnx file to write");
    add_cut_options(command);
    add_list(command, "--bind", edit_.bindings, "NAME=VALUE",
             "Make an input a constant: a .npy file, or one number for every element");
    add_list(command, "--transpose", edit_.transposes, "NAME=ORDER",
             "Give an input or an output its axes in this order, such as 0,2,3,1");
    add_list(command, "--rename", edit_.renames, "OLD=NEW",
             "Rename an input or an output; the other options take the old name");
  }

  void add_export() {
    CLI::App& command = add_command(
        "export", "Write the optimised model as standard ONNX, with its cells as LSTM and GRU ops",
        "frozen.pb -o model.onnx", [this] {
          return is_calibrating() ? export_calibrated(model_, calibration_, path_) : export_onnx(model_, path_);
        });
    add_calibration(command);
    add_image_settings(command);
    add_file(command, "-o", path_, "FILE.onnx", "The file to write");
    add_cut_options(command);
  }

  void add_serve() {
    CLI::App& command = add_command("serve", "Serve models over HTTP and gRPC on 127.0.0.1, from NVIDIA's Triton",
                                    "reader.onnx detector.pb --http-port 8000", [this] {
                                      serve_.plugins = plugins_;
                                      return serve(model_, serve_);
                                    });
    command.add_option("MORE", serve_.more_models, "Further models. Each is served under its file's name")
        ->type_name("");
    for (const auto& [name, port] :
         {std::pair("http", &serve_.http_port), {"grpc", &serve_.grpc_port}, {"metrics", &serve_.metrics_port}})
      command.add_option(fmt::format("--{}-port", name), *port, fmt::format("Default: {}", *port))
          ->check(CLI::Range(1, 65535))
          ->option_text("N");
    command.add_option("--instances", serve_.instances, "Calls of each model that may run at once. Default: 1")
        ->check(CLI::Range(1, 1024))
        ->option_text("N");
    command.add_flag("--stream", serve_.stream, "Carry the state of each sequence id from request to request");
    add_file(command, "--repository", serve_.repository, "DIR",
             "Write the model repository into this new folder, and keep it");
    add_file(command, "--server", serve_.server, "PATH", "The tritonserver program. Default: that of nvidia-pytriton");
    add_cut_options(command);
    add_loop_cap(command);
    add_image_settings(command);
  }

  CLI::App& add_image_command(ImageArguments::Task task, const std::string& name, const std::string& about,
                              const std::string& example) {
    CLI::App& command = add_command(name, about, example, [this, task] { return read_images(task, model_, images_); });
    command
        .add_option("IMAGE", images_.paths, "Images (PNG, JPEG, TIFF, BMP, WebP or PDF), folders of them, and videos")
        ->required()
        ->type_name("");
    command.add_flag("--json", images_.json, "Print JSON Lines: one object for each image");
    add_file(command, "--draw", images_.draw_target, "DIR|VIDEO",
             "Write annotated images here, or a video such as out.webm");
    add_cut_options(command);
    add_image_settings(command);
    return command;
  }

  // A setting is for the last model before it, or for the first if it comes before them all.
  static void add_stages(CLI::App& command, std::vector<ImageArguments::Stage>& stages, const std::string& flag,
                         const std::string& setting_flag, const std::string& help) {
    const auto add_model = [&stages](const std::string& path) {
      if (stages.empty() || !stages.back().path.empty()) stages.emplace_back();
      stages.back().path = path;
    };
    const auto add_setting = [&stages](const std::string& setting) {
      (stages.empty() ? stages.emplace_back() : stages.back()).settings.push_back(setting);
    };
    command.add_option_function<std::string>(flag, add_model, help)->type_name("MODEL")->trigger_on_parse();
    command.add_option_function<std::string>(setting_flag, add_setting, "A setting of that model")
        ->type_name("KEY=VALUE")
        ->trigger_on_parse();
  }

  void add_image_commands() {
    using enum ImageArguments::Task;
    CLI::App& reading = add_image_command(ocr, "ocr", "Read text with a CTC model; prints PATH<TAB>TEXT for each line",
                                          "reader.onnx lines/*.png --alphabet alphabet.txt");
    add_stages(reading, images_.stages, "--detector", "--detector-set",
               "Finds the lines of whole pages; a further one looks in its boxes. Without it, each image is one line");
    add_stages(reading, images_.angle, "--angle", "--angle-set", "Tells the detector's lines that are upside down");
    CLI::App& finding = add_image_command(
        detect, "detect", "Find objects; prints PATH, LABEL, SCORE, LEFT, TOP, RIGHT and BOTTOM for each",
        "ssd.pb street.mp4 --labels labels.pbtxt --threshold 0.5 --draw out");
    add_stages(finding, images_.stages, "--then,--second", "--then-set,--second-set",
               "Looks in each box that has been found. Repeat it for more stages");
    for (CLI::App* command : {&reading, &finding})
      command->add_flag("--track", images_.tracks, "Follow boxes through videos, and print each object once, as voted");
    add_image_command(classify, "classify", "Classify images; prints PATH, LABEL and SCORE",
                      "resnet.onnx photos --labels labels.txt --top 5");
  }

  CLI::App app_{"Treadle compiles a trained model, as its framework saved it, into an engine that runs any input size.",
                "treadle"};
  std::string chosen_;
  std::map<const CLI::App*, std::function<int()>> actions_;
  ModelArguments model_;
  std::string path_;
  Words plugins_, settings_;
  RunArguments run_;
  StreamArguments stream_;
  BenchArguments bench_;
  InspectArguments inspect_;
  CompareArguments compare_;
  CalibrationArguments calibration_;
  EditArguments edit_;
  ImageArguments images_;
  ServeArguments serve_;
};

int dispatch(int argc, char** argv) {
  const Words words(argv, argv + argc);
  if (std::filesystem::path(words.at(0)).filename() == "trtexec")
    return exec(words[0], {words.begin() + 1, words.end()});
  if (argc > 1 && words[1] == "exec") return exec(words[0] + " exec", {words.begin() + 2, words.end()});
  return CommandLine(argc > 1 ? words[1] : "").dispatch(argc, argv);
}

}  // namespace
}  // namespace treadle::cli

int main(int argc, char** argv) {
  namespace cli = treadle::cli;
  try {
    const int status = cli::dispatch(argc, argv);
    cli::require(std::fflush(stdout) == 0, "cannot write to standard output");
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
