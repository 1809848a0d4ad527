#pragma once

#include <string_view>

#include "import/import.h"

namespace treadle::uff {

Model import_uff(std::string_view bytes, const ImportOptions& options);

}  // namespace treadle::uff
