#include "cpu/simd/vector.h"

namespace treadle::core::cpu::TREADLE_ISA {

Routines routines() {
  Routines table{
      {.name = HWY_STR(TREADLE_ISA), .tile_rows = kTileRows, .lanes = kLanes, .panel = kPanel, .fuses_epilogue = true}};
  for (const auto add : {add_gemm, add_window, add_winograd, add_cell, add_pointwise, add_rows}) add(table);
  return table;
}

}  // namespace treadle::core::cpu::TREADLE_ISA
