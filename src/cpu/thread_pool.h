#pragma once

#include <atomic>
#include <cmath>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "cpu/arithmetic.h"

namespace treadle::core::cpu {

// Runs a kernel's tasks on the calling thread and its helpers. Nobody waits for a helper that has not started: its
// tasks go to whoever is free, so a job is never much slower than on one thread, however busy the cores are.
// Any number of threads may call at once; one gets the helpers, and the others work alone.
// Bodies must not throw. `worker` is below threads(), and no two tasks of a job run with the same one at once.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 256;
  static constexpr int kMaxLockstepParts = 16;
  // Handing over costs about as much as this many cycles of work, which is what all `cycles` here estimate.
  static constexpr int64_t kHandOverCycles = 2000;

  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return threads_; }
  // How many threads a job of this size repays. The caller deals with each in turn, so that grows as its square root.
  int threads_for(int64_t cycles) const {
    if (cycles < 2 * kHandOverCycles) return 1;
    return static_cast<int>(std::min<double>(std::sqrt(2.0 * static_cast<double>(cycles) / kHandOverCycles), threads_));
  }

  // Bracket a model's call. Helpers stay awake between its jobs, and each caller counts as a busy core.
  void enter() { callers_.fetch_add(1, std::memory_order_relaxed); }
  void leave() { callers_.fetch_sub(1, std::memory_order_relaxed); }

  // body(task, worker) for each task. Each thread starts on its own run of consecutive tasks, the same in every job,
  // so that it finds its data in its cache.
  template <class Body>
  void run(int64_t tasks, const Body& body) {
    if (tasks == 1) return body(0, 0);
    run_job(tasks, {&body, [](const void* erased, int64_t task, int worker) {
                      (*static_cast<const Body*>(erased))(task, worker);
                    }});
  }

  // body(range, worker) over pieces of [0, count) that are cut at multiples of `grain`.
  template <class Body>
  void split(int64_t count, int64_t cycles, const Body& body, int64_t grain = 1) {
    if (threads_for(cycles) == 1) return body(Range{0, count}, 0);
    const int64_t parts = std::min(pieces_for(cycles), divide_up(count, grain));
    run(parts, [=, &body](int64_t part, int worker) { body(share(count, part, parts, grain), worker); });
  }

  // body(step, part, worker) for each part of each step, a step starting when the one before it is complete. Costs
  // one cache line's journey a step, where run() costs several.
  template <class Body>
  void run_lockstep(int64_t steps, int parts, const Body& body) {
    run_steps(steps, parts, &body, [](const void* erased, int64_t step, int part, int worker) {
      (*static_cast<const Body*>(erased))(step, part, worker);
    });
  }

 private:
  struct Job {
    const void* body;
    void (*call)(const void* body, int64_t task, int worker);
  };
  using StepCall = void (*)(const void* body, int64_t step, int part, int worker);
  struct WorkerSlot;

  int64_t pieces_for(int64_t cycles) const;
  void run_job(int64_t tasks, Job job);
  void run_steps(int64_t steps, int parts, const void* body, StepCall call);
  void drain(Job job, int worker, int team);
  void serve(int worker);
  void await_job(WorkerSlot& slot) const;
  void stop();

  int threads_;
  std::unique_ptr<WorkerSlot[]> slots_;
  std::vector<std::thread> helpers_;
  alignas(64) std::atomic<int> callers_ = 0;
  alignas(64) std::atomic<bool> taken_ = false;
};

}  // namespace treadle::core::cpu
