#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace treadle::gstreamer::nvinfer {

using Words = std::vector<std::string>;

// One [group] of a config file. It notes which keys were asked for. A value of the wrong form throws, naming its key.
class Group {
 public:
  Group(std::string name, std::filesystem::path folder) : name_(std::move(name)), folder_(std::move(folder)) {}
  void add(const std::string& key, std::string_view value);

  const std::string& name() const { return name_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::optional<std::string> text(const std::string& key);
  // Relative to the file.
  std::optional<std::string> path(const std::string& key);
  std::optional<int> integer(const std::string& key);
  // The number as it is written.
  std::optional<std::string> real(const std::string& key);
  bool flag(const std::string& key);
  // The word for the key's number.
  std::optional<std::string> choice(const std::string& key, const std::map<int, std::string>& words);
  // These are empty if the key is absent.
  Words list(const std::string& key);
  Words reals(const std::string& key);
  std::vector<int> integers(const std::string& key);

  // Those that nothing has asked for.
  Words unread_keys() const;

 private:
  std::string name_;
  std::filesystem::path folder_;
  std::map<std::string, std::string> values_;
  std::set<std::string> asked_;
};

// Of an INI file or, if its name ends in .yml or .yaml, a YAML one. Names and keys are in lower case.
std::map<std::string, Group> read_groups(const std::string& path);

}  // namespace treadle::gstreamer::nvinfer
