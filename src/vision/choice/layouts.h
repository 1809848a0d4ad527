#pragma once

#include "vision/choice/description.h"

namespace treadle::core::vision {

// What a model's outputs hold, as far as their names and types tell.
struct OutputLayout {
  std::string parser, reason;
  Settings settings;  // that follow from it
};

// `settings` are those given and those described. Both throw, naming the flag that settles it, if they cannot tell.
OutputLayout find_layout(const Model& model, const SettingReader& settings, const SelfDescription& description);
// Of a model that reads text.
OutputLayout find_text_layout(const Model& model, const SettingReader& settings);

// Whether any node is of this op, in a loop or not.
bool has_op(const Model& model, OpHandle op);

}  // namespace treadle::core::vision
