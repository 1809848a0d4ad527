#include "cli/results.h"

#include <cmath>

#include "cli/csv.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "treadle/findings_json.h"
#include "treadle/image.h"

namespace treadle::cli {
namespace {

using Task = ImageArguments::Task;

void add_lines(const Finding& box, int64_t track, Findings& lines) {
  for (const Finding& part : box.parts) {
    if (part.box)
      add_lines(part, track, lines);
    else if (part.class_id < 0 && !part.text.empty())
      lines.push_back({.text = part.text, .score = part.score, .box = box.box, .track = track});
  }
}

std::string texts_inside(const Finding& finding) {
  std::string text;
  for (const Finding& part : finding.parts) text += "\t" + tsv_cell(part.text) + texts_inside(part);
  return text;
}

void print_line(const Json& head, const Findings& findings) {
  std::string line = json_text(head);
  line.pop_back();
  print(stdout, fmt::format("{},\"findings\":{}}}\n", line, to_json(findings)));
}

}  // namespace

Findings Results::shown(const Findings& findings) const {
  if (task_ != Task::ocr || images_.stages.empty()) return findings;
  Findings lines;
  for (const Finding& box : findings) add_lines(box, box.track, lines);
  return lines;
}

void Results::print(const Frame& frame, const Findings& shown) const {
  if (images_.json) {
    Json head = {{"path", frame.path}};
    if (frame.page) head["page"] = *frame.page;
    if (frame.index) head["frame"] = *frame.index;
    if (frame.index) head["source"] = frame.source;
    if (frame.seconds) head["seconds"] = std::round(*frame.seconds * 1e6) / 1e6;
    return print_line(head, shown);
  }
  if (!images_.tracks) cli::print(stdout, as_text(tsv_cell(name_of(frame)), shown));
}

void Results::print(const Track& track) const {
  const Findings findings = shown({track.finding});
  if (images_.json) {
    print_line({{"path", track.path},
                {"source", track.source},
                {"track", track.finding.track},
                {"first_frame", track.first_frame},
                {"last_frame", track.last_frame}},
               findings);
  } else {
    const std::string name = fmt::format("{}#{}-{}", track.path, track.first_frame, track.last_frame);
    cli::print(stdout, as_text(fmt::format("{}\t{}", tsv_cell(name), track.finding.track), findings));
  }
  std::fflush(stdout);
}

std::string Results::as_text(const std::string& prefix, const Findings& findings) const {
  std::string text;
  for (const Finding& finding : findings) {
    text += prefix + "\t" + tsv_cell(finding.text);
    if (task_ != Task::ocr) text += fmt::format("\t{:.4f}", finding.score);
    if (task_ != Task::ocr && finding.box)
      for (const float edge : bounds_of(*finding.box)) text += fmt::format("\t{:.1f}", edge);
    text += texts_inside(finding) + "\n";
  }
  return text;
}

}  // namespace treadle::cli
