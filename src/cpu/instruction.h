#pragma once

#include <array>

#include "cpu/routines.h"
#include "lower/ops.h"

namespace treadle::core::cpu {

// One computing step of an Elementwise program, as a loop over arrays. The result may overwrite an operand of its
// own dtype.
struct Instruction {
  using Operands = std::array<const void*, 3>;
  using Loop = void (*)(const Instruction&, const Operands&, void* result, int64_t count);

  // For the step at `index`.
  Instruction(const Routines& routines, const lower::Elementwise& program, int index);

  const Routines* routines;
  lower::Elementwise::Step step;
  DType operand_dtype;  // of the first
  Loop loop;
};

// Whether the node is elementwise and can be an instruction.
bool has_instruction(const Node& node);

}  // namespace treadle::core::cpu
