#pragma once

#include <functional>
#include <memory>
#include <type_traits>

#include "cuda/device/types.cuh"
#include "cuda/function.h"
#include "cuda/gpu.h"
#include "runtime/backend.h"

struct CUstream_st;

namespace treadle::core::cuda {

class Target;

struct Extent {
  int64_t x = 1, y = 1, z = 1;
};

struct Launch {
  Extent grid;  // in blocks; nothing is launched if it is empty
  int threads = 256;
  int shared_bytes = 0;  // dynamic
  Extent cluster = {};   // in blocks
  // All blocks are resident at once, whatever other Contexts do. Blocks that wait for blocks of another cluster need
  // it.
  bool cooperative = false;
};

// A Context's queue on the GPU. Kernel::run may be recorded instead of run, and the recording replayed, so it does
// nothing but launch(), zero() and copy() within the device, with arguments that follow from its Call. (The kernel of
// an op that sizes itself is never recorded.)
class CudaStream : public Stream {
 public:
  explicit CudaStream(Target& target);
  ~CudaStream() override;

  static CudaStream& of(const Call& call) { return static_cast<CudaStream&>(call.stream()); }

  // The arguments' types must be exactly the function's; one struct that both sides include is safest. The function
  // may start before the one ahead of it has ended: see await_inputs() in device/prelude.cuh.
  template <class... Args>
  void launch(const Function& function, const Launch& shape, const Args&... args) {
    static_assert((std::is_trivially_copyable_v<Args> && ...));
    const void* pointers[] = {&args...};
    launch_packed(function, shape, pointers);
  }
  void launch_packed(const Function& function, const Launch& shape, const void* const* args);

  // Zeroed memory that lasts as long as the stream; see Counters. Drops all recordings, so it is not for run().
  void* allocate_zeroed(size_t bytes);
  // What a kernel passes to report_bad_index(), to make the next wait() throw.
  Fault fault(const Node& node) const;
  // Microseconds on the GPU for one round of `launches`, from a recording of `repeats` rounds.
  double measure(const std::function<void()>& launches, int repeats = 8);

  // Makes the next kernel start only when those before it have ended, and their caches have been dropped.
  void keep_apart();
  // A point after all that is queued, and a wait until the GPU has reached it.
  uint32_t mark();
  void await(uint32_t mark);

  // For a user's kernel, which is never recorded.
  CUstream_st* for_foreign_work();

  void begin() override;
  void end() noexcept override;
  void copy(void* to, const void* from, size_t bytes, Copy direction) override;
  void transfer(std::span<const Transfer> transfers, Copy direction) override;
  void zero(void* to, size_t bytes) override;
  void run(std::span<const Task> tasks, std::span<const int64_t> key) override;
  double time(const Task& task) override;
  void follow(void* queue) override;
  void precede(void* queue) override;
  void wait() override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Counters or flags of one node in one Context: keep them in Call::state. They are zero when first reserved and
// whenever they grow, and otherwise as the last launch left them.
class Counters {
 public:
  // For bind().
  void reserve(CudaStream& stream, size_t bytes) {
    if (bytes <= bytes_) return;
    data_ = stream.allocate_zeroed(2 * bytes);
    bytes_ = 2 * bytes;
  }
  template <class T = uint32_t>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace treadle::core::cuda
