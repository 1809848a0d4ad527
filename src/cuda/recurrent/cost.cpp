#include "cuda/recurrent/cost.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace treadle::core::cuda::recurrent {
namespace {

// Another kernel is compiled only if it is this much faster at some batch size than those before it.
constexpr double kWorthCompiling = 1.15;

// Instructions that the cache holds. A longer step is fetched anew every time, which a lone warp cannot hide.
constexpr int kCachedInstructions = 2000;
constexpr int kCellInstructions = 100;

// Of two layouts that are as fast, the smaller leaves more of the GPU to other work; and a grid is slower to launch.
constexpr double kPenaltyPerBlock = 0.0002, kGridPenalty = 0.05;

// Of a matmul on the float units, for one warp and one tile.
int instructions(const CellTiling& tiling, const Matrix& matrix, int chunks) {
  return chunks * (4 * matrix.slots() + 1) * tiling.rows;
}

double arithmetic_cost(const Layout& layout, const Matrix& matrix, const CostConstants& cycles) {
  const CellTiling& tiling = layout.tiling;
  const double turns = tiling.warps_per_scheduler();
  if (tiling.tensor)
    return matrix.chunks * matrix.pieces(tiling) * std::max(cycles.mma_per_warp * turns, cycles.mma_alone);
  // The matmul's shuffles, the cell, and every unrolled chunk.
  int code = matrix.slots() * tiling.rows * 2 + kCellInstructions * matrix.groups;
  for (const Matrix& each : layout.matrices) code += instructions(tiling, each, each.in_registers + each.in_shared);
  const double fetch =
      code * tiling.tiles > kCachedInstructions ? cycles.fma_beyond_instruction_cache : cycles.fma_alone;
  return instructions(tiling, matrix, matrix.chunks) * std::max(cycles.fma_per_warp * turns, fetch);
}

}  // namespace

Cost gemm_cost(const Layout& layout, const Matrix& matrix, const CostConstants& cycles) {
  if (matrix.chunks == 0) return {};
  const CellTiling& tiling = layout.tiling;
  const int pieces = matrix.pieces(tiling);
  const int stages = tiling.tensor ? 1 : std::countr_zero(static_cast<unsigned>(tiling.lanes));
  const int shuffles = tiling.warps_per_scheduler() * matrix.slots() * (tiling.tensor ? 1 : stages + tiling.rows - 1);
  const int operand_loads = tiling.tensor ? (tiling.rows == 1 ? 1 : 4) : tiling.rows * (tiling.lanes == 32 ? 4 : 2);
  const double loads = tiling.warps * (cycles.operand_load * matrix.chunks * operand_loads +
                                       cycles.weight_load * matrix.in_shared * pieces);
  const double arithmetic = arithmetic_cost(layout, matrix, cycles);
  const int streamed = (matrix.chunks - matrix.in_registers - matrix.in_shared) * pieces;
  return {std::max(arithmetic, loads) + cycles.serial_share * std::min(arithmetic, loads) + cycles.shuffle * shuffles +
              streamed * std::max(cycles.streamed_per_warp * tiling.warps, cycles.streamed_alone),
          cycles.matmul_latency + cycles.shuffle_latency * stages};
}

Cost exchange_cost(const CellTiling& tiling, int groups, const CostConstants& cycles) {
  const double pieces = 1.0 * tiling.units(groups) * tiling.rows / tiling.piece_elements();
  if (tiling.team == Team::block) return {cycles.barrier_per_warp * tiling.warps, cycles.barrier_latency};
  if (tiling.team == Team::grid)
    return {cycles.grid + cycles.grid_per_piece * pieces,
            cycles.grid_latency + cycles.grid_latency_per_block * tiling.blocks};
  if (tiling.is_staged()) {
    return {cycles.staged + cycles.staged_per_piece * pieces, cycles.staged_latency +
                                                                  cycles.staged_latency_per_piece * pieces +
                                                                  cycles.staged_latency_per_block * tiling.blocks};
  }
  const double sending = cycles.direct_per_piece * pieces;
  return {sending, cycles.direct_latency + sending + cycles.direct_latency_per_block * tiling.blocks};
}

int concurrent_teams(const CellTiling& tiling, const Gpu& gpu) {
  if (tiling.team != Team::cluster || tiling.blocks == 2) return gpu.multiprocessors / tiling.blocks;
  // A cluster lies within one processing cluster, and these have 16 to 18 multiprocessors; the last may have fewer.
  return std::max(1, gpu.multiprocessors / 18 * (16 / tiling.blocks) + 8 / tiling.blocks);
}

double Candidate::cost(int64_t rows, const Gpu& gpu) const {
  const int64_t teams = divide_up(rows, team_rows()) * teams_per_row;
  int64_t at_once = concurrent_teams(layout.tiling, gpu);
  if (layout.tiling.team == Team::grid) at_once -= at_once % teams_per_row;
  const double size =
      1 + kPenaltyPerBlock * layout.tiling.blocks + (layout.tiling.team == Team::grid ? kGridPenalty : 0);
  return size * step * static_cast<double>(divide_up(teams, at_once));
}

const Candidate& cheapest(std::span<const Candidate> candidates, int64_t rows, const Gpu& gpu) {
  return *std::ranges::min_element(candidates, {}, [&](const Candidate& c) { return c.cost(rows, gpu); });
}

Candidate ranked(std::vector<Candidate> candidates, int64_t rows, const Gpu& gpu, size_t rank) {
  std::ranges::stable_sort(candidates, {}, [&](const Candidate& c) { return c.cost(rows, gpu); });
  return candidates[std::min(rank, candidates.size() - 1)];
}

std::vector<Candidate> shortlist(std::span<const Candidate> candidates, const Dim& rows, const Gpu& gpu) {
  const int64_t known_rows = rows.is_constant() ? std::max<int64_t>(rows.value(), 1) : 1;
  if (const char* forced = std::getenv("TREADLE_CUDA_LAYOUT"))
    return {ranked({candidates.begin(), candidates.end()}, known_rows, gpu, std::strtoul(forced, nullptr, 10))};
  if (rows.is_constant()) return {cheapest(candidates, known_rows, gpu)};
  std::vector<Candidate> chosen;
  for (const int batch : {1, 128, 32, 8, 64, 16, 4}) {
    const Candidate& best = cheapest(candidates, batch, gpu);
    if (chosen.empty() || cheapest(chosen, batch, gpu).cost(batch, gpu) > kWorthCompiling * best.cost(batch, gpu)) {
      chosen.push_back(best);
    }
  }
  return chosen;
}

}  // namespace treadle::core::cuda::recurrent
