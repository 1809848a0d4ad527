// The times here are for an H100. bench/sweep/fit_tilings.py fits them: see docs/internals/cuda-gemm.md.
#include "cuda/conv/tiling.h"

#include <algorithm>
#include <cmath>

namespace treadle::core::cuda {
namespace {

// Each table starts with a small tiling and a large one, which most layers can share.
constexpr Tiling kWarpgroupTilings[] = {
    {64, 64, 4, 6, 2, 0.179, 0.039},   {128, 128, 4, 3, 2, 0.312, 0.328}, {128, 64, 4, 4, 2, 0.248, 0.132},
    {64, 128, 4, 4, 2, 0.223, 0.114},  {64, 32, 4, 8, 2, 0.148, 0.085},   {128, 96, 4, 4, 2, 0.277, 0.208},
    {128, 256, 8, 4, 1, 0.518, 0.759},
};
constexpr Tiling kTmaTilings[] = {
    {64, 64, 4, 6, 2, 0.184, 0.049, 0, 0.003},       {128, 128, 4, 6, 1, 0.306, 0.187, 0, 0.352, 2},
    {128, 64, 4, 4, 2, 0.245, 0.219, 0, 0},          {64, 128, 4, 4, 2, 0.244, 0.142, 0, 0},
    {64, 32, 4, 8, 2, 0.131, 0.040, 0.42, 0.012},    {128, 96, 4, 7, 1, 0.251, 0.222, 0, 0.164, 2},
    {128, 192, 8, 5, 1, 0.449, 0.729, 0.04, 0},      {128, 192, 4, 5, 1, 0.394, 0.412, 0.34, 0.477, 2},
    {192, 192, 12, 4, 1, 0.633, 0.740, 0.16, 0.246},
};
// These fit the 64 KB of sm_75.
constexpr Tiling kWarpTilings[] = {
    {32, 32, 2, 4, 6, 0.128, 0}, {128, 64, 4, 2, 3, 0.356, 0}, {64, 64, 4, 3, 3, 0.252, 0}};
constexpr Tiling kScalarTilings[] = {
    {32, 32, 2, 4, 6, 0.392, 0.024}, {128, 64, 4, 2, 3, 1.546, 0.032}, {128, 32, 4, 3, 3, 0.919, 0.089}};

// A cluster lies within one group of multiprocessors, so clusters of some sizes can use only a share of them.
struct Split {
  int count;
  double usable;
};
constexpr Split kSplits[] = {{1, 1}, {2, 1}, {3, 0.89}, {4, 0.91}, {6, 0.78}, {8, 0.91}};

// Blocks that share a multiprocessor fill one another's gaps, so a last round that is not full costs this much less.
constexpr double kFilledShare = 0.46;
// The share of a step's time that a block waits for its loads: alone on the GPU, and more when all others load too.
constexpr double kExposedAlone = 0.25, kExposedByOthers = 0.29;
constexpr double kStallMicroseconds = 0.5;  // per step
constexpr double kExchangeMicroseconds = 0.13, kExchangeMicrosecondsPerElement = 1.63e-4;
constexpr double kStoreMicrosecondsPerElement = 5.4e-7;

// In microseconds, less the launch.
double expected_time(const Tiling& tiling, int splits, const GemmSize& size, const Gpu& gpu) {
  const TimeTerms terms = time_terms(tiling, splits, size, gpu);
  return (terms.steps + terms.exposed_steps * tiling.exposure) * tiling.step_time + terms.tiles * tiling.tile_time +
         terms.drains * tiling.drain_time + terms.rest;
}

template <class Visit>
void for_each_plan(std::span<const Tiling> tilings, const GemmSize& size, const Gpu& gpu, Visit visit) {
  for (int index = 0; index < std::ssize(tilings); ++index) {
    for (const Split& split : kSplits) {
      if (!can_split(tilings[index], split.count, size, gpu)) break;
      visit(Plan{index, split.count, expected_time(tilings[index], split.count, size, gpu)});
    }
  }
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

std::span<const Tiling> tilings_of(Unit unit, bool uses_tma) {
  if (uses_tma) return kTmaTilings;
  const std::span<const Tiling> by_unit[] = {kScalarTilings, kWarpTilings, kWarpgroupTilings};
  return by_unit[static_cast<int>(unit)];
}

TimeTerms time_terms(const Tiling& tiling, int splits, const GemmSize& size, const Gpu& gpu) {
  const Split* split = std::ranges::find(kSplits, splits, &Split::count);
  const double load = static_cast<double>(size.tiles(tiling) * splits) / gpu.multiprocessors;
  const double rounds = std::ceil(load / (split == std::end(kSplits) ? 1 : split->usable));
  const double steps = static_cast<double>(divide_up(size.steps, splits));
  const bool fills_gaps = splits == 1 && rounds > 1 && (tiling.resident > 1 || !size.uses_tma);
  const double busy = fills_gaps ? rounds - kFilledShare * (rounds - load) : rounds;
  const double stalls = size.stalls ? kStallMicroseconds * steps * std::ceil(rounds / tiling.resident) : 0;
  const double exchange =
      splits > 1 ? kExchangeMicroseconds + kExchangeMicrosecondsPerElement * tiling.rows * tiling.columns * rounds : 0;
  const double stores = kStoreMicrosecondsPerElement * static_cast<double>(size.rows * size.columns * size.batches);
  return {.steps = busy * steps,
          .tiles = busy * size.epilogue_work,
          .exposed_steps = steps * (kExposedAlone + kExposedByOthers * std::min(load, 1.0)),
          .drains = size.epilogue_work,
          .rest = stalls + exchange + stores};
}

bool can_split(const Tiling& tiling, int splits, const GemmSize& size, const Gpu& gpu) {
  if (splits == 1) return true;
  return gpu.has_clusters && tiling.teams == 1 && splits <= size.steps &&
         size.tiles(tiling) * splits <= int64_t{gpu.multiprocessors} * tiling.resident_blocks(splits, gpu);
}

Plan choose_plan(std::span<const Tiling> tilings, const GemmSize& size, const Gpu& gpu) {
  Plan best{.time = HUGE_VAL};
  for_each_plan(tilings, size, gpu, [&](const Plan& plan) { best = plan.time < best.time ? plan : best; });
  return best;
}

std::vector<Plan> close_plans(std::span<const Tiling> tilings, const GemmSize& size, const Gpu& gpu) {
  constexpr size_t kMostPlans = 4;
  constexpr double kShortestWorthTiming = 1.5;  // below this, the launch is most of a kernel's time
  std::vector<Plan> plans;
  for_each_plan(tilings, size, gpu, [&](const Plan& plan) { plans.push_back(plan); });
  std::ranges::stable_sort(plans, {}, &Plan::time);
  const double best = plans.front().time;
  plans.resize(best < kShortestWorthTiming ? 1 : std::min(plans.size(), kMostPlans));
  std::erase_if(plans, [&](const Plan& plan) { return plan.time > 1.25 * best; });
  return plans;
}

std::vector<Tiling> useful_tilings(std::span<const Tiling> tilings, const GemmSize& size, const Gpu& gpu) {
  if (size.rows > 0) return {tilings[choose_plan(tilings, size, gpu).tiling]};
  // Each costs half a second to compile, so it stays only if some size would be clearly slower without it.
  constexpr double kTolerableRatio = 1.05, kTolerableMicroseconds = 0.3;
  const auto suffices = [&](std::span<const Tiling> fewer) {
    for (GemmSize sample = size; sample.rows < 1 << 20;) {
      sample.rows += 32 + sample.rows / 8;
      if (choose_plan(fewer, sample, gpu).time >
          kTolerableRatio * choose_plan(tilings, sample, gpu).time + kTolerableMicroseconds)
        return false;
    }
    return true;
  };
  std::vector<Tiling> useful(tilings.begin(), tilings.end());
  for (auto index = std::ssize(useful) - 1; index >= 0; --index) {
    std::vector<Tiling> fewer = useful;
    fewer.erase(fewer.begin() + index);
    if (suffices(fewer)) useful = std::move(fewer);
  }
  return useful;
}

}  // namespace treadle::core::cuda
