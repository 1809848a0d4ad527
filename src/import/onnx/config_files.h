#pragma once

#include "ir/model.h"

namespace treadle::core::onnx {

// Adds the config.json and preprocessor_config.json of a Hugging Face image model to its metadata, under those names.
void add_config_files(Model& model, const std::string& model_path);

}  // namespace treadle::core::onnx
