#include "runtime/backend.h"

#include <chrono>
#include <cstring>

namespace treadle::core {

void Task::run() const {
  try {
    kernel->run(*call);
  } catch (const Error& error) {
    fail("{}: {}", call->node().label(), error.what());
  }
}

void Stream::copy(void* to, const void* from, size_t bytes, Copy /*direction*/) { std::memcpy(to, from, bytes); }

void Stream::zero(void* to, size_t bytes) { std::memset(to, 0, bytes); }

void Stream::run(std::span<const Task> tasks, std::span<const int64_t> /*key*/) {
  for (const Task& task : tasks) task.run();
}

double Stream::time(const Task& task) {
  wait();
  const auto start = std::chrono::steady_clock::now();
  task.run();
  wait();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace treadle::core
