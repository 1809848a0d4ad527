#include "cuda/conv/tiling.h"

#include <algorithm>
#include <cmath>

namespace treadle::cuda {
namespace {

constexpr Tiling kWarpgroupTilings[] = {
    {64, 32, 4, 8, 2, 1},   {64, 64, 4, 6, 2, 1},   {64, 128, 4, 4, 2, 1},  {128, 64, 4, 4, 2, 1},
    {128, 64, 8, 4, 2, 1},  {128, 128, 8, 5, 1, 1}, {128, 128, 4, 3, 2, 1}, {128, 256, 8, 4, 1, 1},
    {128, 32, 8, 4, 2, 1},  {128, 96, 4, 4, 2, 1},  {64, 64, 4, 4, 3, 1},   {256, 64, 8, 5, 1, 1},
    {64, 64, 4, 4, 3, 0},   {128, 32, 8, 3, 3, 0},  {128, 64, 8, 3, 3, 0},  {128, 96, 8, 4, 2, 0},
    {128, 128, 8, 3, 2, 0}, {64, 32, 4, 4, 4, 0},   {64, 128, 4, 3, 3, 0},  {128, 192, 8, 5, 1, 1},
};
// These fit the 64 KB of sm_75.
constexpr Tiling kWarpTilings[] = {{64, 32, 4, 4, 3, 0}, {64, 64, 4, 3, 3, 0}, {128, 64, 4, 2, 3, 0}};

constexpr int kMaxSplits = 8;

double expected_time(const Tiling& tiling, int splits, Unit unit, const ProductSize& size, const Gpu& gpu) {
  const double blocks = static_cast<double>(size.tiles(tiling) * splits);
  const double rounds = std::ceil(blocks / gpu.multiprocessors);
  const double steps = static_cast<double>(divide_up(size.steps, splits));
  const double step = std::max((tiling.rows + tiling.columns) * 0.0015, tiling.rows * tiling.columns *
                                                                            (unit == Unit::scalar ? 2e-4
                                                                             : unit == Unit::warp ? 4e-5
                                                                                                  : 2.4e-5));
  return rounds * (steps * step + 0.3 + tiling.rows * tiling.columns * 1e-4) + (splits > 1 ? 1.0 : 0);
}

}  // namespace

int Tiling::shared_bytes(int splits) const {
  const int units = rows / 16 * columns / kUnitColumns;
  return stages * (rows + columns) * kStepBytes + kBarrierBytes +
         (splits > 1 ? round_up(units, splits) * kUnitBytes : 0);
}

int Tiling::resident_blocks(int splits, const Gpu& gpu) const {
  constexpr int kReservedBytes = 1024;  // per block, by the driver
  const int bytes = shared_bytes(splits);
  if (bytes > gpu.shared_bytes_per_block) return 0;
  return std::clamp(gpu.shared_bytes_per_multiprocessor / (bytes + kReservedBytes), 1, resident);
}

std::vector<Tiling> tilings_for(Unit unit, int64_t columns) {
  std::vector<Tiling> tilings;
  for (const Tiling& tiling : unit == Unit::warpgroup ? std::span<const Tiling>(kWarpgroupTilings) : kWarpTilings) {
    if (columns == 0 || tiling.columns < 2 * round_up(columns, kUnitColumns)) tilings.push_back(tiling);
  }
  return tilings;
}

bool can_split(const Tiling& tiling, int splits, const ProductSize& size, const Gpu& gpu) {
  if (splits == 1) return true;
  return gpu.has_clusters && splits <= kMaxSplits && splits <= size.steps &&
         size.tiles(tiling) * splits <= int64_t{gpu.multiprocessors} * tiling.resident_blocks(splits, gpu);
}

Plan choose_plan(std::span<const Tiling> tilings, Unit unit, const ProductSize& size, const Gpu& gpu) {
  Plan best;
  double least = HUGE_VAL;
  for (int index = 0; index < std::ssize(tilings); ++index) {
    for (int splits = 1; can_split(tilings[index], splits, size, gpu); ++splits) {
      const double time = expected_time(tilings[index], splits, unit, size, gpu);
      if (time >= least) continue;
      least = time;
      best = {index, splits};
    }
  }
  return best;
}

}  // namespace treadle::cuda
