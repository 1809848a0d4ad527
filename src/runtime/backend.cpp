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

void Transfer::run_on_host() const {
  for (size_t row = 0; row < rows && bytes > 0; ++row)
    std::memcpy(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, bytes);
}

void Stream::transfer(std::span<const Transfer> transfers, Copy direction) {
  for (const auto& [to, from, bytes, rows, to_pitch, from_pitch] : transfers) {
    for (size_t row = 0; row < rows; ++row)
      copy(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, bytes,
           direction);
  }
}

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
