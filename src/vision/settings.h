#pragma once

#include <span>

#include "base/error.h"
#include "treadle/vision.h"

namespace treadle::core::vision {

struct SettingKey {
  enum Kind : uint8_t { kText, kChoice, kFile, kInteger, kCount, kReal, kReals, kSize };

  std::string_view name;
  Kind kind;
  std::string_view form;  // of a choice, its words between bars
  std::string_view help;
};

// Every key, but for those that start with "user." and, as in "threshold.3", the few that can be set per class.
std::span<const SettingKey> setting_keys();

// Throws on an unknown key or a malformed value.
void check_setting(const std::string& key, const std::string& value);
// `added` over `own`, checked, with the contents of the files that `added` names.
Settings merged_settings(Settings own, const Settings& added);

// Reads checked settings.
class SettingReader {
 public:
  explicit SettingReader(Settings settings);

  const Settings& all() const { return settings_; }
  bool has(const std::string& key) const { return settings_.contains(key); }
  std::string text(const std::string& key, const std::string& fallback = {}) const;
  double real(const std::string& key, double fallback) const;
  int64_t integer(const std::string& key, int64_t fallback) const;
  std::vector<double> reals(const std::string& key, std::vector<double> fallback) const;
  // The setting for this class if there is one, and otherwise the general one.
  double for_class(const std::string& key, int64_t class_id, double fallback) const;
  // Of the file that the setting names.
  const std::string& contents(const std::string& key) const;

 private:
  Settings settings_;
};

}  // namespace treadle::core::vision
