// time_widths ENGINE: on a GPU, the time to a line reader's first result, and then 10,000 calls at random widths.
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>

#include "treadle/treadle.h"

namespace {

using Clock = std::chrono::steady_clock;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

size_t used_megabytes() {
  size_t free = 0, total = 0;
  cudaMemGetInfo(&free, &total);
  return (total - free) >> 20;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  using namespace treadle;
  cudaFree(nullptr);
  const Clock::time_point started = Clock::now();
  const Engine engine = load(argv[1], {.device = Device::cuda});
  Context context = engine.context();
  const Tensor widest = engine.copy_to(Place::gpu, Tensor(DType::f32, {1, 1, 32, 640}));
  context.run({&widest, 1});
  std::cout << "the first result comes " << microseconds_since(started) / 1000 << " ms after CUDA's start\n";

  std::mt19937 random(0);
  std::map<int64_t, std::vector<double>> times;
  for (int call = 1; call <= 10'000; ++call) {
    const int64_t width = std::uniform_int_distribution<int64_t>(64, 640)(random);
    const Tensor line = Tensor::borrow(DType::f32, {1, 1, 32, width}, widest.data(), Place::gpu);
    const Clock::time_point start = Clock::now();
    context.run({&line, 1});
    times[width].push_back(microseconds_since(start));
    if (call == 100 || call % 2500 == 0) std::cout << used_megabytes() << " MiB in use after " << call << " calls\n";
  }
  std::vector<double> ratios;
  for (const auto& [width, own] : times)
    for (const double time : own) ratios.push_back(time / quantile(own, 0.5));
  std::cout << "p99 is " << quantile(ratios, 0.99) << " times the median of its width\n";
}
