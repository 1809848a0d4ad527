#include "vision/source_run.h"

#include <thread>
#include <utility>

#include "treadle/video.h"
#include "vision/frames.h"

namespace treadle::core::vision {
namespace {

// Further files wait for their turn. Streams cannot wait, so they do not count.
constexpr int kMostOpenFiles = 16;
constexpr std::chrono::milliseconds kStreamPause{2};

struct Source {
  std::string path;
  bool is_stream;
  FrameReader reader;
  std::optional<Tracker> tracker;
  std::string tracked_path;  // a video's, or else the source's own, whose images are one sequence
};

class SourceRun {
 public:
  SourceRun(Chain& chain, std::span<const std::string> paths, const std::function<void(const Track&)>& conclude)
      : chain_(chain), conclude_(conclude) {
    for (size_t i = 0; i < paths.size(); ++i)
      sources_.push_back({paths[i], is_stream(paths[i]), FrameReader(paths.subspan(i, 1), static_cast<int64_t>(i))});
    for (size_t i = 0; i < paths.size(); ++i) open_.push_back(static_cast<int64_t>(i));
  }

  void consume_all(const std::function<void(const Frame&)>& consume) {
    while (!open_.empty()) {
      std::vector<Frame> frames = gather();
      if (conclude_) {
        run_tracked(frames);
      } else {
        run_step(frames, &Chain::run);
      }
      for (const Frame& frame : frames) {
        consume(frame);
        report_tracks(frame.source);
      }
      const size_t closed = std::erase_if(open_, [&](int64_t number) {
        if (sources_[number].reader.has_ended()) end_tracks(number);
        return sources_[number].reader.has_ended();
      });
      if (frames.empty() && closed == 0) std::this_thread::sleep_for(kStreamPause);
    }
  }

 private:
  std::vector<Frame> gather() {
    std::vector<Frame> frames;
    int files = 0;
    for (const int64_t number : open_) {
      Source& source = sources_[number];
      if (!source.is_stream && ++files > kMostOpenFiles) continue;
      if (std::optional<PendingFrame> pending = source.reader.next()) frames.push_back(std::move(*pending).finish());
    }
    return frames;
  }

  void run_step(std::span<Frame> frames, void (Chain::*step)(std::span<const Target>)) {
    run_each_or_all(frames, [&](std::span<Frame* const> some) {
      with_targets(some, [&](std::span<const Target> targets) { (chain_.*step)(targets); });
    });
  }

  void run_tracked(std::span<Frame> frames) {
    run_step(frames, &Chain::find);
    // The later stages see only the objects that need reading.
    std::vector<Findings> found(frames.size());
    for (size_t i = 0; i < frames.size(); ++i) {
      if (!frames[i].error.empty()) continue;
      Tracker& tracker = tracker_for(frames[i]);
      found[i] = std::exchange(frames[i].findings, {});
      tracker.follow(found[i]);
      for (const Finding& object : found[i])
        if (tracker.needs_reading(object)) frames[i].findings.push_back(object);
    }
    run_step(frames, &Chain::look_inside);
    for (size_t i = 0; i < frames.size(); ++i) {
      if (!frames[i].error.empty()) continue;
      Findings& read = frames[i].findings;
      for (Finding& object : found[i]) {
        const auto own = std::ranges::find(read, object.track, &Finding::track);
        const bool was_read = object.track >= 0 && own != read.end();
        if (was_read) object = *own;
        sources_[frames[i].source].tracker->vote(object, was_read);
      }
      read = std::move(found[i]);
    }
  }

  // A folder may hold several videos.
  Tracker& tracker_for(const Frame& frame) {
    Source& source = sources_[frame.source];
    const std::string& path = frame.index ? frame.path : source.path;
    if (path != source.tracked_path) end_tracks(frame.source);
    source.tracked_path = path;
    return source.tracker ? *source.tracker : source.tracker.emplace();
  }

  void end_tracks(int64_t number) {
    if (sources_[number].tracker) sources_[number].tracker->end_all();
    report_tracks(number);
    sources_[number].tracker.reset();
  }

  void report_tracks(int64_t number) {
    Source& source = sources_[number];
    if (!source.tracker) return;
    for (Track& track : source.tracker->take_ended()) {
      track.path = source.tracked_path;
      track.source = number;
      conclude_(track);
    }
  }

  Chain& chain_;
  const std::function<void(const Track&)>& conclude_;
  std::deque<Source> sources_;
  std::vector<int64_t> open_;
};

}  // namespace

void run_sources(Chain& chain, std::span<const std::string> paths, const std::function<void(const Frame&)>& consume,
                 const std::function<void(const Track&)>& conclude) {
  SourceRun(chain, paths, conclude).consume_all(consume);
}

}  // namespace treadle::core::vision
