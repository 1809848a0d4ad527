#pragma once

#include "import/import.h"
#include "import/keras/module/layer.h"

namespace treadle::core::keras {

// The part of `model` that lies between the chosen inputs and outputs.
Model convert_model(const Layer& model, const ImportOptions& options);

}  // namespace treadle::core::keras
