#include "vision/file_run.h"
#include "vision/image.h"
#include "vision/source_run.h"

namespace treadle {

struct Pipeline::State : core::vision::Chain {
  using Chain::Chain;
};

Engine with_settings(const Engine& engine, const Settings& settings) {
  using api::Access;
  return Access::engine(Access::compiled(engine), core::vision::merged_settings(Access::settings(engine), settings));
}

Pipeline::Pipeline(const Engine& first, const std::optional<Engine>& second)
    : Pipeline(second ? std::vector{first, *second} : std::vector{first}) {}
Pipeline::Pipeline(const std::vector<Engine>& stages) : state_(std::make_unique<State>(stages)) {}
Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&&) noexcept = default;
Pipeline::~Pipeline() = default;

Findings Pipeline::run(const Tensor& image) { return std::move(run_many(std::array{Region{image}})[0]); }

std::vector<Findings> Pipeline::run(const Tensor& image, std::span<const Corners> regions) {
  std::vector<Region> all;
  for (const Corners& box : regions) all.push_back({image, box});
  return run_many(all);
}

std::vector<Findings> Pipeline::run_many(std::span<const Region> regions) {
  using core::vision::Image;
  std::map<Image::Key, core::Tensor> converted;
  Findings wholes(regions.size());
  std::vector<core::vision::Target> targets;
  for (size_t i = 0; i < regions.size(); ++i) {
    wholes[i].box = regions[i].box;
    Image image = Image::of(regions[i].image, regions[i].nv12);
    if (image.is_nv12() && !state_->takes_nv12()) {
      core::Tensor& rgb = converted[image.key()];
      if (!rgb) rgb = image.to_rgb();
      image = {rgb, core::PixelFormat::rgb};
    }
    targets.push_back({image, &wholes[i]});
  }
  state_->run(targets);
  std::vector<Findings> found;
  for (Finding& whole : wholes) found.push_back(std::move(whole.parts));
  return found;
}

void Pipeline::run_files(const std::vector<std::string>& paths, const std::function<void(const Frame&)>& consume) {
  core::vision::run_files(*state_, paths, consume);
}

void Pipeline::run_sources(const std::vector<std::string>& paths, const std::function<void(const Frame&)>& consume,
                           const std::function<void(const Track&)>& conclude) {
  core::require(!conclude || state_->finds_boxes(),
                "expected a first model that finds boxes to track, found one that does not");
  core::vision::run_sources(*state_, paths, consume, conclude);
}

}  // namespace treadle
