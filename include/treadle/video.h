#pragma once

#include "treadle/vision.h"

namespace treadle {

// Whether pipelines take the path for a video: by its extension, or because it is a URI such as rtsp://host/name.
bool is_video(const std::string& path);

// Follows the objects of one video through crossings and short absences, and votes on what later stages read in them.
// One thread at a time. For each frame: follow(), run the later stages on what needs_reading(), and vote() on all.
class Tracker {
 public:
  Tracker();
  Tracker(Tracker&&) noexcept;
  Tracker& operator=(Tracker&&) noexcept;
  ~Tracker();

  // Moves on by a frame, and gives each box a `track`. One that has one already, from another Tracker, keeps it.
  // A box that is only a piece of another's object is removed.
  void follow(Findings& findings);
  // Until the vote is clear, when the object is seen larger than before, and then now and again.
  bool needs_reading(const Finding& object) const;
  // Counts the object's parts if it was read in this frame, and replaces them with the best supported so far.
  void vote(Finding& object, bool was_read);

  // The objects that have left since the last call.
  std::vector<Track> take_ended();
  // As at the video's end: every object leaves.
  void end_all();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Encodes images as .webm or .mkv (VP8), .avi (Motion JPEG) or .mp4 (H.264). The file appears whole, at close().
class VideoWriter {
 public:
  explicit VideoWriter(const std::string& path);
  VideoWriter(VideoWriter&&) noexcept;
  VideoWriter& operator=(VideoWriter&&) noexcept;
  ~VideoWriter();

  // Images are fitted to the first one's size. One with no time, or none later than the last, follows 1/25 s after it.
  void write(const Tensor& image, std::optional<double> seconds = {});
  void close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace treadle
