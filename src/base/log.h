#pragma once

#include <string_view>

namespace treadle::core {

// Something the user should know that is no error. Goes to standard error.
void notice(std::string_view message);

}  // namespace treadle::core
