#pragma once

#include "treadle/format.h"

namespace treadle::cli {

using namespace utility;
using Words = std::vector<std::string>;

}  // namespace treadle::cli
