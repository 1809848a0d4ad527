#pragma once

#include "ir/model.h"

namespace treadle::core {

// As standard ONNX of opset 20. Throws, naming every op that the standard cannot express, and then writes nothing.
void save_onnx(const Model& model, const std::string& path);

}  // namespace treadle::core
