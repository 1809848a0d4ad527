#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace treadle {

enum class Severity : uint8_t {
  progress,  // what a long build has begun to do
  notice,    // something to know that is no error; errors are thrown
};

// For the whole process; it may be called from any thread. An empty one restores the default, which writes notices to
// standard error.
void set_logger(std::function<void(Severity, std::string_view message)> logger);

}  // namespace treadle
