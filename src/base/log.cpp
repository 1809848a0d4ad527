#include "base/log.h"

#include <fmt/core.h>

namespace treadle::core {

void notice(std::string_view message) { fmt::print(stderr, "note: {}\n", message); }

}  // namespace treadle::core
