#pragma once

#include "vision/settings.h"

namespace treadle::core::vision {

// The names of a model's classes, from the setting "labels".
class Labels {
 public:
  // `classes` is how many the model has, if it tells. Otherwise the list starts at class 1, as in the Object Detection
  // API, unless its first label is a background's.
  Labels(const SettingReader& settings, std::optional<int64_t> classes);

  // The class's number if it has no name.
  std::string operator[](int64_t class_id) const;

  // How many a list holds; 0 without one.
  static int64_t count(const SettingReader& settings);

 private:
  std::map<int64_t, std::string> names_;
};

}  // namespace treadle::core::vision
