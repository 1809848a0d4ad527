#include "cuda/stream.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <limits>
#include <utility>

#include "cuda/launch.h"
#include "cuda/memory.h"
#include "cuda/recording.h"
#include "cuda/target.h"
#include "cuda/task_order.h"
#include "cuda/transfers.h"

namespace treadle::core::cuda {
namespace {

// A size that comes this often is likely to stay. Random sizes rarely do before the cache has forgotten them.
constexpr uint64_t kSightingsToRecord = 3;
// Fewer start sooner as plain launches.
constexpr size_t kFewestRecordedTasks = 3;
constexpr std::chrono::microseconds kLongestSpin{1000};

// Page-locked host memory, which the GPU reads and writes directly.
struct Pinned {
  FaultRecord fault;
  uint32_t mark;  // the last that the stream has reached
};

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

// The steps that the predecessors end with, once each.
std::vector<Recorder::Step> join(const std::vector<int>& predecessors,
                                 const std::vector<std::vector<Recorder::Step>>& ends) {
  std::vector<Recorder::Step> steps;
  for (const int task : predecessors) {
    for (const Recorder::Step& step : ends[task]) {
      if (std::ranges::count(steps, step.node, &Recorder::Step::node) == 0) steps.push_back(step);
    }
  }
  return steps;
}

}  // namespace

struct CudaStream::State {
  State(CudaStream& owner, Target& target) : transfers(owner, target) {}
  ~State() {
    const ContextScope scope;
    if (stream) driver().cuStreamSynchronize(stream);
    recordings.clear();
    for (void* data : zeroed) DeviceMemory().release(data);
    for (CUevent event : {start, stop, handover}) {
      if (event) driver().cuEventDestroy(event);
    }
    if (pinned) driver().cuMemFreeHost(pinned);
    if (stream) driver().cuStreamDestroy(stream);
  }

  // `overlaps` says whether the next kernel may start before this work ends.
  void note_work(bool overlaps) {
    last_overlaps = overlaps;
    is_marked = false;
  }

  Recording record(const std::function<void(Recorder&)>& steps) {
    Recorder target;
    const auto stop_recording = [this](Recorder*) { recorder = nullptr; };
    const std::unique_ptr<Recorder, decltype(stop_recording)> guard(recorder = &target, stop_recording);
    steps(target);
    return target.finish();
  }

  // Tasks that share no memory become branches, which the GPU may run side by side.
  Recording record(std::span<const Task> tasks) {
    std::vector<Footprint> footprints;
    for (const Task& task : tasks) footprints.push_back(Footprint::of(task));
    const auto predecessors = find_predecessors(footprints);
    return record([&](Recorder& target) {
      std::vector<std::vector<Recorder::Step>> ends;
      for (size_t i = 0; i < tasks.size(); ++i) {
        if (use_branches) target.frontier = join(predecessors[i], ends);
        tasks[i].run();
        ends.push_back(target.frontier);
      }
    });
  }

  void replay(const Recording& recording) {
    check(driver().cuGraphLaunch(recording.get(), stream), "launch a graph");
    note_work(false);
  }

  void queue_copy(void* to, const void* from, size_t bytes) {
    check(driver().cuMemcpyAsync(address(to), address(from), bytes, stream), "copy memory");
    note_work(false);
  }

  void order(CUstream first, CUstream second) {
    constexpr const char* kAction = "order its work with the caller's stream";
    check(driver().cuEventRecord(handover, first), kAction);
    check(driver().cuStreamWaitEvent(second, handover, 0), kAction);
    note_work(false);
  }

  void synchronize() const { check(driver().cuStreamSynchronize(stream), "finish its work"); }

  double microseconds(const std::function<void()>& work) {
    constexpr const char* kAction = "time a kernel";
    check(driver().cuEventRecord(start, stream), kAction);
    note_work(false);
    work();
    check(driver().cuEventRecord(stop, stream), kAction);
    synchronize();
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, start, stop), kAction);
    return 1e3 * milliseconds;
  }

  const bool use_graphs = !is_set("TREADLE_CUDA_NO_GRAPHS");
  const bool use_branches = !is_set("TREADLE_CUDA_NO_BRANCHES");
  bool use_overlap = !is_set("TREADLE_CUDA_NO_OVERLAP");

  CUstream stream = nullptr;
  CUevent start = nullptr, stop = nullptr, handover = nullptr;
  Pinned* pinned = nullptr;
  uint32_t marks = 0;
  bool last_overlaps = false;
  bool is_marked = true;  // nothing was queued since the last mark
  Transfers transfers;
  Recorder* recorder = nullptr;
  RecordingCache recordings;
  std::vector<void*> zeroed;
};

CudaStream::CudaStream(Target& target) : state_(std::make_unique<State>(*this, target)) {
  constexpr const char* kAction = "make a stream";
  const ContextScope scope;
  state_->use_overlap &= target.gpu().has_clusters;
  check(driver().cuStreamCreate(&state_->stream, CU_STREAM_NON_BLOCKING), kAction);
  check(driver().cuEventCreate(&state_->start, CU_EVENT_DEFAULT), kAction);
  check(driver().cuEventCreate(&state_->stop, CU_EVENT_DEFAULT), kAction);
  check(driver().cuEventCreate(&state_->handover, CU_EVENT_DISABLE_TIMING), kAction);
  check(driver().cuMemAllocHost(reinterpret_cast<void**>(&state_->pinned), sizeof(Pinned)), kAction);
  *state_->pinned = {};
}

CudaStream::~CudaStream() = default;

void CudaStream::begin() { check(driver().cuCtxPushCurrent(driver().context), "select the GPU"); }

void CudaStream::end() noexcept {
  CUcontext popped = nullptr;
  driver().cuCtxPopCurrent(&popped);
}

void CudaStream::launch_packed(const Function& function, const Launch& shape, const void* const* args) {
  if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0) return;
  const bool overlaps = state_->use_overlap && !shape.cooperative;
  if (state_->recorder) return state_->recorder->launch(function, shape, args, overlaps);
  LaunchConfig config(shape);
  config.get().hStream = state_->stream;
  const bool follows_kernel = state_->last_overlaps;
  state_->note_work(overlaps);
  if (follows_kernel && overlaps) {
    config.add({.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                .value = {.programmaticStreamSerializationAllowed = 1}});
  }
  const CUresult result =
      driver().cuLaunchKernelEx(&config.get(), function.handle(), const_cast<void**>(args), nullptr);
  if (result != CUDA_SUCCESS) check(result, ("launch " + function.name()).c_str());
}

void* CudaStream::allocate_zeroed(size_t bytes) {
  state_->recordings.clear();
  state_->zeroed.push_back(DeviceMemory().allocate(bytes));
  zero(state_->zeroed.back(), bytes);
  return state_->zeroed.back();
}

Fault CudaStream::fault(const Node& node) const { return {&state_->pinned->fault, &node}; }

void CudaStream::copy(void* to, const void* from, size_t bytes, Copy direction) {
  if (bytes == 0) return;
  if (direction == Copy::within) {
    return state_->recorder ? state_->recorder->copy(to, from, bytes) : state_->queue_copy(to, from, bytes);
  }
  const Transfer whole{to, from, bytes};
  transfer({&whole, 1}, direction);
  if (direction == Copy::to_host) wait();
}

void CudaStream::transfer(std::span<const Transfer> transfers, Copy direction) {
  state_->transfers.queue(transfers, direction);
}

void CudaStream::zero(void* to, size_t bytes) {
  if (bytes == 0) return;
  if (state_->recorder) return state_->recorder->zero(to, bytes);
  check(driver().cuMemsetD8Async(address(to), 0, bytes, state_->stream), "clear memory");
  state_->note_work(false);
}

void CudaStream::run(std::span<const Task> tasks, std::span<const int64_t> key) {
  if (key.empty() || tasks.size() < kFewestRecordedTasks || !state_->use_graphs) return Stream::run(tasks, key);
  RecordingCache::Entry& entry = state_->recordings.sight(tasks.front().call, key);
  if (entry.recording) return state_->replay(entry.recording);
  Stream::run(tasks, key);
  // The GPU is at work on those launches meanwhile.
  if (entry.sightings == kSightingsToRecord) entry.recording = state_->record(tasks);
}

double CudaStream::measure(const std::function<void()>& launches, int repeats) {
  const Recording recording = state_->record([&](Recorder&) {
    for (int i = 0; i < repeats; ++i) launches();
  });
  double best = std::numeric_limits<double>::infinity();
  for (int attempt = 0; attempt < 2; ++attempt) {
    // The GPU is still busy with this round while the timed one is queued, which keeps the host out of the time.
    state_->replay(recording);
    best = std::min(best, state_->microseconds([&] { state_->replay(recording); }));
  }
  return best / repeats;
}

double CudaStream::time(const Task& task) {
  const Node& node = task.call->node();
  const auto run = [&] { task.run(); };
  nvtxRangePushA(node.label().c_str());
  const std::unique_ptr<const Node, void (*)(const Node*)> range(&node, [](const Node*) { nvtxRangePop(); });
  return node.op().has(kSizesItself) || !task.kernel->is_recordable() ? state_->microseconds(run) : measure(run);
}

CUstream_st* CudaStream::for_foreign_work() {
  state_->note_work(false);
  return state_->stream;
}

void CudaStream::follow(void* queue) {
  auto* const other = static_cast<CUstream>(queue);
  if (driver().cuStreamQuery(other) != CUDA_SUCCESS) state_->order(other, state_->stream);
}

void CudaStream::precede(void* queue) { state_->order(state_->stream, static_cast<CUstream>(queue)); }

void CudaStream::keep_apart() { state_->last_overlaps = false; }

uint32_t CudaStream::mark() {
  if (state_->is_marked) return state_->marks;
  check(driver().cuStreamWriteValue32(state_->stream, address(&state_->pinned->mark), ++state_->marks, 0),
        "finish its work");
  state_->last_overlaps = false;
  state_->is_marked = true;
  return state_->marks;
}

// Watching a word that the stream writes ends a microsecond sooner than the driver's wait, and more evenly. Long work
// is left to the driver, and so is work that has failed, after which the word never comes.
void CudaStream::await(uint32_t mark) {
  const std::atomic_ref reached(state_->pinned->mark);
  const auto is_pending = [&] { return static_cast<int32_t>(reached.load(std::memory_order_acquire) - mark) < 0; };
  if (!is_pending()) return;
  const auto deadline = std::chrono::steady_clock::now() + kLongestSpin;
  while (is_pending()) {
    if (std::chrono::steady_clock::now() > deadline) return state_->synchronize();
  }
}

void CudaStream::wait() {
  state_->transfers.finish();
  if (!state_->pinned->fault.node) return;
  const FaultRecord fault = std::exchange(state_->pinned->fault, {});
  fail("{}: the index {} is out of range for an axis of size {}", static_cast<const Node*>(fault.node)->label(),
       fault.index, fault.size);
}

}  // namespace treadle::core::cuda
