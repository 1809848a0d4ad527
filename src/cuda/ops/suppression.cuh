#pragma once

// Greedy non-maximum suppression. A lane is one class of one image, and a block works on each.
#include "cuda/device/types.cuh"

namespace treadle::core::cuda {

inline constexpr int kSuppressionThreads = 1024;

struct alignas(16) BoxEdges {
  float low_x, low_y, high_x, high_y;
};

// A box that a lane has kept.
struct alignas(8) KeptBox {
  float score;
  uint32_t index;
};

// In boxes or in scores.
struct LaneStrides {
  uint32_t image, label, box;

  constexpr uint32_t at(uint32_t image_index, uint32_t label_index, uint32_t box_index) const {
    return image_index * image + label_index * label + box_index * box;
  }
};

struct SuppressionArgs {
  const BoxEdges* boxes;
  const float* scores;
  LaneStrides box_strides, score_strides;
  uint32_t classes, count;
  uint32_t limit;  // at most `count`
  float iou, threshold;
  bool is_centred, clips_before, clips_after;
  // By lane: room for `count` rounded up to a power of two, for `limit`, for `limit`, and for one.
  uint64_t* keys;
  BoxEdges* suppressors;
  KeptBox* kept;
  uint32_t* kept_counts;
  uint32_t key_room;
};

// NonMaxSuppression's rows, by a warp for each lane.
struct KeptRowsArgs {
  SuppressionArgs lanes;
  int64_t* rows;
};

// CombinedNMS's outputs, by a block for each lane.
struct BestBoxesArgs {
  SuppressionArgs lanes;
  uint32_t total;
  BoxEdges* boxes;
  float *scores, *classes;
  int32_t* counts;
};

// SoftSuppression, by one block.
struct SoftSuppressionArgs {
  const float *boxes, *scores;
  uint32_t count, limit;
  double overlap, threshold, sigma;
  bool is_matrix;
  double* current;  // by box
  int32_t* kept;
  float* kept_scores;
  uint32_t* kept_count;
};

#ifdef __CUDACC_RTC__

inline BoxEdges ordered(const BoxEdges& box) {
  return {fminf(box.low_x, box.high_x), fminf(box.low_y, box.high_y), fmaxf(box.low_x, box.high_x),
          fmaxf(box.low_y, box.high_y)};
}

inline float area_of(const BoxEdges& box) { return __fmul_rn(box.high_x - box.low_x, box.high_y - box.low_y); }

inline BoxEdges clipped(const BoxEdges& box) {
  const auto clip = [](float edge) { return edge < 0 ? 0 : edge > 1 ? 1 : edge; };
  return {clip(box.low_x), clip(box.low_y), clip(box.high_x), clip(box.high_y)};
}

inline float overlap_of(const BoxEdges& a, const BoxEdges& b) {
  const float width = fminf(a.high_x, b.high_x) - fmaxf(a.low_x, b.low_x);
  const float height = fminf(a.high_y, b.high_y) - fmaxf(a.low_y, b.low_y);
  const float shared = __fmul_rn(width, height);
  return width > 0 && height > 0 ? __fdiv_rn(shared, area_of(a) + area_of(b) - shared) : 0;
}

// As it takes part in suppression.
inline BoxEdges rival_form(const SuppressionArgs& args, const BoxEdges& box) {
  if (!args.is_centred) return ordered(args.clips_before ? clipped(box) : box);
  return {box.low_x - box.high_x / 2, box.low_y - box.high_y / 2, box.low_x + box.high_x / 2,
          box.low_y + box.high_y / 2};
}

// Keys are in ascending order from the best score, and of equal scores from the first box.
inline uint64_t key_of(float score, uint32_t index) {
  const uint32_t bits = score == 0 ? 0 : __float_as_uint(score);
  return uint64_t{bits >> 31 != 0 ? bits : bits ^ 0x7fffffffU} << 32 | index;
}

inline float score_of(uint64_t key) {
  const auto rank = static_cast<uint32_t>(key >> 32);
  return __uint_as_float(rank >> 31 != 0 ? rank : rank ^ 0x7fffffffU);
}

// A bitonic sort. There must be room up to the next power of two.
inline void sort_keys(uint64_t* keys, uint32_t count) {
  uint32_t length = 1;
  while (length < count) length *= 2;
  for (uint32_t i = count + threadIdx.x; i < length; i += blockDim.x) keys[i] = ~uint64_t{0};
  __syncthreads();
  for (uint32_t half_run = 1; half_run < length; half_run *= 2) {
    for (uint32_t gap = half_run; gap > 0; gap /= 2) {
      for (uint32_t pair = threadIdx.x; pair < length / 2; pair += blockDim.x) {
        const uint32_t low = 2 * pair - (pair & (gap - 1));
        const uint64_t a = keys[low], b = keys[low + gap];
        if ((b < a) != ((pair & half_run) == 0)) continue;
        keys[low] = b;
        keys[low + gap] = a;
      }
      __syncthreads();
    }
  }
}

// Of 32 boxes in order, the bits of those that stay. `rivals` has the bits of the earlier ones that overlap this
// thread's. Each round settles at least one more box, and a round that changes nothing has settled all.
inline uint32_t settle_tile(bool is_free, uint32_t rivals) {
  uint32_t staying = __ballot_sync(~0U, is_free), before;
  do {
    before = staying;
    staying = __ballot_sync(~0U, is_free && (rivals & before) == 0);
  } while (staying != before);
  return staying;
}

// Sorts the candidates, then takes them 32 at a time: a warp compares each with all that were kept, and with the
// earlier ones of its tile.
extern "C" __global__ void __launch_bounds__(kSuppressionThreads)
    suppress_lanes(const __grid_constant__ SuppressionArgs args) {
  constexpr uint32_t kSharedKeys = 2048, kSharedSuppressors = 512;
  __shared__ uint64_t shared_keys[kSharedKeys];
  __shared__ BoxEdges fetched[kSuppressionThreads], shared_suppressors[kSharedSuppressors];
  __shared__ uint32_t candidates, rivals[32];
  __shared__ bool is_free[32], is_reported[kSuppressionThreads];
  begin_kernel();
  const uint32_t image = blockIdx.x / args.classes, label = blockIdx.x % args.classes;
  const uint32_t warp = threadIdx.x / 32, member = threadIdx.x % 32, earlier = (1U << member) - 1;
  const auto box_at = [&](uint32_t index) { return args.boxes[args.box_strides.at(image, label, index)]; };
  uint64_t* keys = args.count <= kSharedKeys ? shared_keys : args.keys + uint64_t{blockIdx.x} * args.key_room;
  BoxEdges* suppressors =
      args.limit <= kSharedSuppressors ? shared_suppressors : args.suppressors + uint64_t{blockIdx.x} * args.limit;
  KeptBox* kept = args.kept + uint64_t{blockIdx.x} * args.limit;

  if (threadIdx.x == 0) candidates = 0;
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < args.count; i += blockDim.x) {
    const float score = args.scores[args.score_strides.at(image, label, i)];
    if (score > args.threshold && (!args.clips_before || area_of(clipped(box_at(i))) > 0))
      keys[atomicAdd(&candidates, 1)] = key_of(score, i);
  }
  __syncthreads();
  const uint32_t count = candidates;
  if (keys != shared_keys && count <= kSharedKeys) {
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) shared_keys[i] = keys[i];
    keys = shared_keys;
  }
  sort_keys(keys, count);

  uint32_t taken = 0, reported = 0;
  for (uint32_t first = 0; first < count && taken < args.limit; first += 32) {
    const uint32_t tile = first % kSuppressionThreads;
    if (tile == 0) {
      if (first + threadIdx.x < count) {
        const BoxEdges box = box_at(static_cast<uint32_t>(keys[first + threadIdx.x]));
        fetched[threadIdx.x] = rival_form(args, box);
        is_reported[threadIdx.x] = !args.clips_after || area_of(clipped(box)) > 0;
      }
      __syncthreads();
    }
    bool is_beaten = first + warp >= count, is_rival = false;
    if (!is_beaten) {
      const BoxEdges own = fetched[tile + warp];
      for (uint32_t i = member; i < taken && !is_beaten; i += 32)
        is_beaten = overlap_of(own, suppressors[i]) > args.iou;
      is_rival = member < warp && overlap_of(own, fetched[tile + member]) > args.iou;
    }
    const uint32_t beaten = __ballot_sync(~0U, is_beaten), own_rivals = __ballot_sync(~0U, is_rival);
    if (member == 0) {
      is_free[warp] = beaten == 0;
      rivals[warp] = own_rivals;
    }
    __syncthreads();
    // Every warp settles the tile, so that all know the counts. The first one writes.
    const uint32_t staying = settle_tile(is_free[member], rivals[member]), place = taken + __popc(staying & earlier);
    const bool stays = (staying >> member & 1) != 0 && place < args.limit,
               reports = stays && is_reported[tile + member];
    const uint32_t reporting = __ballot_sync(~0U, reports);
    if (warp == 0 && stays) suppressors[place] = fetched[tile + member];
    if (warp == 0 && reports)
      kept[reported + __popc(reporting & earlier)] = {score_of(keys[first + member]),
                                                      static_cast<uint32_t>(keys[first + member])};
    taken = min(taken + __popc(staying), args.limit);
    reported += __popc(reporting);
    __syncthreads();
  }
  if (threadIdx.x == 0) args.kept_counts[blockIdx.x] = reported;
}

extern "C" __global__ void list_kept(const __grid_constant__ KeptRowsArgs args) {
  begin_kernel();
  const SuppressionArgs& lanes = args.lanes;
  uint32_t before = 0;
  for (uint32_t lane = threadIdx.x; lane < blockIdx.x; lane += 32) before += lanes.kept_counts[lane];
  int64_t* rows = args.rows + uint64_t{3} * warp_sum(before);
  for (uint64_t i = threadIdx.x; i < lanes.kept_counts[blockIdx.x]; i += 32) {
    rows[3 * i] = blockIdx.x / lanes.classes;
    rows[3 * i + 1] = blockIdx.x % lanes.classes;
    rows[3 * i + 2] = lanes.kept[uint64_t{blockIdx.x} * lanes.limit + i].index;
  }
}

// Each lane's boxes are in order, so a box's row is the sum of its places in all the lanes of its image.
extern "C" __global__ void __launch_bounds__(kSuppressionThreads)
    write_best(const __grid_constant__ BestBoxesArgs args) {
  // The threads that share one box's searches.
  constexpr uint32_t kTeam = 8;
  begin_kernel();
  const SuppressionArgs& lanes = args.lanes;
  const uint32_t image = blockIdx.x / lanes.classes, label = blockIdx.x % lanes.classes;
  const uint32_t* counts = lanes.kept_counts + image * lanes.classes;
  const KeptBox* lists = lanes.kept + uint64_t{image} * lanes.classes * lanes.limit;
  const uint64_t first_row = uint64_t{image} * args.total;
  const uint32_t own_count = min(counts[label], args.total);
  for (uint32_t first = 0; first < own_count; first += blockDim.x / kTeam) {
    const uint32_t place = first + threadIdx.x / kTeam;
    const KeptBox own = lists[uint64_t{label} * lanes.limit + min(place, own_count - 1)];
    uint32_t better = 0;
    for (uint32_t other = threadIdx.x % kTeam; other < lanes.classes; other += kTeam) {
      uint32_t low = 0, high = other == label ? 0 : counts[other];
      while (low < high) {
        const uint32_t middle = (low + high) / 2;
        const float score = lists[uint64_t{other} * lanes.limit + middle].score;
        if (score > own.score || (score == own.score && other < label))
          low = middle + 1;
        else
          high = middle;
      }
      better += low;
    }
    const uint32_t row = place + warp_sum<kTeam>(better);
    if (threadIdx.x % kTeam != 0 || place >= own_count || row >= args.total) continue;
    const BoxEdges box = lanes.boxes[lanes.box_strides.at(image, label, own.index)];
    args.boxes[first_row + row] = lanes.clips_before || lanes.clips_after ? clipped(box) : box;
    args.scores[first_row + row] = own.score;
    args.classes[first_row + row] = static_cast<float>(label);
  }

  if (label != 0) return;
  uint32_t found = 0;
  for (uint32_t other = threadIdx.x % 32; other < lanes.classes; other += 32) found += counts[other];
  found = min(warp_sum(found), args.total);
  if (threadIdx.x == 0) args.counts[image] = static_cast<int32_t>(found);
  for (uint32_t row = found + threadIdx.x; row < args.total; row += blockDim.x) {
    args.boxes[first_row + row] = {};
    args.scores[first_row + row] = 0;
    args.classes[first_row + row] = 0;
  }
}

// Each round keeps the best box that is left, and lowers the scores of the others.
extern "C" __global__ void __launch_bounds__(kSuppressionThreads)
    suppress_softly(const __grid_constant__ SoftSuppressionArgs args) {
  constexpr uint32_t kNone = ~0U;
  __shared__ uint32_t leaders[32];
  begin_kernel();
  const auto* boxes = reinterpret_cast<const BoxEdges*>(args.boxes);
  const auto better = [&](uint32_t a, uint32_t b) {
    if (a == kNone || b == kNone) return min(a, b);
    return args.current[a] == args.current[b] ? min(a, b) : args.current[a] > args.current[b] ? a : b;
  };
  for (uint32_t i = threadIdx.x; i < args.count; i += blockDim.x) args.current[i] = args.scores[i];
  uint32_t taken = 0;
  for (; taken < args.limit; ++taken) {
    __syncthreads();
    uint32_t best = kNone;
    for (uint32_t i = threadIdx.x; i < args.count; i += blockDim.x)
      if (args.current[i] > args.threshold) best = better(best, i);
    best = warp_reduce(best, better);
    if (threadIdx.x % 32 == 0) leaders[threadIdx.x / 32] = best;
    __syncthreads();
    best = warp_reduce(leaders[threadIdx.x % 32], better);
    if (best == kNone) break;
    if (threadIdx.x == 0) {
      args.kept[taken] = static_cast<int32_t>(best);
      args.kept_scores[taken] = static_cast<float>(args.current[best]);
    }
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < args.count; i += blockDim.x) {
      if (!(args.current[i] > args.threshold)) continue;
      const double overlap =
          args.is_matrix ? args.boxes[i * args.count + best] : overlap_of(ordered(boxes[i]), ordered(boxes[best]));
      if (i == best || (!(args.sigma > 0) && overlap > args.overlap))
        args.current[i] = args.threshold;
      else if (args.sigma > 0)
        args.current[i] *= static_cast<float>(exp(-0.5 * overlap * overlap / args.sigma));
    }
  }
  if (threadIdx.x == 0) *args.kept_count = taken;
}

#endif

}  // namespace treadle::core::cuda
