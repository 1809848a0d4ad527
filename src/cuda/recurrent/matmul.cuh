#pragma once

#include "cuda/recurrent/team.cuh"

// The running accumulators of one or more matmuls, which finish() brings together in the threads whose position they
// are.
template <int kSlots, bool kOnTensorCores = kTensor>
class Accumulators;

// On the ordinary float units, the lanes of a unit each take one piece of every chunk.
template <int kSlots>
class Accumulators<kSlots, false> {
 public:
  // Sum r is of row r ^ position.row, which lets finish() trade rows between lanes without choosing among them.
  __forceinline__ void add(const ThreadPosition& position, const uint4* chunk, int, const uint4* weights) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const float4 x = reinterpret_cast<const float4*>(chunk)[position.piece ^ r];
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
        const uint4 w = weights[slot];
        float& sum = accumulators_[r][slot];
        sum = fmaf(__uint_as_float(w.x), x.x, sum);
        sum = fmaf(__uint_as_float(w.y), x.y, sum);
        sum = fmaf(__uint_as_float(w.z), x.z, sum);
        sum = fmaf(__uint_as_float(w.w), x.w, sum);
      }
    }
  }

  __forceinline__ void finish(const ThreadPosition&, float* results) {
    constexpr int kRun = 8 / kRows;
    // Each stage halves the rows that a lane keeps: 7 to 4 go to 3 to 0, then 3 and 2 go to 1 and 0, then 1 to 0.
#pragma unroll
    for (int r = kRows - 1; r > 0; --r) {
      const int kept = r >= 4 ? 4 : r >= 2 ? 2 : 1;
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
        accumulators_[r - kept][slot] += __shfl_xor_sync(~0U, accumulators_[r][slot], kept * kRun * kGroupUnits);
      }
    }
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2) {
      if (distance >= kRun && distance < 8) continue;
#pragma unroll
      for (float& sum : accumulators_[0]) sum += __shfl_xor_sync(~0U, sum, distance * kGroupUnits);
    }
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) results[slot] = accumulators_[0][slot];
  }

 private:
  float accumulators_[kRows][kSlots] = {};
};

// On tensor cores, the weights are the left operand, whose row 4 * slot + unit is one gate of one unit;
// the batch rows are the columns of the right one.
template <int kSlots>
class Accumulators<kSlots, true> {
 public:
  __forceinline__ void add(const ThreadPosition& position, const uint4* chunk, int turn, const uint4* weights) {
    uint4 x = {};
    if constexpr (kRows == 1) {
      // Filling the first column alone takes a quarter of the bandwidth.
      if (position.lane < 4) x = chunk[position.piece];
    } else {
      x = load_fragments(chunk + position.piece);
    }
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      multiply_tile<Element>(accumulators_[tile][2 * turn % kChains], weights[2 * tile], x.x, x.y);
      multiply_tile<Element>(accumulators_[tile][(2 * turn + 1) % kChains], weights[2 * tile + 1], x.z, x.w);
    }
  }

  __forceinline__ void finish(const ThreadPosition& position, float* results) {
    const bool upper = position.lane >= 16;
#pragma unroll
    for (int slot = 0; slot < kSlots; slot += 2) {
      // The lower half of the warp has this slot for two columns, and the upper half has the next.
      const float even = total(slot / 4, slot % 4), odd = total(slot / 4, slot % 4 + 1);
      float first, second;
      if constexpr (kRows == 1) {
        first = __shfl_sync(~0U, even, 4 * position.lane_unit);
        second = __shfl_sync(~0U, even, 4 * position.lane_unit + 16);
      } else {
        const float traded = __shfl_xor_sync(~0U, upper ? even : odd, 16);
        first = upper ? traded : even;
        second = upper ? odd : traded;
      }
      results[slot] = first;
      if (slot + 1 < kSlots) results[slot + 1] = second;
    }
  }

 private:
  static constexpr int kTiles = divide_up(kSlots, 4);
  // Independent accumulators, enough to cover the latency of one instruction.
  static constexpr int kChains = kTiles == 1 ? 4 : kTiles < 4 ? 2 : 1;

  __forceinline__ float total(int tile, int i) const {
    const auto& chains = accumulators_[tile];
    if constexpr (kChains == 4) return (chains[0][i] + chains[1][i]) + (chains[2][i] + chains[3][i]);
    if constexpr (kChains == 2) return chains[0][i] + chains[1][i];
    return chains[0][i];
  }

  float accumulators_[kTiles][kChains][4] = {};
};

// A thread's part of a constant matrix, kept as near as there is room for. Packed as [chunk, piece, thread].
template <Matrix kMatrix>
class Matmul {
 public:
  static constexpr int kPieces = kMatrix.pieces(kTiling), kChunks = kMatrix.chunks, kSlots = kMatrix.slots();
  static constexpr int kPackedPieces = kChunks * kPieces * kThreads;

  __forceinline__ explicit Matmul(WeightSource& weight_source)
      : global_(weight_source.take_weights(kPackedPieces) + threadIdx.x),
        shared_(weight_source.take_shared(kInShared * kPieces * kThreads) + threadIdx.x) {
#pragma unroll 16
    for (int i = 0; i < kInShared * kPieces; ++i) {
      shared_[i * kThreads] = __ldg(global_ + (kInRegisters * kPieces + i) * kThreads);
    }
#pragma unroll
    for (int i = 0; i < kInRegisters * kPieces; ++i) registers_[i] = load_constant(global_ + i * kThreads);
  }

  // The operand is in shared memory, and finite up to the end of its last chunk.
  __forceinline__ void apply(const ThreadPosition& position, const uint4* operand, float* results) const {
    Accumulators<kSlots> accumulators;
    add_to(accumulators, position, operand);
    accumulators.finish(position, results);
  }

  __forceinline__ void add_to(Accumulators<kSlots>& accumulators, const ThreadPosition& position,
                              const uint4* operand) const {
    const auto add = [&](int chunk, int turn, const uint4* weights) {
      accumulators.add(position, operand + chunk * kChunkPieces * kRows, turn, weights);
    };
    uint4 weights[kPieces];
    // In turns, so that the loads of the one overlap the arithmetic of the other.
#pragma unroll
    for (int chunk = 0; chunk < (kInRegisters > kInShared ? kInRegisters : kInShared); ++chunk) {
      if (chunk < kInRegisters) add(chunk, chunk, registers_ + chunk * kPieces);
      if (chunk >= kInShared) continue;
#pragma unroll
      for (int i = 0; i < kPieces; ++i) weights[i] = shared_[(chunk * kPieces + i) * kThreads];
      add(kInRegisters + chunk, chunk + 1, weights);
    }
    constexpr int kInFlight = divide_up(16, kPieces);
#pragma unroll kInFlight
    for (int chunk = kInRegisters + kInShared; chunk < kChunks; ++chunk) {
#pragma unroll
      for (int i = 0; i < kPieces; ++i) weights[i] = __ldcg(global_ + (chunk * kPieces + i) * kThreads);
      add(chunk, 0, weights);
    }
  }

 private:
  static constexpr int kInRegisters = kMatrix.in_registers, kInShared = kMatrix.in_shared;

  const uint4* global_;
  uint4* shared_;
  uint4 registers_[kInRegisters > 0 ? kInRegisters* kPieces : 1];
};
