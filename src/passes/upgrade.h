#pragma once

#include "ir/model.h"

namespace treadle::core {

// Fuses the attention that an engine file from an earlier release holds spelled out.
Model upgraded(Model model);

}  // namespace treadle::core
