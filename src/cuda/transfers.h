#pragma once

#include <vector>

#include "cuda/stream.h"
#include "runtime/arena.h"

namespace treadle::core::cuda {

// A stream's copies. What crosses the bus goes through page-locked staging memory in rounds, so that the host's threads
// pack or unpack one round while the next travels.
class Transfers {
 public:
  Transfers(CudaStream& stream, Target& target);

  void queue(std::span<const Transfer> transfers, Stream::Copy direction);
  // Waits for the stream, and completes the downloads.
  void finish();

 private:
  // A round on its way to the host: its end in arrivals_, and the stream's mark after it.
  struct Download {
    size_t end;
    uint32_t mark;
  };

  void move_within(std::span<const Transfer> transfers);
  void cross(std::span<const Transfer> round, size_t bytes, bool is_upload);
  size_t take_staging(size_t bytes);
  void copy_on_host(std::span<const Transfer> transfers, bool bypasses_caches = false);

  CudaStream& stream_;
  Target& target_;
  Buffer host_, device_;  // a round lies at one offset in both
  size_t used_ = 0, wanted_ = 0;
  std::vector<Download> downloads_;
  std::vector<Transfer> arrivals_;
  // Kept between calls so that those do not allocate.
  std::vector<Transfer> round_, host_side_, device_side_, tasks_;
};

}  // namespace treadle::core::cuda
