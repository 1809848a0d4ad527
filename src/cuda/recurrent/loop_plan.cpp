#include "cuda/recurrent/loop_plan.h"

#include <algorithm>

namespace treadle::core::cuda::recurrent {
namespace {

// Estimates of what a compiled loop adds to its matmuls.
constexpr double kBarrierCycles = 50, kBarrierCyclesPerWarp = 2;
constexpr double kWarpReductionCycles = 130, kBlockReductionCycles = 30;
constexpr double kOpCycles = 8, kOpCyclesPerElement = 4, kShuffleCycles = 20;
constexpr double kTensorCoreCycles = 200, kClusterExchangeCycles = 280, kRowExchangeCycles = 330;

int per_thread(int64_t width, const CellTiling& tiling) { return static_cast<int>(divide_up(width, tiling.threads())); }

// The registers that loop.cuh takes outside its matmuls.
int other_registers(const PersistentLoop& op, const CellTiling& tiling) {
  int kept = 0, widest = 0;
  for (const int64_t width : op.kept) kept += per_thread(width, tiling) * (op.matrices > 0 ? 1 : 8);
  for (const int64_t width : op.computed) widest = std::max(widest, per_thread(width, tiling));
  return 32 + kept + 2 * widest + static_cast<int>(2 * op.sliced + 4 * op.matrices);
}

void consider(const PersistentLoop& op, std::span<const Tensor> matrices, const CellTiling& tiling, const Gpu& gpu,
              std::vector<Candidate>& out) {
  Layout layout{tiling};
  const double turns = tiling.warps_per_scheduler(), barrier = kBarrierCycles + kBarrierCyclesPerWarp * tiling.warps;
  double step = static_cast<double>(op.reducers) *
                (kWarpReductionCycles + (tiling.warps > 1 ? barrier + kBlockReductionCycles : 0));
  int64_t pieces = op.reducers * kReducerPieces;
  for (const int64_t width : op.computed) step += kOpCycles + kOpCyclesPerElement * turns * per_thread(width, tiling);
  for (size_t i = 0; i < op.shuffles.size(); i += 2) {
    if (op.shuffles[i + 1] % tiling.threads() == 0) continue;
    pieces += 2 * divide_up(op.shuffles[i], 4);
    step += barrier + kShuffleCycles;
  }

  for (const Tensor& matrix : matrices) {
    const auto columns = static_cast<int>(divide_up(matrix.shape[0], tiling.units(1)));
    const int slots = tiling.tensor || columns > 2 ? round_up(columns, 4) : columns;
    // Both mailboxes must be whole pieces.
    if (tiling.units(1) * slots % 4 != 0) return;
    const Matrix& placed =
        layout.matrices.emplace_back(matrix_for(tiling, 1, slots, static_cast<int>(matrix.shape[1])));
    pieces += tiling.mailbox_pieces(placed.chunks * tiling.chunk_elements()) + 1 + tiling.units(1) * slots / 2;
  }
  if (pieces > gpu.shared_bytes_per_block / kPieceBytes) return;
  if (!layout.place(other_registers(op, tiling), static_cast<int>(pieces), gpu)) return;

  for (const Matrix& matrix : layout.matrices) {
    const Cost matmul = gemm_cost(layout, matrix, kCosts);
    step += matmul.busy + matmul.waiting + barrier + (tiling.tensor ? kTensorCoreCycles : 0);
    const double messages = tiling.units(1) * (matrix.slots() % 4 == 0 ? matrix.slots() / 4 : matrix.slots());
    step += tiling.team == Team::block ? barrier : kClusterExchangeCycles + messages;
    if (tiling.rows > 1) step += kRowExchangeCycles + tiling.rows * matrix.chunks * tiling.chunk_pieces();
  }
  out.push_back({std::move(layout), step});
}

}  // namespace

std::vector<Candidate> loop_candidates(const PersistentLoop& op, std::span<const Tensor> matrices, Precision precision,
                                       const Gpu& gpu) {
  std::vector<Candidate> candidates;
  for (CellTiling tiling : block_tilings(gpu, precision)) {
    // Each row of a tile has a block of its own.
    for (tiling.blocks = tiling.rows; tiling.blocks <= (matrices.empty() ? 1 : largest_cluster(gpu));
         tiling.blocks *= 2) {
      tiling.team = tiling.blocks == 1 ? Team::block : Team::cluster;
      consider(op, matrices, tiling, gpu, candidates);
    }
  }
  return candidates;
}

}  // namespace treadle::core::cuda::recurrent
