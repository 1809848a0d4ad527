#pragma once

#include <functional>

#include "treadle/type.h"

// A cudaStream_t points to this.
struct CUstream_st;

namespace treadle {

// Which part of a model file to read. Names are the source's own.
struct Cut {
  // The tensors to feed and to return, in order; interior ones cut the graph. Left empty, they are found.
  std::vector<std::string> inputs, outputs;
  // By input: for where the file gives no rank, or to free or fix a size. Equal names are one size.
  std::map<std::string, Sizes> shapes;
  std::string signature;  // of a SavedModel
};

struct Options {
  Device device = Device::automatic;
  std::optional<Precision> precision;  // an engine file's own, or fp32
  int threads = 0;                     // 0 for as many as the process may use
  // Source nodes that compute in fp32 whatever the precision, with what reads them up to the next GEMM.
  std::vector<std::string> keep_fp32;
  int64_t max_loop_trips = 0;  // a loop that runs longer is an error; 0 for no cap
};

struct Port {
  std::string name;
  Type type;
};

struct KernelTime {
  std::string kernel;
  std::vector<std::string> sources;  // the names of the source nodes that it stands for
  double microseconds = 0;
  int64_t calls = 0;
  std::string op;            // after fusion
  const void* id = nullptr;  // the same in every profile of one engine
};

using Tensors = std::map<std::string, Tensor>;
class Context;
class Stream;

// A model compiled for one device, for every input size. It never changes, copies share it, and any number of threads
// may use it at once.
class Engine {
 public:
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  Device device() const;  // never `automatic`
  Precision precision() const;

  // The outputs by name, with data of their own. They are on the GPU if any input is, and otherwise on the host.
  Tensors run(const Tensors& inputs) const;
  // For repeated calls with no allocation.
  Context context() const;
  // Throws the reason if the model cannot be streamed exactly. With `ties`, from an input to an output, the model runs
  // as it is, and each of those outputs is its input on the next call.
  Stream stream(const std::map<std::string, std::string>& ties = {}) const;

  // A copy of a tensor at that place.
  Tensor copy_to(Place place, const Tensor& tensor) const;
  // Between tensors of one type and shape, each at either place.
  void copy(const Tensor& to, const Tensor& from) const;
  // The file at `path` is either whole or as it was.
  void save(const std::string& path) const;

 private:
  friend struct api::Access;
  struct State;
  explicit Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

// From an .onnx, .pb, .h5, .keras or .uff file, a SavedModel folder or an engine file.
Engine build(const std::string& path, const Options& options = {}, const Cut& cut = {});
// From an engine file, and nothing else.
Engine load(const std::string& path, const Options& options = {});

// The memory and the GPU queue for calls of an Engine, which it keeps alive. One thread at a time.
// Inputs and outputs are in the engine's order. A call with a tensor on the GPU starts after the work on CUDA's default
// stream, unless it is given another.
class Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  // The outputs are the context's own memory, to be read until its next call, which may take them as inputs. They are
  // on the GPU if any input is, and otherwise on the host.
  std::span<const Tensor> run(std::span<const Tensor> inputs);
  // Into the caller's tensors, at either place. Unless all have the results' types and shapes, none is written.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs);
  // The same, after the work now on `stream` and before any that is added later, without waiting for the GPU. It
  // does wait where the model needs a value on the host, and for outputs on the host.
  void enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs, CUstream_st* stream);
  // Until what was enqueued is done. Throws if it met an error, such as an index out of range.
  void wait();

  // For inputs of these shapes. Throws if one depends on the data.
  std::vector<Shape> output_shapes(const std::vector<Shape>& input_shapes) const;
  // Runs each kernel alone. In order of first use.
  std::vector<KernelTime> profile(std::span<const Tensor> inputs);
  // `should_stop` is asked on the calling thread, between a loop's iterations and between the CPU's kernels. Once it
  // says so, the call throws Cancelled.
  void cancel_when(std::function<bool()> should_stop);

 private:
  friend struct api::Access;
  struct State;
  explicit Context(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

// Runs a sequence a chunk at a time, carrying the state from call to call. One thread at a time.
class Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  // As Context::run. An input that only gives an initial state is read on the first call after a reset alone, and a
  // default-constructed Tensor stands for zeros there. A call that throws leaves the state as it was.
  std::span<const Tensor> run(std::span<const Tensor> inputs);
  void reset();
  // Copies on the host; none before the first call.
  std::vector<Tensor> state() const;
  void restore(const std::vector<Tensor>& state);
  void cancel_when(std::function<bool()> should_stop);

 private:
  friend struct api::Access;
  struct State;
  explicit Stream(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace treadle
