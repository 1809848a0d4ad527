#pragma once

#include <algorithm>
#include <deque>

#include "vision/stage.h"

namespace treadle::core::vision {

// A box of an image, or all of it if the finding has none, whose parts are to be found.
struct Target {
  Image image;
  Finding* finding;
};

// A pipeline's stages. Each runs once for all the targets together. Thread-safe.
class Chain {
 public:
  explicit Chain(const std::vector<treadle::Engine>& engines);

  void run(std::span<const Target> targets) { run_from(0, targets); }
  // The two halves of run(), for a tracker to choose between them: the first stage, and the others on its boxes.
  void find(std::span<const Target> targets) { run_stage(0, targets); }
  void look_inside(std::span<const Target> targets) { run_after(0, targets); }

  bool finds_boxes() const { return stages_[0].finds_boxes(); }
  bool takes_nv12() const { return std::ranges::all_of(stages_, &Stage::preprocesses_on_device); }
  Cores& cores() { return cores_; }
  // How many pixels of images are worth gathering for one run.
  int64_t batch_pixels() const { return stages_[0].batch_pixels(); }

 private:
  void run_stage(size_t stage, std::span<const Target> targets);
  void run_from(size_t stage, std::span<const Target> targets);
  void run_after(size_t stage, std::span<const Target> targets);
  bool has_parser(size_t stage, std::string_view name) const;

  Cores cores_;
  std::deque<Stage> stages_;
};

// Calls run(frames) for those that have no error yet. If that throws, it is called for each alone, so that only the
// frame that is to blame gets the error.
void run_each_or_all(std::span<Frame> frames, const std::function<void(std::span<Frame* const>)>& run);
// Gives the frames what `step` leaves as the parts of their targets, which start as their findings.
void with_targets(std::span<Frame* const> frames, const std::function<void(std::span<const Target>)>& step);

}  // namespace treadle::core::vision
