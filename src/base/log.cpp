#include "base/log.h"

#include <fmt/core.h>

namespace treadle {

void notice(std::string_view message) { fmt::print(stderr, "note: {}\n", message); }

}  // namespace treadle
