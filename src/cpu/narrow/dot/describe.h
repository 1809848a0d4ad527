#pragma once

#include "cpu/narrow/microkernels.h"

namespace treadle::core::cpu {

// The descriptor of a microkernel of register_tile.h. `Dot` also names its kInput and kWeights, and its kDepthPerCycle.
template <class Dot>
NarrowKernel describe(std::string_view name, std::string_view isa, void (*multiply)(PanelGemm&),
                      void (*stage)(const Staging&)) {
  const Microkernel tile{.name = name,
                         .input = Dot::kInput,
                         .weights = Dot::kWeights,
                         .accumulator = is_float(Dot::kWeights) ? DType::f32 : DType::i32,
                         .tile_rows = kTileRows,
                         .lanes = Dot::kLanes,
                         .panel = Dot::kVectors * Dot::kLanes,
                         .group = Dot::kGroup,
                         .depth_step = Dot::kGroup,
                         .depth_per_cycle = Dot::kDepthPerCycle};
  NarrowKernel kernel{tile, isa, 4 * kTileRows, 1, multiply, stage};
  kernel.saturates = requires { Dot::kSaturates; };
  return kernel;
}

}  // namespace treadle::core::cpu
