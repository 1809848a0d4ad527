#pragma once

#include <map>
#include <string>

namespace treadle::core::calibration {

// The module's entry, "treadle_read_archive": the members of a zip file, by name.
using ReadArchive = void (*)(const std::string& path, std::map<std::string, std::string>& members);

}  // namespace treadle::core::calibration
