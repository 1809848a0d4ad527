#pragma once

// When a cluster divides a tile's depth, each unit of the tile has an owner among its blocks. All send their share of
// the unit's sums to the owner's shared memory, and it adds them in a fixed order.
#include "cuda/conv/barrier.cuh"
#include "cuda/conv/tile.cuh"

__forceinline__ uint32_t shares_barrier() { return shared_address(kSharesOffset - 8); }

// Every thread calls it first of all.
__forceinline__ void prepare_for_shares(const ProductArgs& args) {
  if (threadIdx.x == 0) {
    const int owned = args.splits.quotient(WARPS * kStrips * kStripUnits + gridDim.y - 1 - blockIdx.y);
    init_barrier(shares_barrier(), 1);
    expect_bytes(shares_barrier(), owned * gridDim.y * kUnitBytes);
    arrive(shares_barrier());
    publish_barriers();
  }
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

struct Share {
  int owner, offset;  // of the first block's share; the others follow

  // `unit` counts through the warp's strips.
  __forceinline__ Share(const ProductArgs& args, int unit) {
    const int index = threadIdx.x / 32 * kStrips * kStripUnits + unit;
    owner = args.splits.remainder(index);
    offset = kSharesOffset + (index - owner) * kUnitBytes + threadIdx.x % 32 * 16;
  }
};

__forceinline__ uint32_t in_block(uint32_t address, int block) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  return address;
}

__forceinline__ void send_shares(const Sums& sums, const ProductArgs& args) {
  asm volatile("barrier.cluster.wait;" ::: "memory");  // every block has made its barrier
#pragma unroll
  for (int unit = 0; unit < kStrips * kStripUnits; ++unit) {
    const Share share(args, unit);
    const uint32_t to = in_block(shared_address(share.offset + blockIdx.y * kUnitBytes), share.owner);
#pragma unroll
    for (int i = 0; i < kUnitSums; i += 4) {
      const float* four = sums[unit / kStripUnits] + unit % kStripUnits * kUnitSums + i;
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
              to + i * 128),
          "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3]), "r"(in_block(shares_barrier(), share.owner))
          : "memory");
    }
  }
}

// Calls finish(unit, sums) for those of the warp's units that this block owns.
template <class Finish>
__forceinline__ void collect_shares(const ProductArgs& args, Finish finish) {
  await_phase(shares_barrier(), 0);
#pragma unroll 1
  for (int unit = 0; unit < kStrips * kStripUnits; ++unit) {
    const Share share(args, unit);
    if (share.owner != blockIdx.y) continue;
    float sums[kUnitSums] = {};
#pragma unroll 2
    for (int block = 0; block < gridDim.y; ++block) {
#pragma unroll
      for (int i = 0; i < kUnitSums; i += 4) {
        float four[4];
        load_pack<4>(reinterpret_cast<const float*>(shared_memory + share.offset + block * kUnitBytes + i * 128), four);
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[i + j] += four[j];
      }
    }
    finish(unit, sums);
  }
}
