#pragma once

#include "treadle/model.h"
#include "treadle/vision.h"

namespace treadle {

struct ChosenSetting {
  std::string key, value, reason;
};

// The settings with which a Pipeline would run the model, the parser first, if these were added to its own. If the
// parser cannot be told, its value is "unknown", with the reason. Empty for a model that does not take images.
std::vector<ChosenSetting> chosen_settings(const Model& model, const Settings& added = {});

}  // namespace treadle
