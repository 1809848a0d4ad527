// time_stream ENGINE FEATURES: the median microseconds of one streamed step on the CPU, for an input [1, 1, FEATURES].
#include <algorithm>
#include <chrono>
#include <iostream>

#include "treadle/treadle.h"

int main(int /*argc*/, char** argv) {
  using namespace treadle;
  Stream stream = load(argv[1], {.device = Device::cpu}).stream();
  const Tensor x(DType::f32, {1, 1, std::stoi(argv[2])});
  std::ranges::fill(x.values<float>(), 0.5F);
  std::vector<double> times(50'000);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    stream.run({&x, 1});
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  std::cout << times[times.size() / 2] << '\n';
}
