#pragma once

#include "vision/parser.h"

namespace treadle::core::vision {

// The names of a model's classes, from the setting "labels" or else from the model's own description.
class Labels {
 public:
  // For a model that has this many classes.
  static Labels exactly(const ParserSetup& setup, int64_t classes);
  // For one that does not tell. A list starts at class `first`, or at 0 if its first label is a background's.
  static Labels from(const ParserSetup& setup, int64_t first);
  // A list for each line of the file, if it has several with semicolons, as for a classifier with several heads.
  static std::vector<Labels> by_line(const SettingReader& settings);
  // How many there are; 0 without any.
  static int64_t count(const SettingReader& settings, const ClassNames& described);

  Labels() = default;
  // The class's number if it has no name.
  std::string operator[](int64_t class_id) const;
  int64_t size() const { return std::ssize(names_); }
  bool is_background(int64_t class_id) const;

 private:
  explicit Labels(ClassNames names) : names_(std::move(names)) {}

  ClassNames names_;
};

// What the label_map module does for the core. It throws with the line of a mistake.
struct LabelMapReader {
  ClassNames (*read)(const std::string& text, const std::string& path);
};

}  // namespace treadle::core::vision
