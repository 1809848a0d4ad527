#pragma once

#include <map>

#include "cpu/routines.h"

namespace treadle::core::cpu {

// The vector loops that only one kernel needs, for each instruction set. Their file in simd/ holds one static instance,
// after HWY_AFTER_NAMESPACE so that it runs on any processor.
template <class Loops>
struct IsaTable {
  IsaTable(std::string_view isa, Loops loops) { entries().emplace(isa, loops); }

  static const Loops& of(const Routines& routines) { return entries().at(routines.name); }

 private:
  static std::map<std::string_view, Loops>& entries() {
    static std::map<std::string_view, Loops> all;
    return all;
  }
};

}  // namespace treadle::core::cpu
