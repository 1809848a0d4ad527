#pragma once

#include <functional>
#include <string_view>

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
  // Result i equals run(calls[i]), whatever their sizes; they run in batches where that changes no answer. With
  // `errors`, a call that fails gets no outputs and its message there, and the others an empty one. Without, it throws.
  std::vector<Tensors> run_many(const std::vector<Tensors>& calls, std::vector<std::string>* errors = nullptr) const;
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
  // does wait where the model needs a value on the host, and for outputs on the host. Outputs on the GPU are computed
  // in place where their shapes follow from the inputs', so an error may leave them partly written.
  void enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs, CUstream_st* stream);
  // Until what was enqueued is done. Throws if it met an error, such as an index out of range.
  void wait();

  // From now on a call need not wait for the work on CUDA's default stream, which also saves it a microsecond. The
  // caller makes sure that no such work still uses its tensors.
  void assume_tensors_ready();

  // As Engine::run_many. The outputs have data of their own.
  std::vector<std::vector<Tensor>> run_many(std::span<const std::vector<Tensor>> calls,
                                            std::vector<std::string>* errors = nullptr);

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

// Where a port's steps and a call's streams lie; -1 where they do not.
struct StreamPort {
  int time_axis = -1, row_axis = -1;
  bool is_initial = false;  // an input that only gives an initial state
};

struct StreamAxes {
  std::vector<StreamPort> inputs, outputs;
};

// Runs sequences a chunk at a time, carrying their state from call to call: one with no id, and any number by id.
// One thread at a time. A call that throws leaves every state as it was.
class Stream {
 public:
  using Ids = std::span<const int64_t>;

  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  // As Context::run. The outputs hold the steps that this chunk completes, which may be none. An input that only gives
  // an initial state is read on a sequence's first call alone, and a default-constructed Tensor stands for zeros there.
  std::span<const Tensor> run(std::span<const Tensor> inputs);
  // Row i of the batch goes on with the stream ids[i], or starts it. It has lengths[i] steps, or all of them. Where the
  // rows of an output differ in length, zeros fill them up.
  std::span<const Tensor> run(std::span<const Tensor> inputs, Ids ids, std::span<const int64_t> lengths = {});
  // The steps in each row of an output of the last call with ids.
  std::span<const int64_t> output_lengths(size_t output = 0) const;

  // By how many steps of the input the outputs lag, at most, since the model looks ahead.
  int64_t delay() const;
  // Ends a sequence, gives the steps that were held back, and forgets it. Only inputs that do not change with time need
  // be given. A model with ties or variables holds nothing back, and gives no tensors.
  std::span<const Tensor> flush(std::span<const Tensor> inputs = {});
  std::span<const Tensor> flush(std::span<const Tensor> inputs, Ids ids);
  StreamAxes axes() const;

  // Before the first call: has attention append to tied key-value caches in place, in the engine's precision, and gives
  // the outputs that are such caches. run() without ids then leaves those empty.
  std::vector<size_t> keep_caches_in_place();
  // A function that copies one of those outputs of the last call to the host, at any later time.
  std::function<Tensor(size_t output)> cache_reader() const;

  // Forgets every stream, or these. Their memory serves new ones.
  void reset();
  void reset(Ids ids);
  // Both are sorted. The second lists the streams whose state holds a NaN or an infinity.
  std::vector<int64_t> ids() const;
  std::vector<int64_t> non_finite() const;
  // Called at the end of a run in which streams have become so. By default they are named in a notice.
  void on_non_finite(std::function<void(Ids)> report);

  // Copies on the host; none before a stream's first call.
  std::vector<Tensor> state() const;
  std::vector<Tensor> state(int64_t id) const;
  std::vector<std::string> state_names() const;
  void restore(const std::vector<Tensor>& state);
  void restore(const std::vector<Tensor>& state, int64_t id);
  // Every stream or these, with a note of the caller's own. The file at `path` is either whole or as it was.
  void save(const std::string& path, std::string_view note = {}) const;
  void save(const std::string& path, Ids ids, std::string_view note = {}) const;
  // Replaces every stream, or these, with the file's, and returns its note. Refuses the file of a different model, but
  // not that of the same one with other weights.
  std::string load(const std::string& path);
  std::string load(const std::string& path, Ids ids);

  void cancel_when(std::function<bool()> should_stop);

 private:
  friend struct api::Access;
  struct State;
  explicit Stream(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace treadle
