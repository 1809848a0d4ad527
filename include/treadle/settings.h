#pragma once

#include <string_view>

#include "treadle/vision.h"

// The settings of image pipelines, for programs that offer them to their own users.
namespace treadle {

struct SettingInfo {
  std::string_view name;
  std::string_view form;  // such as "NUMBER"; of a choice, its words between bars
  std::string_view help;
};
// Every key, but for those that start with "user." and, as in "threshold.3", the few that can be set per class.
std::vector<SettingInfo> known_settings();

// Throws on an unknown key or a malformed value.
void validate_setting(const std::string& key, const std::string& value);

// Those that it was given. The contents of a file are under its setting's key with ".text" added.
const Settings& settings_of(const Engine& engine);

}  // namespace treadle
