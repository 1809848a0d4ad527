#pragma once

#include "cli/commands.h"

namespace treadle::cli {

// trtexec's command line, of versions 8 to 11 at once.
class ExecFlags {
 public:
  // Throws on a flag that is unknown, or that would change the results and is not supported.
  explicit ExecFlags(const Words& words);

  bool has(const std::string& flag) const { return values_.contains(flag); }
  std::string text(const std::string& flag) const { return has(flag) ? values_.at(flag).back() : ""; }
  double number(const std::string& flag, double fallback) const;
  // Of every use of the flag.
  Words texts(const std::string& flag) const { return has(flag) ? values_.at(flag) : Words(); }
  Words list(const std::string& flag) const;
  // name:value,... Each splits at its last colon, and a name may be in single quotes.
  Pairs pairs(const std::string& flag) const;
  // At least one. The shapes after --profile=N are those of profile N, and `bound` is "min", "opt" or "max".
  size_t profile_count() const { return profile_count_; }
  Pairs profile_shapes(const std::string& bound, size_t profile) const;

  // In a pattern, * stands for any text.
  static bool matches(const std::string& pattern, const std::string& name);
  // The value for that very name, or else for the longest pattern that matches it.
  static std::optional<std::string> lookup(const Pairs& pairs, const std::string& name);
  // Throws on one that is neither a pattern nor an input's.
  static void check_names(const Pairs& pairs, const std::vector<Port>& inputs);

  // One line for each flag that has no meaning here.
  Words notices;

 private:
  void check(const std::string& word, const std::string& flag, const std::string& value);

  std::map<std::string, Words> values_;
  size_t profile_count_ = 1;
};

std::string exec_help();

}  // namespace treadle::cli
