#pragma once

// Reductions of elements of type T. Either they are combined by COMBINE, as TOTAL and starting from IDENTITY, and
// AVERAGE says whether to divide; or LARGEST and LAST say which element's index to find.
#include "cuda/ops/teams.cuh"

namespace treadle::core::cuda {

inline constexpr int kPartialBytes = 16;

struct ReduceArgs {
  Walk lanes, along;
  Strided lane_starts, steps;
  Teams teams;
  // Long lanes are cut into parts of this length, one per row of the grid, whose totals go to `partials`.
  uint32_t part_length, parts;
  void *partials, *to;
};

struct ScanArgs {
  Lanes lanes;
  Teams teams;
  const void* from;
  void* to;
  bool exclusive, reverse;
};

#ifdef __CUDACC_RTC__

#ifdef COMBINE

using Total = TOTAL;
__forceinline__ Total identity() { return convert<Total>(IDENTITY); }
__forceinline__ Total term(T x, uint32_t) { return convert<Total>(x); }
__forceinline__ Total combine(Total a, Total b) { return COMBINE(a, b); }
__forceinline__ void finish(const ReduceArgs& args, uint32_t lane, Total total) {
  static_cast<T*>(args.to)[lane] = convert<T>(AVERAGE ? math::Div(total, static_cast<Total>(args.along.count)) : total);
}

// A team takes its lane a tile at a time. Each member scans a run of the tile, from the total of all before it.
extern "C" __global__ void __launch_bounds__(kMaxTeamThreads) scan(const __grid_constant__ ScanArgs args) {
  const Lanes& lanes = args.lanes;
  const Team team(args.teams, lanes.count);
  const uint32_t first = lanes.first(team.lane);
  const auto offset = [&](uint32_t i) {
    return first + (args.reverse ? lanes.length - 1 - i : i) * lanes.stride.value;
  };
  constexpr int kRun = 4;
  begin_kernel();
  Total carried = identity();
  for (uint32_t tile = 0; tile < lanes.length; tile += kRun * team.members) {
    const uint32_t begin = tile + kRun * team.member;
    Total terms[kRun], total = identity(), before = carried;
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      terms[k] = begin + k < lanes.length ? term(static_cast<const T*>(args.from)[offset(begin + k)], 0) : identity();
      total = combine(total, terms[k]);
    }
    for (uint32_t bit = 1; bit < team.members; bit *= 2) {
      const Total other = team.exchange(total, bit);
      if (team.member & bit) before = combine(before, other);
      total = combine(total, other);
    }
    carried = combine(carried, total);
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      const Total after = combine(before, terms[k]);
      if (begin + k < lanes.length)
        static_cast<T*>(args.to)[offset(begin + k)] = convert<T>(args.exclusive ? before : after);
      before = after;
    }
  }
}

#else

struct Total {
  Wide<T> value;
  int32_t index;
};
__forceinline__ Total identity() { return {{}, -1}; }
__forceinline__ Total term(T x, uint32_t index) { return {widen(x), static_cast<int32_t>(index)}; }
// NaN is more extreme than any number.
__forceinline__ bool beats(Wide<T> a, Wide<T> b) { return (LARGEST ? a > b : a < b) || (a != a && b == b); }
__forceinline__ Total combine(Total a, Total b) {
  if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
  if (beats(a.value, b.value)) return a;
  return beats(b.value, a.value) || (a.index < b.index) == LAST ? b : a;
}
__forceinline__ void finish(const ReduceArgs& args, uint32_t lane, Total total) {
  static_cast<int64_t*>(args.to)[lane] = total.index;
}

#endif

static_assert(sizeof(Total) <= kPartialBytes);

extern "C" __global__ void __launch_bounds__(kMaxTeamThreads) reduce(const __grid_constant__ ReduceArgs args) {
  const Team team(args.teams, args.lanes.count);
  const T* from = reinterpret_cast<const T*>(args.steps.data) + locate(args.lanes, team.lane, args.lane_starts);
  const uint32_t begin = blockIdx.y * args.part_length, end = min(begin + args.part_length, args.along.count);
  const auto total_of = [&](auto offset) {
    return team.reduce(
        begin, end, identity(), [&](uint32_t i) { return term(from[offset(i)], i); },
        [](Total a, Total b) { return combine(a, b); });
  };
  begin_kernel();
  const Total total = args.along.rank == 1 ? total_of([&](uint32_t i) { return i * args.steps.strides[0]; })
                                           : total_of([&](uint32_t i) { return locate(args.along, i, args.steps); });
  if (team.member != 0) return;
  if (args.parts == 1) return finish(args, team.lane, total);
  static_cast<Total*>(args.partials)[blockIdx.y * args.lanes.count + team.lane] = total;
}

extern "C" __global__ void reduce_parts(const __grid_constant__ ReduceArgs args) {
  begin_kernel();
  const uint32_t lane = thread_position();
  if (lane >= args.lanes.count) return;
  Total total = identity();
  for (uint32_t part = 0; part < args.parts; ++part) {
    total = combine(total, static_cast<const Total*>(args.partials)[part * args.lanes.count + lane]);
  }
  finish(args, lane, total);
}

#endif

}  // namespace treadle::core::cuda
