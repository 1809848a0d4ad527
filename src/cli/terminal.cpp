#include "cli/terminal.h"

#include <fmt/core.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "treadle/log.h"

namespace treadle::cli {
namespace {

using namespace std::chrono_literals;

std::mutex mutex;
std::string stage;
bool is_shown = false;
std::jthread painter;

void erase_line() {
  if (is_shown) std::fputs("\r\33[K", stderr);
  is_shown = false;
}

void paint(const std::stop_token& stop) {
  const auto start = std::chrono::steady_clock::now();
  std::condition_variable_any sleeper;
  std::unique_lock lock(mutex);
  for (auto pause = 500ms; !sleeper.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); }); pause = 100ms) {
    fmt::print(stderr, "\r\33[K{} ({} s)", stage, (std::chrono::steady_clock::now() - start) / 1s);
    is_shown = true;
  }
  erase_line();
}

}  // namespace

Progress::Progress() {
  if (!isatty(STDERR_FILENO)) return;
  set_logger([](Severity severity, std::string_view message) {
    if (severity == Severity::notice) return print(stderr, fmt::format("note: {}\n", message));
    const std::lock_guard lock(mutex);
    stage = message;
  });
  painter = std::jthread(paint);
}

Progress::~Progress() { painter = {}; }

void print(std::FILE* file, std::string_view text) {
  const std::lock_guard lock(mutex);
  erase_line();
  std::fwrite(text.data(), 1, text.size(), file);
}

void print_error(std::string_view message) { print(stderr, fmt::format("error: {}\n", message)); }

}  // namespace treadle::cli
