#pragma once

#include <condition_variable>
#include <mutex>

#include "config.h"

namespace treadle::gstreamer {

// One engine and its memory for all the elements of a process that have the same model and settings.
class SharedPipeline {
 public:
  // Builds the engine unless an element that is running has.
  static std::shared_ptr<SharedPipeline> open(Config& config);
  explicit SharedPipeline(const Engine& engine) : pipeline_(engine), device_(engine.device()) {}

  Device device() const { return device_; }

  // A batch is whatever has arrived during the last one, so no source waits for one that has stalled or ended.
  std::vector<Findings> run(std::span<const Region> regions);

 private:
  struct Request {
    std::span<const Region> regions;
    std::vector<Findings> found;
    std::exception_ptr failure;
    bool is_done = false;
  };

  void run_together(std::span<Request* const> requests);

  Pipeline pipeline_;
  Device device_;
  std::mutex mutex_;
  std::condition_variable batch_done_;
  std::vector<Request*> waiting_;
  bool is_running_ = false;
};

}  // namespace treadle::gstreamer
