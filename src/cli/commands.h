#pragma once

#include "cli/arguments.h"

// Each returns the exit status, or throws.
namespace treadle::cli {

struct RunArguments {
  std::string save_folder, format = "text";
  Words columns;
};

struct BenchArguments {
  double seconds = 3;
  bool profile = false, json = false;
};

struct InspectArguments {
  bool json = false, profile = false;
  std::string html;
};

struct CompareArguments {
  Words expected;
  std::string expected_folder;
  std::optional<Device> device;
  Precision precision = Precision::fp32;
  std::optional<double> tolerance;
};

struct EditArguments {
  Words renames, bindings, transposes;
};

struct ImageArguments {
  enum class Task : uint8_t { ocr, detect, classify };
  struct Stage {
    std::string path;
    Words settings;
  };
  Words paths;
  std::vector<Stage> stages;  // before ocr's model, or after detect's
  std::vector<Stage> angle;
  std::string draw_target;
  bool json = false, tracks = false;
};

int build(const ModelArguments& arguments, const std::string& engine_path);
int edit(const ModelArguments& arguments, const EditArguments& edits, const std::string& path);
int export_onnx(const ModelArguments& arguments, const std::string& path);
int run(const ModelArguments& arguments, const RunArguments& run);
int bench(const ModelArguments& arguments, const BenchArguments& bench);
int inspect(const ModelArguments& arguments, const InspectArguments& inspect);
int compare(const ModelArguments& arguments, const CompareArguments& compare);
int read_images(ImageArguments::Task task, const ModelArguments& arguments, const ImageArguments& images);
// `words` are trtexec's flags.
int exec(const std::string& program, const Words& words);

}  // namespace treadle::cli
