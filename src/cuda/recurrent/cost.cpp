#include "cuda/recurrent/cost.h"

#include <algorithm>
#include <bit>

namespace treadle::cuda::recurrent {
namespace {

// Another kernel is compiled only if it is this much faster at some batch size than those before it.
constexpr double kWorthCompiling = 1.2;

int warps_per_scheduler(const Tiling& tiling) { return divide_up(tiling.warps, 4); }

}  // namespace

Cost product_cost(const Tiling& tiling, const Matrix& matrix) {
  if (matrix.chunks == 0) return {};
  const double pieces = matrix.pieces(tiling), turns = warps_per_scheduler(tiling);
  const int stages = tiling.tensor ? 1 : std::countr_zero(static_cast<unsigned>(tiling.lanes));
  const double shuffles = matrix.slots() * (tiling.tensor ? 1 : stages + tiling.rows - 1);
  const double arithmetic = turns * matrix.chunks * (tiling.tensor ? 7 * pieces : (4.4 * pieces + 1) * tiling.rows);
  const int operand_load = tiling.tensor ? (tiling.rows == 1 ? 1 : 4) : tiling.rows * (tiling.lanes == 32 ? 4 : 2);
  const double loads = tiling.warps * (matrix.chunks * operand_load + matrix.in_shared * pieces * 4);
  const double streamed = (matrix.chunks - matrix.in_registers - matrix.in_shared) * pieces;
  return {std::max(arithmetic, loads) + 0.3 * std::min(arithmetic, loads) + 3 * turns * shuffles +
              streamed * std::max(16 * tiling.warps, 60),
          60 + 25.0 * stages};
}

Cost exchange_cost(const Tiling& tiling, int groups) {
  const double pieces = 1.0 * tiling.units(groups) * tiling.rows / tiling.piece_elements();
  if (tiling.team == Team::block) return {10, 40};
  if (tiling.team == Team::grid) return {700 + 0.6 * pieces, 1200 + 3.0 * tiling.blocks};
  return tiling.staged ? Cost{60 + 0.3 * pieces, 280 + 0.5 * pieces} : Cost{1.2 * pieces, 280 + 1.2 * pieces};
}

int concurrent_teams(const Tiling& tiling, const Gpu& gpu) {
  if (tiling.team != Team::cluster || tiling.blocks == 2) return gpu.multiprocessors / tiling.blocks;
  // A cluster lies within one processing cluster, and these have 16 to 18 multiprocessors; the last may have fewer.
  return std::max(1, gpu.multiprocessors / 18 * (16 / tiling.blocks) + 8 / tiling.blocks);
}

double Candidate::cost(int64_t rows, const Gpu& gpu) const {
  const int64_t teams = divide_up(rows, team_rows()) * teams_per_row;
  int64_t at_once = concurrent_teams(layout.tiling, gpu);
  if (layout.tiling.team == Team::grid) at_once -= at_once % teams_per_row;
  // Of two that are as fast, the smaller leaves more of the GPU to other work.
  const double size = 1 + 0.0002 * layout.tiling.blocks;
  return size * step * static_cast<double>(divide_up(teams, at_once));
}

const Candidate& cheapest(std::span<const Candidate> candidates, int64_t rows, const Gpu& gpu) {
  return *std::ranges::min_element(candidates, {}, [&](const Candidate& c) { return c.cost(rows, gpu); });
}

std::vector<Candidate> shortlist(std::span<const Candidate> candidates, const Dim& rows, const Gpu& gpu) {
  if (rows.is_constant()) return {cheapest(candidates, std::max<int64_t>(rows.value(), 1), gpu)};
  std::vector<Candidate> chosen;
  for (const int batch : {1, 32, 128, 8, 64, 16, 4}) {
    const Candidate& best = cheapest(candidates, batch, gpu);
    if (chosen.empty() || cheapest(chosen, batch, gpu).cost(batch, gpu) > kWorthCompiling * best.cost(batch, gpu)) {
      chosen.push_back(best);
    }
  }
  return chosen;
}

}  // namespace treadle::cuda::recurrent
