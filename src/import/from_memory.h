#pragma once

#include "import/import.h"

namespace treadle::core {

// As import_model, for the bytes of a file with the extension `format`, which has no dot.
Model import_bytes(std::string_view bytes, const std::string& format, const ImportOptions& options = {});

}  // namespace treadle::core
