#include <algorithm>
#include <chrono>
#include <numeric>

#include "cli/bench_inputs.h"
#include "cli/commands.h"
#include "cli/profile.h"
#include "cli/terminal.h"

namespace treadle::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

// Sorted microseconds.
std::vector<double> time_calls(Context& context, BenchInputs& inputs, double seconds) {
  constexpr size_t kWarmUpCalls = 3, kMinCalls = 5, kMaxCalls = 10'000'000;
  // Warming up on the largest size alone leaves every other size new when it is first timed.
  auto start = Clock::now();
  for (size_t call = 0; call < kWarmUpCalls || seconds_since(start) < seconds / 10; ++call)
    context.run(inputs.largest());

  std::vector<double> times;
  start = Clock::now();
  while (times.size() < kMinCalls || (seconds_since(start) < seconds && times.size() < kMaxCalls)) {
    const std::span<const Tensor> given = inputs.varies() ? inputs.draw() : inputs.largest();
    const auto call = Clock::now();
    context.run(given);
    times.push_back(seconds_since(call) * 1e6);
  }
  std::sort(times.begin(), times.end());
  return times;
}

}  // namespace

int bench(const ModelArguments& arguments, const BenchArguments& bench) {
  BenchInputs inputs(arguments);
  std::optional<Progress> shown(std::in_place);
  const Engine engine = arguments.build(inputs.load(arguments));
  inputs.move_to(engine);
  // Its painting would be timed.
  shown.reset();
  Context context = engine.context();
  context.assume_tensors_ready();
  const std::vector<double> times = time_calls(context, inputs, bench.seconds);
  const double median = times[times.size() / 2], p99 = times[times.size() * 99 / 100];
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size());
  const std::vector<KernelTime> kernels =
      bench.profile ? profile(context, inputs.largest()) : std::vector<KernelTime>();

  if (!bench.json) {
    fmt::print("median {:.1f} us, mean {:.1f} us, p99 {:.1f} us, over {} runs\n", median, mean, p99, times.size());
    if (bench.profile) print_profile(kernels);
    return 0;
  }
  Json report = {{"median_us", median}, {"mean_us", mean}, {"p99_us", p99}, {"runs", times.size()}};
  add_profile(report, kernels);
  print_json(report);
  return 0;
}

}  // namespace treadle::cli
