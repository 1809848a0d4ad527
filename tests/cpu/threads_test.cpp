#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "cpu/check.h"
#include "cpu/machine.h"
#include "cpu/thread_pool.h"
#include "ops/compose.h"
#include "ops/recurrent.h"
#include "runtime/engine.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// Counts for the whole program, the core library included.
void* operator new(size_t bytes) {
  ++allocations;
  void* data = std::malloc(bytes);
  return data != nullptr ? data : throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*unused*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* data) noexcept { std::free(data); }
void operator delete(void* data, size_t) noexcept { std::free(data); }

namespace treadle::core::test {
namespace {

using cpu::ThreadPool;

// Plain counters, so that ThreadSanitizer sees any missing order.
void expect_each_task_once(ThreadPool& pool, int64_t tasks) {
  std::vector<int> runs(tasks), by_worker(pool.threads());
  pool.run(tasks, [&](int64_t task, int worker) {
    ++runs[task];
    ++by_worker.at(worker);
  });
  EXPECT_EQ(runs, std::vector<int>(tasks, 1));
}

TEST(ThreadPool, RunsEachTaskOnceWithMoreThreadsThanCores) {
  for (const int threads : {1, 2, 5, 4 * cpu::usable_cores()}) {
    ThreadPool pool(threads);
    for (int job = 0; job < 300; ++job) expect_each_task_once(pool, job % 37);
  }
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  ThreadPool pool(4);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&] {
      for (int job = 0; job < 500; ++job) {
        pool.enter();
        expect_each_task_once(pool, 2 + job % 9);
        pool.leave();
      }
    });
  }
}

TEST(ThreadPool, WakesHelpersThatHaveFallenAsleep) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<bool> was_helped = false;
  for (int job = 0; job < 10000 && !was_helped; ++job) {
    pool.run(2, [&](int64_t, int worker) {
      if (worker == 1) was_helped = true;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    });
  }
  EXPECT_TRUE(was_helped);
}

TEST(ThreadPool, LockstepStartsAStepOnlyAfterTheOneBefore) {
  constexpr int kParts = 5, kSteps = 20000;
  for (const int threads : {1, 2, 8}) {
    ThreadPool pool(threads);
    std::array<std::array<int64_t, kParts>, 2> steps_done{};
    std::atomic<int> early = 0;
    pool.run_lockstep(kSteps, kParts, [&](int64_t step, int part, int) {
      for (const int64_t done : steps_done[step % 2]) early += done != step;
      steps_done[1 - step % 2][part] = step + 1;
    });
    EXPECT_EQ(early, 0);
    EXPECT_THAT(steps_done[kSteps % 2], testing::Each(kSteps));
  }
}

TEST(Machine, TheTightestQuotaOfAnyAncestorCounts) {
  namespace fs = std::filesystem;
  const fs::path root = fs::path(testing::TempDir()) / fmt::format("treadle-quota-{}", getpid());
  const auto write = [&](const fs::path& path, const char* text) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("proc/self/cgroup", "3:cpuset:/a\n2:cpu,cpuacct:/old\n0::/a/b\n");
  write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu::quota_cores(root), std::nullopt);
  write("sys/fs/cgroup/a/cpu.max", "300000 100000\n");
  EXPECT_EQ(cpu::quota_cores(root), 3);
  write("sys/fs/cgroup/cpu,cpuacct/old/cpu.cfs_quota_us", "20000\n");
  EXPECT_EQ(cpu::quota_cores(root), 1);
  fs::remove_all(root);
}

TEST(Machine, AnUnknownInstructionSetIsRefused) {
  setenv("TREADLE_CPU_ISA", "mmx", 1);
  EXPECT_THAT(error_of([] { make_backend(Device::cpu, {}); }),
              testing::HasSubstr("'mmx', but this processor runs only"));
  unsetenv("TREADLE_CPU_ISA");
}

// Lines of any width go through most kinds of kernel.
Model line_reader() {
  Dice dice(1);
  return make_model({{DType::f32, {1, 1, 8, Dim::symbol()}}}, [&](Builder& b, const Values& x) {
    const auto weights = [&](const Shape& shape) { return b.constant(dice.tensor(shape, DType::f32, 0.2)); };
    const Attrs same{{"pads", Ints{1, 1, 1, 1}}};
    Value* y = b.op("MaxPool", {b.op("Conv", {x[0], weights({16, 1, 3, 3})}, same)}, {{"size", Ints{2, 2}}});
    y = b.op("Resize", {b.op("Conv", {y, weights({32, 16, 3, 3})}, same), b.constant(floats({4}, {1, 1, 1, 2}))});
    y = transpose(b, reduce(b, "ReduceMean", slice(b, y, 3, 1, -1), {2}, false), {2, 0, 1});
    y = b.op("LSTM", {y, weights({1, 512, 32}), weights({1, 512, 128})}, Cell{}.attrs());
    y = b.op("MatMul", {concat(b, {y, mul(b, y, y)}, 3), weights({256, 11})});
    return Values{b.op("Softmax", {gather(b, y, b.ints({3, 1, 4}), 3)})};
  });
}

TEST(CpuBackend, AWarmCallAllocatesNothingAtAnySmallerWidth) {
  const Engine engine(line_reader(), make_backend(Device::cpu, {.threads = 2}));
  Context context(engine);
  const Tensor widest = random_tensor({1, 1, 8, 200}, 2);
  context.run(std::array<View, 1>{widest});
  const int64_t before = allocations;
  for (int64_t width = 9; width < 190; width += 7) {
    context.run(std::array{View{DType::f32, {1, 1, 8, width}, widest.data}});
  }
  EXPECT_EQ(allocations - before, 0);
}

TEST(CpuBackend, ContextsShareAnEngine) {
  const Engine engine(line_reader(), make_backend(Device::cpu, {.threads = 4}));
  std::vector<std::jthread> callers;
  for (const int64_t width : {20, 41, 64}) {
    callers.emplace_back([&engine, width] {
      const Tensor input = random_tensor({1, 1, 8, width}, width), answer = run(engine.model(), {input})[0];
      Context context(engine);
      for (int call = 0; call < 20; ++call) EXPECT_TRUE(is_close(context.run(std::array<View, 1>{input})[0], answer));
    });
  }
}

}  // namespace
}  // namespace treadle::core::test
