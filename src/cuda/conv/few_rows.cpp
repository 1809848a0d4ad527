#include "cuda/conv/few_rows.h"

#include <algorithm>

namespace treadle::core::cuda {
namespace {

constexpr int64_t kStepDepth = kStepBytes / 2, kGroupColumns = 8, kMostWarps = 16;
// What a thread's registers hold: steps of x, fewer if it is normalised or float32, and steps of a group's weights.
constexpr int64_t kMostSteps = 4, kMostWideSteps = 2, kMostWeightSteps = 6, kMostGroups = 4;

}  // namespace

bool FewRowsGemm::suits(const Numerics& numerics, int64_t depth, const Gpu& gpu) {
  return size_of(numerics.operand()) == 2 && numerics.mma().runs_on(gpu) && depth % 8 == 0;
}

bool FewRowsGemm::can_normalize(int64_t depth) {
  return depth % 8 == 0 && depth <= kMostWarps * kMostWideSteps * kStepDepth;
}

FewRowsGemm::FewRowsGemm(const Numerics& numerics, int64_t depth, int64_t columns, const RowNorm* norm, Target& target)
    : epsilon_(norm ? norm->epsilon : 0) {
  const int64_t all_steps = divide_up(depth, kStepDepth), all_groups = round_up(columns, kUnitColumns) / kGroupColumns;
  const int64_t steps =
      std::min(divide_up(all_steps, kMostWarps), norm || numerics.x == DType::f32 ? kMostWideSteps : kMostSteps);
  const int64_t warps = std::min(divide_up(all_steps, steps), kMostWarps);
  const int64_t groups =
      std::min({divide_up(all_groups, target.gpu().multiprocessors), kMostWeightSteps / steps, kMostGroups});
  tiles_ = to_index(divide_up(all_groups, groups));
  to_index(kFewRows * columns);
  shape_ = {.grid = {std::min(tiles_, 2 * target.gpu().multiprocessors)}, .threads = static_cast<int>(warps * 32)};
  Source source = numerics.source("cuda/conv/few_rows.cuh", target.gpu());
  source.define("DEPTH", depth).define("WARPS", warps).define("STEPS", steps).define("GROUPS", groups);
  source.define("NORM", !norm ? 0 : norm->is_centred ? 1 : 2);
  eight_rows_ = &target.function(source, "eight_rows");
  sixteen_rows_ = &target.function(source, "sixteen_rows");
}

void FewRowsGemm::launch(CudaStream& stream, const GemmArgs& gemm) const {
  stream.launch(gemm.pixels <= kFewRows / 2 ? *eight_rows_ : *sixteen_rows_, shape_,
                FewRowsArgs{gemm.x, gemm.weights, gemm.out, gemm.pixels, tiles_, epsilon_});
}

}  // namespace treadle::core::cuda
