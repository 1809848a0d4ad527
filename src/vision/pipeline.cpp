#include <future>

#include "vision/frames.h"
#include "vision/stage.h"

namespace treadle {

using core::vision::image_view;

struct Pipeline::State {
  void add_parts(const core::View& image, Findings& findings) {
    if (!second) return;
    std::vector<Corners> regions;
    for (const Finding& finding : findings)
      if (finding.box) regions.push_back(*finding.box);
    std::vector<Findings> parts = second->run(image, regions);
    auto next = parts.begin();
    for (Finding& finding : findings)
      if (finding.box) finding.parts = std::move(*next++);
  }

  core::vision::Stage first;
  std::optional<core::vision::Stage> second;
};

Engine with_settings(const Engine& engine, const Settings& settings) {
  using api::Access;
  return Access::engine(Access::compiled(engine), core::vision::merged_settings(Access::settings(engine), settings));
}

Pipeline::Pipeline(const Engine& first, const std::optional<Engine>& second)
    : state_(new State{core::vision::Stage(first)}) {
  if (second) state_->second.emplace(*second);
}

Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&&) noexcept = default;
Pipeline::~Pipeline() = default;

Findings Pipeline::run(const Tensor& image) {
  Findings findings = state_->first.run(image_view(image));
  state_->add_parts(image_view(image), findings);
  return findings;
}

std::vector<Findings> Pipeline::run(const Tensor& image, std::span<const Corners> regions) {
  std::vector<Findings> all = state_->first.run(image_view(image), regions);
  for (Findings& findings : all) state_->add_parts(image_view(image), findings);
  return all;
}

void Pipeline::run_files(const std::vector<std::string>& paths, const std::function<void(const Frame&)>& consume) {
  core::vision::FrameReader reader(paths);
  for (std::optional<Frame> frame = reader.next(); frame;) {
    std::future<std::optional<Frame>> next = std::async(std::launch::async, [&] { return reader.next(); });
    try {
      if (frame->error.empty()) frame->findings = run(frame->picture);
    } catch (const Error& error) {
      frame->error =
          fmt::format("{}{}: {}", frame->path, frame->index ? fmt::format("#{}", *frame->index) : "", error.what());
    }
    consume(*frame);
    frame = next.get();
  }
}

}  // namespace treadle
