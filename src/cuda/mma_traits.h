#pragma once

#include <string_view>

#include "cuda/function.h"
#include "cuda/gpu.h"

namespace treadle::core::cuda {

// What a GEMM multiplies. With u8, x is unsigned and the weights are signed.
enum class Operand : uint8_t { f32, tf32, f16, bf16, s8, u8, e4m3 };

// How tensor cores multiply one kind of operand. Every instruction takes 32 bytes of depth.
struct MmaTraits {
  Operand operand;
  DType stored, accumulator;
  std::string_view x_type, weights_type;  // as PTX names them; empty if tensor cores have no such type
  int first_architecture;
  std::string_view wgmma_flags;  // the signs and transposes that its wgmma takes

  bool runs_on(const Gpu& gpu) const { return !x_type.empty() && gpu.architecture >= first_architecture; }
  // Defines what device/mma.cuh needs.
  void define(Source& source, const Gpu& gpu) const;
  // A function `name`(accumulators, x, weights, accumulates) for 64 rows and this many columns. The weights are a
  // descriptor of a tile in shared memory. So is x, unless it is `from_registers`: then it is four words, and the
  // weights' tile has the depth as its rows.
  std::string wgmma_code(std::string_view name, int columns, bool from_registers = false) const;
};

// These throw if there is no entry.
const MmaTraits& mma_traits(Operand operand);
Operand operand_of(Precision precision);

}  // namespace treadle::core::cuda
