#pragma once

#include "ir/model.h"

namespace treadle::core {

// Warnings of the sizes that an export has fixed, though the network would take any. Sizes that inputs declare are
// left out unless `blames_inputs`, for when the user has fixed them.
std::vector<std::string> baked_sizes(const Model& model, bool blames_inputs = true);
// The same, as notices.
void report_baked_sizes(const Model& model, bool blames_inputs);

}  // namespace treadle::core
