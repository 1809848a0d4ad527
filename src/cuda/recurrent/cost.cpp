#include "cuda/recurrent/cost.h"

#include <algorithm>
#include <bit>

namespace treadle::core::cuda::recurrent {
namespace {

// Another kernel is compiled only if it is this much faster at some batch size than those before it.
constexpr double kWorthCompiling = 1.15;

// Instructions that the cache holds. A longer step is fetched anew every time, which a lone warp cannot hide.
constexpr int kCachedInstructions = 2000;

// Of a matmul on the float units, for one warp and one tile.
int instructions(const CellTiling& tiling, const Matrix& matrix, int chunks) {
  return chunks * (4 * matrix.slots() + 1) * tiling.rows;
}

double arithmetic_cost(const Layout& layout, const Matrix& matrix) {
  const CellTiling& tiling = layout.tiling;
  const double turns = tiling.warps_per_scheduler();
  if (tiling.tensor) return matrix.chunks * matrix.pieces(tiling) * std::max(8.9 * turns, 10.0);
  // The matmul's shuffles, the cell, and every unrolled chunk.
  int code = matrix.slots() * tiling.rows * 2 + 100 * matrix.groups;
  for (const Matrix& each : layout.matrices) code += instructions(tiling, each, each.in_registers + each.in_shared);
  const double fetch = code * tiling.tiles > kCachedInstructions ? 1.6 : 0.78;
  return instructions(tiling, matrix, matrix.chunks) * std::max(0.75 * turns, fetch);
}

}  // namespace

Cost gemm_cost(const Layout& layout, const Matrix& matrix) {
  if (matrix.chunks == 0) return {};
  const CellTiling& tiling = layout.tiling;
  const int pieces = matrix.pieces(tiling);
  const int stages = tiling.tensor ? 1 : std::countr_zero(static_cast<unsigned>(tiling.lanes));
  const int shuffles = tiling.warps_per_scheduler() * matrix.slots() * (tiling.tensor ? 1 : stages + tiling.rows - 1);
  const int operand_loads = tiling.tensor ? (tiling.rows == 1 ? 1 : 4) : tiling.rows * (tiling.lanes == 32 ? 4 : 2);
  const double loads = tiling.warps * (0.7 * matrix.chunks * operand_loads + 3.5 * matrix.in_shared * pieces);
  const double arithmetic = arithmetic_cost(layout, matrix);
  const int streamed = (matrix.chunks - matrix.in_registers - matrix.in_shared) * pieces;
  // Loads from shared memory overlap the arithmetic only in part.
  return {std::max(arithmetic, loads) + 0.72 * std::min(arithmetic, loads) + 3.6 * shuffles +
              streamed * std::max(12.0 * tiling.warps, 46.0),
          58.0 + 6.6 * stages};
}

Cost exchange_cost(const CellTiling& tiling, int groups) {
  const double pieces = 1.0 * tiling.units(groups) * tiling.rows / tiling.piece_elements();
  if (tiling.team == Team::block) return {2.1 * tiling.warps, 44.0};
  if (tiling.team == Team::grid) return {760.0 + 0.71 * pieces, 210.0 + 1.1 * tiling.blocks};
  if (tiling.is_staged()) return {92.0 + 0.42 * pieces, 62.0 + 0.16 * pieces + 9.8 * tiling.blocks};
  return {1.2 * pieces, 96.0 + 1.2 * pieces + 8.8 * tiling.blocks};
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
  // Of two that are as fast, the smaller leaves more of the GPU to other work; and a grid is slower to launch.
  const double size = 1 + 0.0002 * layout.tiling.blocks + (layout.tiling.team == Team::grid ? 0.05 : 0);
  return size * step * static_cast<double>(divide_up(teams, at_once));
}

const Candidate& cheapest(std::span<const Candidate> candidates, int64_t rows, const Gpu& gpu) {
  return *std::ranges::min_element(candidates, {}, [&](const Candidate& c) { return c.cost(rows, gpu); });
}

std::vector<Candidate> shortlist(std::span<const Candidate> candidates, const Dim& rows, const Gpu& gpu) {
  if (rows.is_constant()) return {cheapest(candidates, std::max<int64_t>(rows.value(), 1), gpu)};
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
