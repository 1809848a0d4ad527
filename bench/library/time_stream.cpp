// time_stream ENGINE FEATURES cpu|cuda THREADS [FLEET TICK]: the median microseconds of one streamed step from host to
// host, for an input [1, 1, FEATURES]. With FLEET, for a time-major model, those of a tick of TICK random ids among
// that many and of a plain batch as large, in turns; then the bytes that a stream takes, before and after all have been
// replaced five times.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <numeric>
#include <random>

#include "treadle/treadle.h"

namespace {

using namespace treadle;

template <class Call>
double microseconds(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

int64_t resident_bytes() {
  int64_t total = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

void time_fleet(const Engine& engine, const Tensor& x, int64_t streams) {
  const int64_t rows = x.shape()[1];
  Stream fleet = engine.stream(), batch = engine.stream();
  std::vector<int64_t> ids(streams);
  std::iota(ids.begin(), ids.end(), 0);
  const auto tick = [&](int64_t first) { fleet.run({&x, 1}, std::span(ids).subspan(first, rows)); };
  batch.run({&x, 1});
  tick(0);
  const int64_t empty = resident_bytes();
  for (int64_t first = 0; first + rows <= streams; first += rows) tick(first);
  const int64_t full = resident_bytes();

  std::mt19937_64 random(1);
  std::vector<double> ticks, batches;
  while (ticks.size() < 200) {
    for (int64_t i = 0; i < rows; ++i) std::swap(ids[i], ids[i + random() % (streams - i)]);
    ticks.push_back(microseconds([&] { tick(0); }));
    batches.push_back(microseconds([&] { batch.run({&x, 1}); }));
  }
  for (int64_t first = 0; first + rows <= 5 * streams; first += rows) {
    const std::span leaving = std::span(ids).subspan(first % streams, rows);
    fleet.reset(leaving);
    for (int64_t& id : leaving) id += streams;
    tick(first % streams);
  }
  std::cout << median(ticks) << ' ' << median(batches) << ' ' << (full - empty) / (streams - rows) << ' '
            << (resident_bytes() - empty) / (streams - rows) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const Device device = std::string(argv[3]) == "cuda" ? Device::cuda : Device::cpu;
  const Engine engine = load(argv[1], {.device = device, .threads = std::stoi(argv[4])});
  const Tensor x(DType::f32, {1, argc > 6 ? std::stoi(argv[6]) : 1, std::stoi(argv[2])});
  std::ranges::fill(x.values<float>(), 0.5F);
  if (argc > 6) {
    time_fleet(engine, x, std::stoi(argv[5]));
    return 0;
  }
  Stream stream = engine.stream();
  std::vector<double> times(50'000);
  for (double& time : times) time = microseconds([&] { stream.run({&x, 1}); });
  std::cout << median(times) << '\n';
}
