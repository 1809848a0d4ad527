#pragma once

#include <string_view>

namespace treadle::core::onnx {

// Whether a converter may leave this attribute of this op unread. Any other that it leaves is refused, since it may
// change what the op computes.
bool may_go_unread(std::string_view op, std::string_view attribute);

}  // namespace treadle::core::onnx
