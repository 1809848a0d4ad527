#pragma once

#include <string_view>

namespace treadle::cli {

// What Treadle does with one of trtexec's flags.
struct FlagRule {
  enum class Kind { unknown, takes_value, takes_none, ignored, refused };

  Kind kind = Kind::unknown;
  std::string_view reason;  // for which it is ignored or refused
};

// Without its dashes.
FlagRule rule_for(std::string_view flag);

}  // namespace treadle::cli
