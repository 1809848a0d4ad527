// The commands that take images: ocr, detect and classify.
#include <algorithm>

#include "cli/drawings.h"
#include "cli/results.h"
#include "cli/terminal.h"

namespace treadle::cli {
namespace {

using Task = ImageArguments::Task;

Engine build_stage(const ImageArguments::Stage& stage, const Options& options, const Settings& role) {
  require(!stage.path.empty(), "the setting {} is for a model that was not given", joined(stage.settings));
  ModelArguments model{.path = stage.path, .options = options, .settings = role};
  model.options.keep_fp32.clear();
  add_settings(model.settings, stage.settings);
  return model.build();
}

// The command's own model is ocr's last stage, and the others' first.
Pipeline make_pipeline(Task task, const ModelArguments& arguments, const ImageArguments& images) {
  const std::string name = task == Task::ocr ? "ocr" : task == Task::detect ? "detect" : "classify";
  std::vector<Engine> engines{with_settings(arguments.build(), {{"task", name}})};
  for (const ImageArguments::Stage& stage : images.stages)
    engines.push_back(
        build_stage(stage, arguments.options, task == Task::ocr ? Settings{{"task", "detect"}} : Settings()));
  for (const ImageArguments::Stage& angle : images.angle)
    engines.push_back(build_stage(angle, arguments.options, {{"parser", "angle"}}));
  if (task == Task::ocr) std::ranges::rotate(engines, engines.begin() + 1);
  return Pipeline(engines);
}

}  // namespace

int read_images(Task task, const ModelArguments& arguments, const ImageArguments& images) {
  const Progress shown;
  const bool is_side_by_side =
      images.tracks || (images.paths.size() > 1 && std::ranges::all_of(images.paths, is_video));
  Drawings drawings(images.draw_target, images.paths, is_side_by_side ? images.paths.size() : 1);
  Pipeline pipeline = make_pipeline(task, arguments, images);
  const Results results(task, images);
  int status = 0;
  int64_t count = 0;
  const auto consume = [&](const Frame& frame) {
    progress(fmt::format("{} images", ++count));
    if (!frame.error.empty()) {
      status = 1;
      return print_error(frame.error);
    }
    const Findings findings = results.shown(frame.findings);
    results.print(frame, findings);
    // A video may be live, and whoever reads this may be waiting.
    if (frame.index) std::fflush(stdout);
    drawings.add(frame, findings);
  };
  std::function<void(const Track&)> conclude;
  if (images.tracks) conclude = [&](const Track& track) { results.print(track); };
  if (is_side_by_side)
    pipeline.run_sources(images.paths, consume, conclude);
  else
    pipeline.run_files(images.paths, consume);
  drawings.finish();
  return status;
}

}  // namespace treadle::cli
