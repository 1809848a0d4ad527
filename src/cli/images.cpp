// The commands that take images: ocr, detect and classify.
#include <algorithm>
#include <cmath>
#include <filesystem>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "treadle/image.h"
#include "treadle/settings.h"

namespace treadle::cli {
namespace {

using Task = ImageArguments::Task;

// The command decides the parser, unless the user or the engine has.
Engine with_parser(const Engine& engine, Task task, const std::string& path) {
  if (settings_of(engine).contains("parser")) return engine;
  if (task != Task::detect) return with_settings(engine, {{"parser", task == Task::ocr ? "ctc" : "classes"}});
  const std::string found = parser_of(engine);
  require(found != "classes" && found != "ctc", "{}: expected a model that finds boxes, found one for 'treadle {}'",
          path, found == "ctc" ? "ocr" : "classify");
  return engine;
}

Pipeline make_pipeline(Task task, const ModelArguments& arguments, const ImageArguments& images) {
  const Engine engine = with_parser(arguments.build(), task, arguments.path);
  if (images.other_model.empty()) return Pipeline(engine);
  ModelArguments other{.path = images.other_model, .options = arguments.options};
  other.options.keep_fp32.clear();
  add_settings(other.settings, images.other_settings);
  return task == Task::ocr ? Pipeline(with_parser(other.build(), Task::detect, other.path), engine)
                           : Pipeline(engine, other.build());
}

// Each box takes the text that was read in it, and goes if there is none.
Findings lines_of(const Findings& boxes) {
  Findings lines;
  for (const Finding& box : boxes)
    if (!box.parts.empty() && !box.parts[0].text.empty())
      lines.push_back({box.parts[0].text, -1, box.parts[0].score, box.box});
  return lines;
}

Json as_json(const Findings& findings) {
  const auto rounded = [](float value, double steps) { return std::round(value * steps) / steps; };
  Json list = Json::array();
  for (const Finding& finding : findings) {
    Json item = {{"text", finding.text}, {"score", rounded(finding.score, 1e6)}};
    if (finding.class_id >= 0) item["class"] = finding.class_id;
    if (finding.box) {
      for (const float edge : bounds_of(*finding.box)) item["box"].push_back(rounded(edge, 100));
      for (const Point& corner : *finding.box)
        item["corners"].push_back({rounded(corner.x, 100), rounded(corner.y, 100)});
    }
    if (!finding.parts.empty()) item["parts"] = as_json(finding.parts);
    list.push_back(std::move(item));
  }
  return list;
}

// So that it stays one field of one line.
std::string field(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\n' || c == '\r'; }, ' ');
  return text;
}

std::string as_text(Task task, const Frame& frame, const Findings& findings) {
  const std::string source = field(frame.index ? fmt::format("{}#{}", frame.path, *frame.index) : frame.path);
  std::string text;
  for (const Finding& finding : findings) {
    text += source + "\t" + field(finding.text);
    if (task != Task::ocr) text += fmt::format("\t{:.4f}", finding.score);
    if (task != Task::ocr && finding.box)
      for (const float edge : bounds_of(*finding.box)) text += fmt::format("\t{:.1f}", edge);
    for (const Finding& part : finding.parts) text += "\t" + field(part.text);
    text += "\n";
  }
  return text;
}

// Names annotated images after their sources, and never writes over one of those or over an earlier result.
class Gallery {
 public:
  explicit Gallery(std::string folder) : folder_(std::move(folder)) {
    if (!folder_.empty()) make_folder(folder_);
  }

  void add(const Frame& frame, const Findings& findings) {
    if (folder_.empty()) return;
    const std::string stem = std::filesystem::path(frame.path).stem().string();
    const int repeats = frame.index.value_or(0) == 0 ? ++repeats_[stem] : repeats_[stem];
    const std::string name = fmt::format("{}{}{}.annotated.png", stem, repeats > 1 ? fmt::format("~{}", repeats) : "",
                                         frame.index ? fmt::format("-{:06}", *frame.index) : "");
    write_picture(folder_ + "/" + name, draw(frame.picture, findings));
  }

 private:
  std::string folder_;
  std::map<std::string, int> repeats_;
};

}  // namespace

int read_images(Task task, const ModelArguments& arguments, const ImageArguments& images) {
  const Progress shown;
  Pipeline pipeline = make_pipeline(task, arguments, images);
  Gallery gallery(images.draw_folder);
  int status = 0;
  int64_t count = 0;
  pipeline.run_files(images.paths, [&](const Frame& frame) {
    progress(fmt::format("{} images", ++count));
    if (!frame.error.empty()) {
      status = 1;
      return print_error(frame.error);
    }
    const Findings findings =
        task == Task::ocr && !images.other_model.empty() ? lines_of(frame.findings) : frame.findings;
    Json report = {{"path", frame.path}};
    if (frame.index) report["frame"] = *frame.index;
    if (images.json) report["findings"] = as_json(findings);
    print(stdout, images.json ? json_text(report) + "\n" : as_text(task, frame, findings));
    gallery.add(frame, findings);
  });
  return status;
}

}  // namespace treadle::cli
