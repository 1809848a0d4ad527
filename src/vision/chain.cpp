#include "vision/chain.h"

#include "cpu/machine.h"
#include "vision/image.h"
#include "vision/page_reader.h"
#include "vision/reading_order.h"

namespace treadle::core::vision {
namespace {

int threads_of(const std::vector<treadle::Engine>& engines) {
  require(!engines.empty(), "a pipeline needs at least one engine");
  int most = 1;
  for (const treadle::Engine& engine : engines) {
    const int threads = api::Access::compiled(engine)->options.threads;
    most = std::max(most, threads > 0 ? threads : cpu::usable_cores());
  }
  return most;
}

}  // namespace

Chain::Chain(const std::vector<treadle::Engine>& engines) : cores_(threads_of(engines)) {
  for (const treadle::Engine& engine : engines) stages_.emplace_back(engine, cores_);
  for (size_t i = 0; stages_.size() > 1 && i < stages_.size(); ++i)
    require(!has_parser(i, "angle") || (i > 0 && stages_[i - 1].finds_boxes() && has_parser(i + 1, "ctc")),
            "expected the angle model between a detector and a reader of text, found it as stage {} of {}", i + 1,
            stages_.size());
}

bool Chain::has_parser(size_t stage, std::string_view name) const {
  return stage < stages_.size() && stages_[stage].settings().text("parser") == name;
}

void Chain::run_stage(size_t stage, std::span<const Target> targets) {
  std::vector<Crop> crops;
  for (const Target& target : targets) crops.push_back({target.image, target.finding->box});
  std::vector<Findings> found = stages_[stage].run(crops);
  for (size_t i = 0; i < found.size(); ++i) std::ranges::move(found[i], std::back_inserter(targets[i].finding->parts));
}

void Chain::run_from(size_t stage, std::span<const Target> targets) {
  if (stage == stages_.size()) return;
  run_stage(stage, targets);
  run_after(stage, targets);
}

void Chain::run_after(size_t stage, std::span<const Target> targets) {
  if (!stages_[stage].finds_boxes()) return run_from(stage + 1, targets);
  size_t next = stage + 1;
  Stage* angle = has_parser(next, "angle") ? &stages_[next++] : nullptr;
  const bool finds_text = has_parser(stage, "db");
  if (has_parser(next, "ctc") && (angle || finds_text) && stages_[stage].settings().text("turn") != "none") {
    std::vector<Page> pages;
    for (const Target& target : targets) pages.push_back({target.image, &target.finding->parts});
    read_turned_lines(pages, angle, stages_[next++]);
    if (finds_text)
      for (const Page& page : pages) sort_for_reading(*page.lines);
  }
  std::vector<Target> inside;
  for (const Target& target : targets)
    for (Finding& part : target.finding->parts)
      if (part.box) inside.push_back({target.image, &part});
  run_from(next, inside);
}

void run_each_or_all(std::span<Frame> frames, const std::function<void(std::span<Frame* const>)>& run) {
  std::vector<Frame*> good;
  for (Frame& frame : frames)
    if (frame.error.empty()) good.push_back(&frame);
  try {
    if (!good.empty()) run(good);
  } catch (const Misread&) {  // the settings are wrong, so every other frame would be too
    throw;
  } catch (const Error& error) {
    if (good.size() == 1) {
      good[0]->error = fmt::format("{}: {}", name_of(*good[0]), error.what());
      return;
    }
    for (Frame* frame : good) run_each_or_all({frame, 1}, run);
  }
}

void with_targets(std::span<Frame* const> frames, const std::function<void(std::span<const Target>)>& step) {
  Findings wholes(frames.size());
  std::vector<Target> targets;
  for (size_t i = 0; i < frames.size(); ++i) {
    wholes[i].parts = frames[i]->findings;
    targets.push_back({Image::of(frames[i]->picture), &wholes[i]});
  }
  step(targets);
  for (size_t i = 0; i < frames.size(); ++i) frames[i]->findings = std::move(wholes[i].parts);
}

}  // namespace treadle::core::vision
