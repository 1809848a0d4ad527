#include "base/log.h"

#include <fmt/core.h>

#include <memory>
#include <mutex>

#include "treadle/log.h"

namespace treadle {
namespace {

using Logger = std::function<void(Severity, std::string_view)>;

std::mutex logger_mutex;
// Shared, so that it is called outside the lock and may itself log. Never destroyed: it may hold Python objects.
std::shared_ptr<const Logger>& current_logger = *new std::shared_ptr<const Logger>;

void log(Severity severity, std::string_view message) {
  std::unique_lock lock(logger_mutex);
  const std::shared_ptr<const Logger> logger = current_logger;
  lock.unlock();
  if (logger)
    (*logger)(severity, message);
  else if (severity == Severity::notice)
    fmt::print(stderr, "note: {}\n", message);
}

}  // namespace

void set_logger(Logger logger) {
  std::shared_ptr<const Logger> other = logger ? std::make_shared<const Logger>(std::move(logger)) : nullptr;
  const std::lock_guard lock(logger_mutex);
  current_logger.swap(other);
}

void core::notice(std::string_view message) { log(Severity::notice, message); }
void core::progress(std::string_view stage) { log(Severity::progress, stage); }

}  // namespace treadle
