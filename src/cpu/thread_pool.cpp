#include "cpu/thread_pool.h"

#include <unistd.h>

#include <array>
#include <chrono>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "cpu/subnormals.h"
#include "cpu/thread_limit.h"

namespace treadle::core::cpu {
namespace {

using namespace std::chrono_literals;
using enum std::memory_order;

constexpr std::chrono::microseconds kAwakeDuringCall = 2ms, kAwakeAfterCall = 200us;

// Waits by spinning. Every so often it offers the core to other threads, among which may be the awaited one.
class Spinner {
 public:
  // True if it has just yielded.
  bool spin() {
    if (++spins_ % kSpinsPerYield == 0) {
      std::this_thread::yield();
      return true;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
    return false;
  }
  bool is_fresh() const { return spins_ < kFreshSpins; }

 private:
  static constexpr uint32_t kSpinsPerYield = 2048, kFreshSpins = 64;
  uint32_t spins_ = 0;
};

// One part of a lockstep job. The counts lie apart because only `done` is watched by other cores.
struct Progress {
  alignas(128) std::atomic<int64_t> started = 0;
  alignas(128) std::atomic<int64_t> done = 0;

  bool start(int64_t step) {
    return started.load(relaxed) == step && started.compare_exchange_strong(step, step + 1, relaxed);
  }
};

thread_local int thread_limit = ThreadPool::kMaxThreads;

}  // namespace

ThreadLimit::ThreadLimit(int threads) : previous_(std::exchange(thread_limit, threads)) {}
ThreadLimit::~ThreadLimit() { thread_limit = previous_; }

// What the caller and one helper share. It fits one cache line, so that a hand-over moves only that.
struct alignas(128) ThreadPool::WorkerSlot {
  enum State : uint32_t { kIdle, kOffered, kWorking, kStopped };

  std::atomic<State> state = kIdle;
  std::atomic<uint32_t> asleep = 0;
  // The tasks not yet taken: the first in the low half and the end in the high half.
  std::atomic<uint64_t> tasks = 0;
  Job job{};
  int team = 0;
  uint32_t float_mode = 0;
  pid_t process = getpid();  // in which the helper runs

  void assign(Range range) { tasks.store(range.begin | range.end << 32, relaxed); }

  // The owner takes from the front and others from the back. Negative if there is none.
  int64_t take(bool front) {
    for (uint64_t left = tasks.load(relaxed);;) {
      const uint32_t begin = left, end = left >> 32;
      if (begin == end) return -1;
      if (tasks.compare_exchange_weak(left, front ? left + 1 : left - (uint64_t{1} << 32), relaxed)) {
        return front ? begin : end - 1;
      }
    }
  }

  bool leave_offered(State next) {
    State offered = kOffered;
    return state.load(relaxed) == kOffered && state.compare_exchange_strong(offered, next, acquire);
  }

  void wake() {
    if (asleep.load() == 0) return;
    asleep.store(0);
    asleep.notify_one();
  }
};

ThreadPool::ThreadPool(int threads)
    : threads_(std::clamp(threads, 1, kMaxThreads)), slots_(std::make_unique<WorkerSlot[]>(threads_)) {
  try {
    for (int worker = 1; worker < threads_; ++worker) helpers_.emplace_back([this, worker] { serve(worker); });
  } catch (const std::system_error& error) {
    stop();
    fail("could not start {} threads: {}; ask for fewer with --threads", threads_, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  // A forked child has none of the helpers, and their handles may name threads of its own, so it forgets them.
  if (slots_[0].process != getpid()) {
    for (std::thread& helper : helpers_) std::construct_at(&helper);
    return;
  }
  for (int worker = 1; worker < threads_; ++worker) {
    slots_[worker].state.store(WorkerSlot::kStopped);
    slots_[worker].wake();
  }
  for (std::thread& helper : helpers_) helper.join();
}

int64_t ThreadPool::pieces_for(int64_t cycles) const {
  // A long job gets spare pieces, for the threads that finish first.
  const int threads = threads_for(cycles);
  return threads * std::clamp<int64_t>(cycles / (kHandOverCycles * 32 * threads), 1, 4);
}

void ThreadPool::run_job(int64_t tasks, Job job) {
  const int free_cores = std::min(threads_ - std::max(callers_.load(relaxed) - 1, 0), thread_limit);
  const int team = static_cast<int>(std::min<int64_t>(tasks, free_cores));
  if (team <= 1 || taken_.exchange(true, acquire)) {
    for (int64_t task = 0; task < tasks; ++task) job.call(job.body, task, 0);
    return;
  }
  // With one task each, nothing is left to steal that the caller will not pick up below.
  const uint32_t mode = float_mode();
  const int victims = tasks > team ? team : 0;
  if (victims > 0) slots_[0].assign({1, share(tasks, 0, team).end});
  for (int worker = 1; worker < team; ++worker) slots_[worker].assign(share(tasks, worker, team));
  for (int worker = 1; worker < team; ++worker) {
    WorkerSlot& slot = slots_[worker];
    slot.job = job;
    slot.team = victims;
    slot.float_mode = mode;
    slot.state.store(WorkerSlot::kOffered, release);
    slot.wake();  // may miss a helper that is just falling asleep, which then sits this job out
  }
  job.call(job.body, 0, 0);
  drain(job, 0, team);
  for (int worker = 1; worker < team; ++worker) {
    WorkerSlot& slot = slots_[worker];
    if (slot.leave_offered(WorkerSlot::kIdle)) continue;
    for (Spinner spinner; slot.state.load(acquire) != WorkerSlot::kIdle;) spinner.spin();
  }
  taken_.store(false, release);
}

void ThreadPool::drain(Job job, int worker, int team) {
  for (int64_t task; (task = slots_[worker].take(true)) >= 0;) job.call(job.body, task, worker);
  for (int i = 1; i < team; ++i) {
    WorkerSlot& other = slots_[(worker + i) % team];
    for (int64_t task; (task = other.take(false)) >= 0;) job.call(job.body, task, worker);
  }
}

void ThreadPool::serve(int worker) {
  WorkerSlot& slot = slots_[worker];
  while (slot.state.load(relaxed) != WorkerSlot::kStopped) {
    await_job(slot);
    if (!slot.leave_offered(WorkerSlot::kWorking)) continue;
    set_float_mode(slot.float_mode);
    drain(slot.job, worker, slot.team);
    slot.state.store(WorkerSlot::kIdle, release);
  }
}

void ThreadPool::await_job(WorkerSlot& slot) const {
  std::chrono::steady_clock::time_point since;
  for (Spinner spinner; slot.state.load(relaxed) == WorkerSlot::kIdle;) {
    if (!spinner.spin()) continue;
    const auto now = std::chrono::steady_clock::now();
    if (since == decltype(since){}) since = now;
    if (now - since < (callers_.load(relaxed) > 0 ? kAwakeDuringCall : kAwakeAfterCall)) continue;
    slot.asleep.store(1);
    if (slot.state.load() == WorkerSlot::kIdle) slot.asleep.wait(1);
    slot.asleep.store(0);
    return;
  }
}

void ThreadPool::run_steps(int64_t steps, int parts, const void* body, StepCall call) {
  if (parts == 1) {
    for (int64_t step = 0; step < steps; ++step) call(body, step, 0, 0);
    return;
  }
  std::array<Progress, kMaxLockstepParts> progress;
  run(parts, [&](int64_t own, int worker) {
    const auto attempt = [&](int64_t step, int part) {
      if (!progress[part].start(step)) return false;
      call(body, step, part, worker);
      progress[part].done.store(step + 1, release);
      return true;
    };
    // A part whose thread is missing is done by the others, without delay if it was missing a step ago too.
    bool covered = false;
    for (int64_t step = 0; step < steps; ++step) {
      attempt(step, static_cast<int>(own));
      const bool eager = std::exchange(covered, false);
      int64_t complete = steps;
      for (int part = 0; part < parts; ++part) {
        int64_t done = 0;
        for (Spinner spinner; (done = progress[part].done.load(acquire)) <= step;) {
          if ((eager || !spinner.is_fresh()) && attempt(step, part)) {
            covered = true;
          } else {
            spinner.spin();
          }
        }
        complete = std::min(complete, done);
      }
      step = complete - 1;  // a thread that has fallen behind catches up
    }
  });
}

}  // namespace treadle::core::cpu
