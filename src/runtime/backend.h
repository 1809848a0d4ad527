#pragma once

#include <memory>
#include <span>
#include <string>

#include "ir/model.h"
#include "ir/operands.h"

// What a back end implements. The runtime does the rest: sizes, memory, views, lists, loops, branches and copies.
namespace treadle::core {

class Stream;

constexpr size_t kDeviceAlignment = 16;

// One kernel's operands in one Context. Data is aligned to kDeviceAlignment on a device and to its element on the host,
// outputs never overlap inputs, and nothing past a tensor's end may be touched.
class Call : public Operands {
 public:
  Stream& stream() const { return *stream_; }
  // As many bytes as bind() asked for, 64-byte aligned and uninitialised; valid during run() alone.
  void* scratch() const { return scratch_; }
  size_t scratch_bytes() const { return scratch_bytes_; }
  // Whatever the kernel wants to keep from bind() to run(), or between runs; made on first use.
  template <class State>
  State& state() {
    if (!state_) state_ = std::make_shared<State>();
    return *static_cast<State*>(state_.get());
  }

 protected:
  Call(const Node* node, Stream* stream) : Operands(node), stream_(stream) {}
  ~Call() = default;

  Stream* stream_;
  void* scratch_ = nullptr;
  size_t scratch_bytes_ = 0;
  std::shared_ptr<void> state_;
};

// One node, ready to run at any size. Immutable, since every Context of an Engine shares it.
class Kernel {
 public:
  enum class Use : uint8_t {
    data,       // where the back end computes
    host_data,  // on the host; the runtime gives the op's size inputs this way without asking
    shape,      // the data pointer is not valid: for weights that the kernel has packed for itself
  };

  virtual ~Kernel() = default;
  virtual Use use(int /*input*/) const { return Use::data; }
  // Called before the first run and whenever a shape or the value of a size input may have changed. Shapes and the
  // data of size inputs are valid; other data is not. Returns the scratch bytes that run() needs. Must be quick
  // and, once warm, must not allocate.
  virtual size_t bind(Call& /*call*/) const { return 0; }
  virtual void run(Call& call) const = 0;
  // False if run() queues work that a recording would miss.
  virtual bool is_recordable() const { return true; }
  // For profiles: which implementation this is, for these sizes. Empty for the op's name alone.
  virtual std::string describe(Call& /*call*/) const { return {}; }
};

struct Task {
  const Kernel* kernel;
  Call* call;

  // Runs the kernel; an Error gains the node's label.
  void run() const;
};

// Memory where a back end computes. Thread-safe. Allocations are 256-byte aligned; running out throws.
class Memory {
 public:
  virtual ~Memory() = default;
  virtual void* allocate(size_t bytes) = 0;
  // Waits for any work that still uses it.
  virtual void release(void* data) noexcept = 0;
  // Complete on return; for constants.
  virtual void write(void* to, const void* from_host, size_t bytes) = 0;
  // Host memory that kernels can address too, slowly. Null if there is none.
  virtual Memory* mapped() { return nullptr; }
};

// Copies `rows` runs of `bytes` each, which lie a pitch apart.
struct Transfer {
  void* to;
  const void* from;
  size_t bytes;
  size_t rows = 1, to_pitch = 0, from_pitch = 0;

  void run_on_host() const;
};

// An ordered queue of work, owned by one Context. The defaults serve a back end that computes on the host.
class Stream {
 public:
  enum class Copy : uint8_t { within, to_device, to_host };

  virtual ~Stream() = default;
  // Bracket everything that the Context does on one call, on the calling thread: wake a pool, make a device current.
  virtual void begin() {}
  virtual void end() noexcept {}
  // Host memory may be reused, or read, as soon as this returns.
  virtual void copy(void* to, const void* from, size_t bytes, Copy direction);
  // Many copies for the price of one, in no order. A host's source may be reused at once, but what goes to the host is
  // complete only after wait(), and its memory must last until then. Not for kernels, since it is never recorded.
  virtual void transfer(std::span<const Transfer> transfers, Copy direction);
  virtual void zero(void* to, size_t bytes);
  // Consecutive kernels of a back end with a Memory. If `key` is not empty, an equal key means the same tasks with the
  // same sizes, addresses and host data, so a recording of them may be replayed.
  virtual void run(std::span<const Task> tasks, std::span<const int64_t> key);
  // Runs one task alone and returns its microseconds; for profiles.
  virtual double time(const Task& task);
  // What is queued from now on waits for what is now on the caller's own queue; and the other way round.
  virtual void follow(void* /*queue*/) {}
  virtual void precede(void* /*queue*/) {}
  // Until all queued work is done. Throws if any of it failed.
  virtual void wait() {}
};

struct BackendOptions {
  Precision precision = Precision::fp32;
  int threads = 0;  // 0 for as many as the process may use
  KernelChoices choices;
  std::vector<std::string> keep_fp32;
};

class Backend {
 public:
  virtual ~Backend() = default;
  // Null if it computes in host memory.
  virtual Memory* memory() { return nullptr; }
  // Fuses and lays out a private copy of the graph, regions included, keeping the types of its ports.
  virtual void lower(Graph& /*graph*/) {}
  // Null leaves the node to the runtime: Loop and If to its own executor, all else to the reference kernel on the
  // host. Views, constants and arithmetic on sizes never get here. The node outlives the kernel.
  virtual std::unique_ptr<Kernel> kernel(const Node& /*node*/) { return nullptr; }
  // Called once after the last kernel(), so that they can be compiled together.
  virtual void finish() {}
  virtual std::unique_ptr<Stream> stream() { return std::make_unique<Stream>(); }
  virtual KernelChoices choices() const { return {}; }
};

}  // namespace treadle::core
