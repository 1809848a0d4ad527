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
  // The value for an input, by its name or by a pattern with one *.
  static std::optional<std::string> lookup(const Pairs& pairs, const std::string& input);

  // One line for each flag that has no meaning here.
  Words notices;

 private:
  std::map<std::string, Words> values_;
};

std::string exec_help();

}  // namespace treadle::cli
