#include "cuda/recurrent/cell_plan.h"

#include <algorithm>

namespace treadle::core::cuda::recurrent {
namespace {

// The registers that cell.cuh takes outside its matmuls, from the compiler's reports.
int other_registers(const CellSizes& sizes, const CellTiling& tiling, int groups) {
  const int state_pieces = tiling.units(groups) * tiling.rows / tiling.piece_elements();
  const int in_flight = 4 * std::min(8, divide_up(state_pieces, tiling.threads()));
  const int feed = sizes.layers > 1 ? tiling.tiles * (in_flight + 4) + 8 * groups : 0;
  const int exchange = tiling.team == Team::grid || tiling.is_staged() ? in_flight + 4 : 0;
  const int fetching_ahead = tiling.team == Team::grid && tiling.tiles > 1 && !tiling.tensor ? 16 : 0;
  return 18 + 6 * groups + tiling.tiles * (10 + 6 * groups) + exchange + fetching_ahead + feed;
}

void consider(const CellSizes& sizes, const CellTiling& tiling, int groups, const Gpu& gpu,
              std::vector<Candidate>& out) {
  const int gates = sizes.cell.gates();
  Layout layout{tiling,
                {matrix_for(tiling, groups, sizes.resets_first() ? 2 : gates, sizes.state),
                 matrix_for(tiling, groups, 1, sizes.has_inner() ? sizes.hidden : 0),
                 matrix_for(tiling, groups, gates, sizes.layers > 1 ? sizes.state : 0)}};
  const int mailbox = tiling.mailbox_pieces(buffer_width(layout));
  const int mailboxes = mailbox * (sizes.has_inner() ? 2 : 1) + (sizes.layers > 1 ? mailbox : 1);
  const int pieces = (tiling.team == Team::grid ? 1 : tiling.tiles) * mailboxes;
  if (!layout.place(other_registers(sizes, tiling, groups), pieces, gpu)) return;
  const double step = step_cost(sizes, layout, kCosts);
  out.push_back({std::move(layout), step, sizes.cell.directions() * sizes.layers});
}

// The ways in which `tiling.blocks` blocks can form a team.
std::vector<CellTiling> teams_of(const CellSizes& sizes, CellTiling tiling, const Gpu& gpu) {
  if (tiling.blocks == 1) return {tiling};
  std::vector<CellTiling> teams;
  // More tiles on the float units would overflow even the second instruction cache.
  const int most_tiles = tiling.rows < 8 ? 1 : tiling.tensor ? 4 : 2;
  for (tiling.tiles = 1; tiling.tiles <= most_tiles; ++tiling.tiles) {
    if (tiling.blocks * sizes.cell.directions() * sizes.layers <= gpu.multiprocessors) {
      teams.emplace_back(tiling).team = Team::grid;
    }
    if (tiling.blocks <= largest_cluster(gpu)) teams.emplace_back(tiling).team = Team::cluster;
  }
  return teams;
}

}  // namespace

CellSizes CellSizes::of(const Node& node, int layers) {
  const Cell cell = Cell::of(node);
  const Shape& weights = node.input(kRecurrentR)->constant()->shape;
  return {cell, static_cast<int>(weights[1] / cell.gates()), static_cast<int>(weights[2]), layers,
          node.input(kRecurrentProjection) != nullptr};
}

double step_cost(const CellSizes& sizes, const Layout& layout, const CostConstants& cycles) {
  const CellTiling& tiling = layout.tiling;
  const int groups = layout.matrices[kRecurrentMatrix].groups;
  const Cost exchange = exchange_cost(tiling, groups, cycles);

  const double activations =
      (sizes.cell.gates() + 1) * (tiling.element_bytes == 4 ? cycles.exact_activation : cycles.fast_activation);
  Cost cost{tiling.warps_per_scheduler() * (cycles.cell + groups * (cycles.cell_per_unit + activations)),
            cycles.cell_latency};
  cost += gemm_cost(layout, layout.matrices[kRecurrentMatrix], cycles);
  cost += exchange;
  if (sizes.has_inner()) {
    cost += gemm_cost(layout, layout.matrices[kInnerMatrix], cycles);
    cost += exchange;
  }
  // A warp does one thing at a time, so only the exchange's wait can be spent on other work.
  const Cost feed = gemm_cost(layout, layout.matrices[kFeedMatrix], cycles);
  const double own = cost.busy + cost.waiting - exchange.waiting;
  const double feeding = sizes.layers > 1 ? feed.busy + cycles.feed : 0;
  const double hidden = tiling.team == Team::grid && tiling.tiles > 1 ? cycles.prefetched_share * exchange.busy : 0;
  return std::max(own + exchange.waiting, tiling.tiles * (own + feeding - hidden));
}

int buffer_width(const Layout& layout) {
  int width = layout.tiling.units(layout.matrices[kRecurrentMatrix].groups);
  for (const Matrix& matrix : layout.matrices) width = std::max(width, matrix.chunks * layout.tiling.chunk_elements());
  return width;
}

std::vector<Candidate> cell_candidates(const CellSizes& sizes, Precision precision, const Gpu& gpu) {
  const int units = std::max(sizes.hidden, sizes.state);
  std::vector<Candidate> candidates;
  if (units > gpu.shared_bytes_per_block) return candidates;
  for (CellTiling tiling : block_tilings(gpu, precision)) {
    for (const int groups : {1, 2, 3, 4, 8}) {
      if (tiling.block_units(groups) % tiling.piece_elements() != 0) continue;
      tiling.blocks = divide_up(units, tiling.block_units(groups));
      for (const CellTiling& team : teams_of(sizes, tiling, gpu)) consider(sizes, team, groups, gpu, candidates);
    }
  }
  return candidates;
}

}  // namespace treadle::core::cuda::recurrent
