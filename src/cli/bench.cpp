#include <algorithm>
#include <chrono>
#include <numeric>

#include "api/compiled.h"
#include "base/text.h"
#include "cli/bench_inputs.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/terminal.h"

namespace treadle::core::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

// Sorted microseconds.
std::vector<double> time_calls(Context& context, BenchInputs& inputs, double seconds) {
  constexpr size_t kWarmUpCalls = 3, kMinCalls = 5, kMaxCalls = 10'000'000;
  // Warming up on the largest size alone leaves every other size new when it is first timed.
  context.set_inputs(inputs.largest());
  auto start = Clock::now();
  for (size_t call = 0; call < kWarmUpCalls || seconds_since(start) < seconds / 10; ++call) context.execute();

  std::vector<double> times;
  start = Clock::now();
  while (times.size() < kMinCalls || (seconds_since(start) < seconds && times.size() < kMaxCalls)) {
    if (inputs.varies()) context.set_inputs(inputs.draw());
    const auto call = Clock::now();
    context.execute();
    times.push_back(seconds_since(call) * 1e6);
  }
  std::sort(times.begin(), times.end());
  return times;
}

void print_profile(const std::vector<KernelTime>& kernels) {
  constexpr size_t kSourcesShown = 3;
  double total = 0;
  for (const KernelTime& kernel : kernels) total += kernel.microseconds;
  fmt::print("\n{:>10} {:>6} {:>6}  kernel: source nodes\n", "us", "share", "calls");
  for (const KernelTime& kernel : kernels) {
    const std::span shown(kernel.sources.data(), std::min(kernel.sources.size(), kSourcesShown));
    fmt::print("{:10.1f} {:5.1f}% {:6}  {}: {}{}\n", kernel.microseconds, 100 * kernel.microseconds / total,
               kernel.calls, kernel.kernel, joined(shown), shown.size() < kernel.sources.size() ? ", ..." : "");
  }
  fmt::print("{:10.1f} in all, with each kernel run alone\n", total);
}

}  // namespace

int bench(const ModelArguments& arguments, const BenchArguments& bench) {
  BenchInputs inputs(arguments);
  std::optional<Progress> shown(std::in_place);
  const auto compiled = api::Access::compiled(arguments.build(inputs.load(arguments)));
  inputs.prepare(compiled->model());
  // Its painting would be timed.
  shown.reset();
  Context context(compiled->engine);
  const std::vector<double> times = time_calls(context, inputs, bench.seconds);
  const double median = times[times.size() / 2], p99 = times[times.size() * 99 / 100];
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size());
  const std::vector<KernelTime> kernels = bench.profile ? profile(context, inputs) : std::vector<KernelTime>();

  if (!bench.json) {
    fmt::print("median {:.1f} us, mean {:.1f} us, p99 {:.1f} us, over {} runs\n", median, mean, p99, times.size());
    if (bench.profile) print_profile(kernels);
    return 0;
  }
  Json report = {{"median_us", median}, {"mean_us", mean}, {"p99_us", p99}, {"runs", times.size()}};
  for (const KernelTime& kernel : kernels)
    report["profile"].push_back(
        {{"kernel", kernel.kernel}, {"sources", kernel.sources}, {"us", kernel.microseconds}, {"calls", kernel.calls}});
  print_json(report);
  return 0;
}

}  // namespace treadle::core::cli
