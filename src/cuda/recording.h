#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "cuda/driver.h"
#include "cuda/stream.h"

namespace treadle::core::cuda {

struct DestroyRecording {
  void operator()(CUgraphExec recording) const { driver().cuGraphExecDestroy(recording); }
};
using Recording = std::unique_ptr<CUgraphExec_st, DestroyRecording>;

// Builds a CUDA graph node by node. Stream capture would do the same, but fails if another thread frees memory.
class Recorder {
 public:
  struct Step {
    CUgraphNode node;
    bool overlaps;  // a kernel that may run beside the kernels before and after it
  };

  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // What the next step waits for: the last one, unless the caller says otherwise.
  std::vector<Step> frontier;

  void launch(const Function& function, const Launch& shape, const void* const* args, bool overlaps);
  void copy(void* to, const void* from, size_t bytes);
  void zero(void* to, size_t bytes);
  Recording finish() const;

 private:
  void append(const Step& step);

  CUgraph graph_ = nullptr;
};

// Counts how often each run of tasks comes back with the same key, and keeps the recordings of the latest keys.
class RecordingCache {
 public:
  struct Entry {
    std::array<uint64_t, 2> hash{};
    uint64_t last_seen = 0, sightings = 0;
    Recording recording;
  };

  Entry& sight(const void* run, std::span<const int64_t> key);
  void clear() { runs_.clear(); }

 private:
  static constexpr int kKeysPerRun = 16;

  std::unordered_map<const void*, std::array<Entry, kKeysPerRun>> runs_;
  uint64_t clock_ = 0;
};

}  // namespace treadle::core::cuda
