#include "cli/profile.h"

#include <algorithm>

#include "cli/common.h"

namespace treadle::cli {
namespace {

struct OpTime {
  std::string op;
  double microseconds = 0;
  int64_t kernels = 0;
};

// The slowest comes first.
std::vector<OpTime> totals_by_op(const std::vector<KernelTime>& kernels) {
  std::vector<OpTime> totals;
  for (const KernelTime& kernel : kernels) {
    const auto found = std::ranges::find(totals, kernel.op, &OpTime::op);
    OpTime& total = found == totals.end() ? totals.emplace_back(OpTime{kernel.op}) : *found;
    total.microseconds += kernel.microseconds;
    ++total.kernels;
  }
  std::ranges::stable_sort(totals, std::greater(), &OpTime::microseconds);
  return totals;
}

}  // namespace

std::vector<KernelTime> profile(Context& context, std::span<const Tensor> inputs) {
  constexpr int kRuns = 7;
  std::vector<KernelTime> best = context.profile(inputs);
  for (int run = 1; run < kRuns; ++run) {
    const std::vector<KernelTime> times = context.profile(inputs);
    for (size_t i = 0; i < std::min(best.size(), times.size()); ++i)
      best[i].microseconds = std::min(best[i].microseconds, times[i].microseconds);
  }
  std::ranges::stable_sort(best, std::greater(), &KernelTime::microseconds);
  return best;
}

void print_profile(const std::vector<KernelTime>& kernels) {
  constexpr size_t kSourcesShown = 3, kKernelsShown = 30;
  double total = 0;
  for (const KernelTime& kernel : kernels) total += kernel.microseconds;
  const auto print_row = [&](double microseconds, int64_t count, const std::string& what) {
    fmt::print("{:10.1f} {:5.1f}% {:7}  {}\n", microseconds, total > 0 ? 100 * microseconds / total : 0, count, what);
  };
  fmt::print("\n{:>10} {:>6} {:>7}  kernel: source nodes\n", "us", "share", "calls");
  KernelTime rest;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const KernelTime& kernel = kernels[i];
    if (i >= kKernelsShown) {
      rest.microseconds += kernel.microseconds;
      rest.calls += kernel.calls;
      continue;
    }
    const std::span shown(kernel.sources.data(), std::min(kernel.sources.size(), kSourcesShown));
    print_row(
        kernel.microseconds, kernel.calls,
        fmt::format("{}: {}{}", kernel.kernel, joined(shown), shown.size() < kernel.sources.size() ? ", ..." : ""));
  }
  if (rest.calls > 0)
    print_row(rest.microseconds, rest.calls,
              fmt::format("{} more, which --json lists", kernels.size() - kKernelsShown));
  fmt::print("\n{:>10} {:>6} {:>7}  op\n", "us", "share", "kernels");
  for (const OpTime& op : totals_by_op(kernels)) print_row(op.microseconds, op.kernels, op.op);
  fmt::print("{:10.1f} in all, with each kernel run alone\n", total);
}

void add_profile(Json& report, const std::vector<KernelTime>& kernels) {
  for (const KernelTime& kernel : kernels)
    report["profile"].push_back({{"kernel", kernel.kernel},
                                 {"op", kernel.op},
                                 {"sources", kernel.sources},
                                 {"us", kernel.microseconds},
                                 {"calls", kernel.calls}});
  for (const OpTime& op : totals_by_op(kernels))
    report["ops"].push_back({{"op", op.op}, {"us", op.microseconds}, {"kernels", op.kernels}});
}

}  // namespace treadle::cli
