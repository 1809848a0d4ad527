#pragma once

#include "import/uff/source_node.h"

// The operations that stood for TensorRT's plugins, whose names begin with an underscore.
namespace treadle::core::uff {

inline constexpr std::string_view kDetectionOutput = "_NMS_TRT";
// Not from a file: it gives the second output of the operation above.
inline constexpr std::string_view kDetectionCount = "_NMS_TRT:1";

// Null if the plugin is not supported.
Converter find_plugin(const std::string& operation);

}  // namespace treadle::core::uff
