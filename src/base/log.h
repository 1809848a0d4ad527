#pragma once

#include <string_view>

namespace treadle::core {

// Both go to the logger of treadle/log.h.
void notice(std::string_view message);
void progress(std::string_view stage);

}  // namespace treadle::core
