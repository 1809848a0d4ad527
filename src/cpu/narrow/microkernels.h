#pragma once

#include <span>
#include <vector>

#include "cpu/routines.h"

// The microkernels of int8 and bfloat16 GEMMs. dot/ has one file for each family of instructions.
namespace treadle::core::cpu {

// The most rows of one call, and the columns of its accumulators.
inline constexpr int64_t kAccumulatorRows = 32;
inline constexpr int64_t kStripColumns = kMaxPanel;

// Further steps of a panel, for a microkernel whose pairs of products saturate. Where a pair could, its second weight
// is taken out of the panel and comes here.
struct SplitSteps {
  std::span<const int32_t> depths;  // where each reads the left operand
  const char* weights = nullptr;
};

// c = a . b for one panel. Strides of the operands count bytes.
struct PanelGemm {
  const char* a;
  int64_t a_stride, rows;
  const char* b;
  int64_t depth, width;  // both padded
  char* c;               // rows of kStripColumns accumulators
  // The weights that come next. Each tile fetches `ahead_step` bytes of them for each group of its depth.
  const char* ahead;
  int64_t ahead_step;
  SplitSteps split;
};

// Converts rows of `count` elements, bytes or floats, to a microkernel's input type. Strides count bytes.
struct Staging {
  const char* from;
  int64_t from_stride;
  char* to;
  int64_t to_stride, rows, count;
  uint8_t flip;        // 0x80 changes a byte's signedness
  int16_t zero_point;  // taken off an unsigned byte that becomes int16
};

struct NarrowKernel : Microkernel {
  std::string_view isa;  // the Routines whose instructions it needs
  int chunk_rows;        // a multiple of tile_rows
  // It works on tiles of this many rows, whatever `rows` is, and so reads and writes beyond them.
  int row_step = 1;
  void (*multiply)(PanelGemm& gemm);
  void (*stage)(const Staging& rows);
  // If set, they bracket a thread's calls of `multiply`.
  void (*enter)() = nullptr;
  void (*leave)() = nullptr;
  bool is_emulated = false;  // never chosen unless it is named
  // If set, the same tile on weights of int16, with panels of kWordPanel.
  void (*multiply_words)(PanelGemm& gemm) = nullptr;
  // It adds pairs of products in 16 bits, and so needs SplitSteps.
  bool saturates = false;
  // If set, one that does so, and is faster where few steps are split.
  const NarrowKernel* for_small_weights = nullptr;
};

// Those that this processor runs, the fastest first.
const std::vector<NarrowKernel>& supported_microkernels();
// For weights of i8 or bf16: the one that TREADLE_CPU_MICROKERNEL names, or else the fastest within the instruction
// set. Null if the processor has none that beats float32. Any other type is an error.
const NarrowKernel* find_microkernel(const Routines& routines, DType weights);

// Each lists what this processor runs of one file's.
std::vector<NarrowKernel> amx_microkernels();
std::vector<NarrowKernel> avx512_microkernels();
std::vector<NarrowKernel> avx2_microkernels();
std::vector<NarrowKernel> neon_microkernels();

// Holds a thread's tile registers for a microkernel.
class TileScope {
 public:
  explicit TileScope(const NarrowKernel& kernel) : kernel_(kernel) {
    if (kernel_.enter) kernel_.enter();
  }
  TileScope(const TileScope&) = delete;
  TileScope& operator=(const TileScope&) = delete;
  ~TileScope() {
    if (kernel_.leave) kernel_.leave();
  }

 private:
  const NarrowKernel& kernel_;
};

}  // namespace treadle::core::cpu
