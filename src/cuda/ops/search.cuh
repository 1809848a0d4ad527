#pragma once

// TopK and NonZero on elements of type T.
#include "cuda/ops/teams.cuh"

namespace treadle::core::cuda {

// An element's place in the order: by key, then by index.
struct alignas(16) Ranked {
  uint64_t key, index;
};

// A block per lane finds the `kept` first elements, sorts them, padded to `padded`, and writes the first of those.
struct TopKArgs {
  Lanes from_lanes, to_lanes;
  const void* from;
  void* values;
  int64_t* indices;
  Ranked* scratch;
  uint32_t kept, padded;
  bool largest;
};

// A warp per stretch.
struct NonZeroArgs {
  const void* from;
  uint32_t count, stretch;
  uint32_t* found;  // per stretch
  int64_t* to;
  int64_t total;
  int rank;
  Divisor sizes[kMaxAxes];
};

#ifdef __CUDACC_RTC__

// An unsigned number that orders as `x` does, with NaN last, in the top bytes of the result.
template <class Value>
inline uint64_t order_key(Value x) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  uint64_t bits = 0;
  if (x != Value(0)) memcpy(&bits, &x, sizeof x);
  bits <<= 64 - 8 * sizeof x;
  if constexpr (kIsReal<Value>) {
    return x != x ? ~uint64_t{0} : (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return kIsSigned<Value> ? bits ^ kSign : bits;
  }
}

inline bool operator<(const Ranked& a, const Ranked& b) {
  return a.key < b.key || (a.key == b.key && a.index < b.index);
}
inline Ranked operator&(const Ranked& a, const Ranked& b) { return {a.key & b.key, a.index & b.index}; }

// The elements whose leading bytes, those in `mask`, do not come after `prefix`.
struct Threshold {
  Ranked prefix, mask;
};

// Narrows the prefix a byte at a time until exactly `wanted` of the `length` elements pass.
template <class Element>
inline Threshold find_threshold(uint32_t length, uint32_t wanted, Element element) {
  constexpr int kKeyBytes = sizeof(Wide<T>);
  __shared__ uint32_t histogram[256], chosen, before;
  Threshold threshold{};
  for (uint32_t place = 0, tied = length; tied > wanted; ++place) {
    const bool in_key = place < kKeyBytes;
    const int shift = in_key ? 56 - 8 * place : 24 - 8 * (place - kKeyBytes);
    for (uint32_t i = threadIdx.x; i < 256; i += blockDim.x) histogram[i] = 0;
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < length; i += blockDim.x) {
      const Ranked ranked = element(i), known = ranked & threshold.mask;
      if (known.key != threshold.prefix.key || known.index != threshold.prefix.index) continue;
      atomicAdd(&histogram[(in_key ? ranked.key : ranked.index) >> shift & 0xff], 1);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      uint32_t byte = 0, sum = 0;
      while (sum + histogram[byte] < wanted) sum += histogram[byte++];
      chosen = byte;
      before = sum;
    }
    __syncthreads();
    (in_key ? threshold.prefix.key : threshold.prefix.index) |= uint64_t{chosen} << shift;
    (in_key ? threshold.mask.key : threshold.mask.index) |= uint64_t{0xff} << shift;
    wanted -= before;
    tied = histogram[chosen];
    __syncthreads();
  }
  return threshold;
}

inline void bitonic_sort(Ranked* list, uint32_t length) {
  for (uint32_t half_run = 1; half_run < length; half_run *= 2) {
    for (uint32_t gap = half_run; gap > 0; gap /= 2) {
      for (uint32_t pair = threadIdx.x; pair < length / 2; pair += blockDim.x) {
        const uint32_t low = 2 * pair - (pair & (gap - 1));
        const Ranked a = list[low], b = list[low + gap];
        if ((b < a) != ((pair & half_run) == 0)) continue;
        list[low] = b;
        list[low + gap] = a;
      }
      __syncthreads();
    }
  }
}

extern "C" __global__ void __launch_bounds__(kMaxTeamThreads) top_k(const __grid_constant__ TopKArgs args) {
  __shared__ uint32_t taken;
  begin_kernel();
  const uint32_t length = args.from_lanes.length, stride = args.from_lanes.stride.value;
  const T* from = static_cast<const T*>(args.from) + args.from_lanes.first(blockIdx.x);
  const auto element = [&](uint32_t i) {
    const uint64_t key = order_key(widen(from[i * stride]));
    return Ranked{args.largest ? ~key : key, i};
  };
  const Threshold threshold = find_threshold(length, args.kept, element);
  Ranked* list = args.scratch + uint64_t{blockIdx.x} * args.padded;
  if (threadIdx.x == 0) taken = 0;
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < length; i += blockDim.x) {
    const Ranked ranked = element(i);
    if (!(threshold.prefix < (ranked & threshold.mask))) list[atomicAdd(&taken, 1)] = ranked;
  }
  for (uint32_t i = args.kept + threadIdx.x; i < args.padded; i += blockDim.x) list[i] = {~uint64_t{0}, ~uint64_t{0}};
  __syncthreads();
  bitonic_sort(list, args.padded);
  const uint32_t first = args.to_lanes.first(blockIdx.x);
  for (uint32_t i = threadIdx.x; i < args.to_lanes.length; i += blockDim.x) {
    static_cast<T*>(args.values)[first + i * stride] = from[list[i].index * stride];
    args.indices[first + i * stride] = list[i].index;
  }
}

// Calls visit(position, how many were found before it) for the nonzero elements of this warp's stretch.
template <class Visit>
inline uint32_t visit_non_zero(const NonZeroArgs& args, Visit visit) {
  const uint32_t begin = blockIdx.x * args.stretch, end = min(begin + args.stretch, args.count);
  uint32_t found = 0;
  for (uint32_t row = begin; row < end; row += 32) {
    const uint32_t position = row + threadIdx.x;
    const bool is_set = position < end && convert<bool>(static_cast<const T*>(args.from)[position]);
    const uint32_t votes = __ballot_sync(~0U, is_set);
    if (is_set) visit(position, found + __popc(votes & ((1U << threadIdx.x) - 1)));
    found += __popc(votes);
  }
  return found;
}

extern "C" __global__ void count_non_zero(const __grid_constant__ NonZeroArgs args) {
  begin_kernel();
  const uint32_t found = visit_non_zero(args, [](uint32_t, uint32_t) {});
  if (threadIdx.x == 0) args.found[blockIdx.x] = found;
}

extern "C" __global__ void list_non_zero(const __grid_constant__ NonZeroArgs args) {
  begin_kernel();
  uint32_t earlier = 0;
  for (uint32_t i = threadIdx.x; i < blockIdx.x; i += 32) earlier += args.found[i];
  int64_t* to = args.to + warp_sum(earlier);
  visit_non_zero(args, [&](uint32_t position, uint32_t slot) {
    for (int axis = args.rank - 1; axis >= 0; --axis) to[axis * args.total + slot] = args.sizes[axis].peel(position);
  });
}

#endif

}  // namespace treadle::core::cuda
