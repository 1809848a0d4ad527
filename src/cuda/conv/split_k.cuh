#pragma once

// Split-K over a cluster. Each unit of the tile has an owner among its blocks. All send their partial accumulators of
// the unit to the owner's shared memory, and it adds them in a fixed order.
#include "cuda/conv/tile.cuh"
#include "cuda/device/barrier.cuh"

__forceinline__ uint32_t partials_barrier() { return shared_address(kPartialsOffset - 8); }

// Every thread calls it first of all.
__forceinline__ void prepare_for_partials(const GemmArgs& args) {
  if (threadIdx.x == 0) {
    const int owned = args.splits.quotient(WARPS * kStrips * kStripUnits + gridDim.y - 1 - blockIdx.y);
    init_barrier(partials_barrier(), 1);
    expect_bytes(partials_barrier(), owned * gridDim.y * kUnitBytes);
    arrive(partials_barrier());
    publish_barriers();
  }
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

struct Partial {
  int owner, offset;  // of the first block's partial; the others follow

  // `unit` counts through the warp's strips.
  __forceinline__ Partial(const GemmArgs& args, int unit) {
    const int index = threadIdx.x / 32 * kStrips * kStripUnits + unit;
    owner = args.splits.remainder(index);
    offset = kPartialsOffset + (index - owner) * kUnitBytes + threadIdx.x % 32 * 16;
  }
};

__forceinline__ uint32_t in_block(uint32_t address, int block) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  return address;
}

__forceinline__ void send_partials(const Accumulators& accumulators, const GemmArgs& args) {
  asm volatile("barrier.cluster.wait;" ::: "memory");  // every block has made its barrier
#pragma unroll
  for (int unit = 0; unit < kStrips * kStripUnits; ++unit) {
    const Partial partial(args, unit);
    const uint32_t to = in_block(shared_address(partial.offset + blockIdx.y * kUnitBytes), partial.owner);
#pragma unroll
    for (int i = 0; i < kUnitAccumulators; i += 4) {
      float four[4];
#pragma unroll
      for (int j = 0; j < 4; ++j)
        four[j] = static_cast<float>(accumulators[unit / kStripUnits][unit % kStripUnits * kUnitAccumulators + i + j]);
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
              to + i * 128),
          "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3]), "r"(in_block(partials_barrier(), partial.owner))
          : "memory");
    }
  }
}

// Calls finish(unit, accumulators) for those of the warp's units that this block owns.
template <class Finish>
__forceinline__ void collect_partials(const GemmArgs& args, Finish finish) {
  await_phase(partials_barrier(), 0);
#pragma unroll 1
  for (int unit = 0; unit < kStrips * kStripUnits; ++unit) {
    const Partial partial(args, unit);
    if (partial.owner != blockIdx.y) continue;
    float accumulators[kUnitAccumulators] = {};
#pragma unroll 2
    for (int block = 0; block < gridDim.y; ++block) {
#pragma unroll
      for (int i = 0; i < kUnitAccumulators; i += 4) {
        float four[4];
        load_pack<4>(reinterpret_cast<const float*>(shared_memory + partial.offset + block * kUnitBytes + i * 128),
                     four);
#pragma unroll
        for (int j = 0; j < 4; ++j) accumulators[i + j] += four[j];
      }
    }
    finish(unit, accumulators);
  }
}
