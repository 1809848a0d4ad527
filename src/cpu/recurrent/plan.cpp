#include "cpu/recurrent/plan.h"

#include <bit>

#include "cpu/machine.h"

namespace treadle::core::cpu {
namespace {

// What h's journey between cores adds to a step in lockstep.
constexpr int64_t kExchangeCycles = 1200;
// The gates' functions, for one vector of units.
constexpr int64_t kUpdateCycles = 50;
// The inputs of several steps are multiplied at once, up to this many rows in all.
constexpr int64_t kInputBlockRows = 64;
// The rows that repay a thread's own reading of all the weights: from its cache, and from beyond it.
constexpr int64_t kCachedGroupRows = 4;
constexpr int64_t kUncachedGroupRows = 16;
// A pipeline has about this many blocks for each stage, so that filling and draining it cost little.
constexpr int64_t kBlocksPerStage = 16;

bool stays_in_cache(int64_t floats) { return floats <= cache_floats() * 3 / 4; }

}  // namespace

int64_t CellPlanner::step_cycles(const CellShape& shape) const {
  // Two multiplications a cycle, but only one vector of weights.
  const int64_t multiplications = std::max<int64_t>(rows_, 2) * shape.recurrent_floats() + rows_ * shape.input_floats();
  return (multiplications / 2 + rows_ * shape.padded_units * kUpdateCycles) / lanes_;
}

// With few rows, the input weights are read once for many steps.
int64_t CellPlanner::block_steps(int64_t most) const {
  if (rows_ == 0 || rows_ >= 2 * kTileRows) return 1;
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min(most, kInputBlockRows / rows_)));
}

CellPlan CellPlanner::plan(const CellShape& shape) const {
  const int64_t cycles = step_cycles(shape);
  CellPlan plan{.threads = pool_.threads_for(directions_ * steps_ * cycles / 2)};
  const int64_t least_rows =
      stays_in_cache(shape.recurrent_floats() + shape.input_floats()) ? kCachedGroupRows : kUncachedGroupRows;
  plan.groups = std::clamp<int64_t>(rows_ / least_rows, 1, divide_up(plan.threads, directions_));

  const int most = std::min(plan.threads, ThreadPool::kMaxLockstepParts);
  const auto parts =
      static_cast<int>(std::min<int64_t>({shape.slices(), most, cycles / shape.phases / kExchangeCycles}));
  const int together = parts * directions_ <= most ? directions_ : 1;
  const int64_t sequences = std::min<int64_t>(directions_ * plan.groups, plan.threads);
  // Parts of a step also divide the weights among the caches, which settles a tie.
  const bool waits_for_weights = shape.recurrent_floats() > cache_floats() * 5 / 4 && rows_ < kTileRows;
  if (parts > 1 && parts * together + (waits_for_weights ? 1 : 0) > sequences) {
    plan.groups = 1;
    plan.parts = parts;
    plan.together = together;
  }
  if (plan.groups == 1) plan.block = block_steps(steps_);
  return plan;
}

Pipeline CellPlanner::pipeline(std::span<const CellShape> layers) const {
  const auto stages = static_cast<int>(std::min<int64_t>(pool_.threads(), std::ssize(layers)));
  if (stages == 1) return {};
  const int64_t block = block_steps(std::max<int64_t>(steps_ / (kBlocksPerStage * stages), kTileRows));
  int64_t in_turn = 0, slowest = 0;
  for (int stage = 0; stage < stages; ++stage) {
    const Range own = share(std::ssize(layers), stage, stages);
    int64_t cycles = 0, floats = 0;
    for (const CellShape& layer : layers.subspan(own.begin, own.size())) {
      const CellPlan alone = plan(layer);
      in_turn +=
          step_cycles(layer) / (alone.groups * alone.parts) + (alone.parts > 1 ? layer.phases * kExchangeCycles : 0);
      cycles += step_cycles(layer);
      floats = std::max(floats, layer.recurrent_floats());
    }
    if (floats > cache_floats()) return {};
    slowest = std::max(slowest, cycles);
  }
  const int64_t rounds = divide_up(steps_, block) + stages - 1;
  const int64_t pipelined = (steps_ + (stages - 1) * block) * slowest + rounds * kExchangeCycles;
  return pipelined + ThreadPool::kHandOverCycles < steps_ * in_turn ? Pipeline{stages, block} : Pipeline{};
}

}  // namespace treadle::core::cpu
