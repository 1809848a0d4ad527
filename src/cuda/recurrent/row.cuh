#pragma once

// What the body of a compiled loop is written in: vectors that belong to one row of the batch, spread over a block.

#include "cuda/recurrent/exchange.cuh"
#include "cuda/recurrent/matmul.cuh"

// Element i is with thread i % kThreads; those past the end hold anything. Every thread has a row of one element.
template <class T, int kWidth>
struct Row {
  static constexpr int kCount = divide_up(kWidth, kThreads);
  T at[kCount];

  __forceinline__ T operator[](int i) const { return at[kWidth == 1 ? 0 : i]; }

  // Calls action(i, element) for each of this thread's.
  template <class Action>
  static __forceinline__ void each(Action action) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int element = i * kThreads + threadIdx.x;
      if ((i + 1) * kThreads <= kWidth || element < kWidth) action(i, element);
    }
  }

  static __forceinline__ Row load(const T* from) {
    if constexpr (kWidth == 1) return {*from};
    Row row = {};
    each([&](int i, int element) { row.at[i] = from[element]; });
    return row;
  }

  __forceinline__ void store(T* to) const {
    each([&](int i, int element) { to[element] = at[i]; });
  }
};

// The operands have this width, or 1.
template <class T, int kWidth, class Function, class... Operands>
__forceinline__ Row<T, kWidth> map(Function function, const Operands&... operands) {
  Row<T, kWidth> result;
#pragma unroll
  for (int i = 0; i < result.kCount; ++i) result.at[i] = function(operands[i]...);
  return result;
}

// Moves elements between threads, for the slices of one row or for one concatenation. kPeriod divides every offset, so
// if kThreads divides it, each element stays with its thread and nothing needs to move.
template <int kWidth, int kPeriod>
class Shuffle {
 public:
  __forceinline__ explicit Shuffle(WeightSource& weight_source) : pieces_(weight_source.take_shared(2 * kPieces)) {}

  template <int kOffset, int kLength>
  __forceinline__ void put(uint32_t iteration, const Row<float, kLength>& part) {
    if constexpr (kInPlace) {
#pragma unroll
      for (int i = 0; i < part.kCount; ++i) whole_.at[kOffset / kThreads + i] = part.at[i];
    } else {
      part.store(elements(iteration) + kOffset);
    }
  }

  // Between the puts and the gets.
  __forceinline__ void share() const {
    if constexpr (!kInPlace) __syncthreads();
  }

  template <int kOffset, int kLength>
  __forceinline__ Row<float, kLength> get(uint32_t iteration) const {
    Row<float, kLength> part;
    if constexpr (kInPlace) {
#pragma unroll
      for (int i = 0; i < part.kCount; ++i) part.at[i] = whole_.at[kOffset / kThreads + i];
    } else {
      part = part.load(elements(iteration) + kOffset);
    }
    return part;
  }

 private:
  static constexpr bool kInPlace = kPeriod % kThreads == 0;
  static constexpr int kPieces = kInPlace ? 0 : divide_up(kWidth, 4);

  // Iterations take turns with two buffers, so that a fast warp cannot overwrite what a slow one has yet to read.
  __forceinline__ float* elements(uint32_t iteration) const {
    return reinterpret_cast<float*>(pieces_ + iteration % 2 * kPieces);
  }

  uint4* pieces_;
  Row<float, kWidth> whole_;
};

// One reduction in the body. Every block adds in the same order, so blocks that hold the same row stay identical.
class Reducer {
 public:
  __forceinline__ explicit Reducer(WeightSource& weight_source) : pieces_(weight_source.take_shared(kReducerPieces)) {}

  template <int kWidth, class Combine>
  __forceinline__ Row<float, 1> reduce(uint32_t iteration, const Row<float, kWidth>& row, float identity,
                                       Combine combine) const {
    if constexpr (kWidth == 1) return {row.at[0]};
    float value = identity;
    row.each([&](int i, int) { value = i == 0 ? row.at[i] : combine(value, row.at[i]); });
    value = warp_reduce(value, combine);
    if constexpr (kThreads == 32) return {value};

    constexpr int kWarps = warps_of(kWidth);
    auto* of_warps = reinterpret_cast<float*>(buffer(iteration));
    if (lane_index() == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    float values[kWarps];
#pragma unroll
    for (int i = 0; i < kWarps; ++i) values[i] = of_warps[i];
#pragma unroll
    for (int distance = 1; distance < kWarps; distance *= 2) {
#pragma unroll
      for (int i = 0; i + distance < kWarps; i += 2 * distance) values[i] = combine(values[i], values[i + distance]);
    }
    return {values[0]};
  }

  // The mean and the variance, with one barrier. Each warp accumulators distances from its own first element, which
  // keeps the squares from cancelling however far the mean is from zero.
  template <int kWidth>
  __forceinline__ float2 moments(uint32_t iteration, const Row<float, kWidth>& row) const {
    const float origin = __shfl_sync(~0U, row.at[0], 0);
    float sum = 0, squares = 0;
    row.each([&](int i, int) {
      sum += row.at[i] - origin;
      squares += (row.at[i] - origin) * (row.at[i] - origin);
    });
    sum = warp_sum(sum), squares = warp_sum(squares);
    auto* of_warps = reinterpret_cast<float4*>(buffer(iteration));
    if (lane_index() == 0) of_warps[threadIdx.x / 32] = {origin, sum, squares, 0};
    __syncthreads();

    constexpr int kWarps = warps_of(kWidth);
    const auto count = [](int warp) -> float {
      return kWidth / kThreads * 32 + max(0, min(kWidth % kThreads - 32 * warp, 32));
    };
    float means[kWarps], mean = 0, variance = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const float4 part = of_warps[warp];
      const float offset = part.y * (1 / count(warp));
      means[warp] = part.x + offset;
      mean += means[warp] * (count(warp) / kWidth);
      variance += part.z - part.y * offset;
    }
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) variance += count(warp) * (means[warp] - mean) * (means[warp] - mean);
    return {mean, variance * (1.F / kWidth)};
  }

 private:
  static constexpr int warps_of(int width) { return divide_up(width < kThreads ? width : kThreads, 32); }
  __forceinline__ uint4* buffer(uint32_t iteration) const { return pieces_ + iteration % 2 * (kReducerPieces / 2); }

  uint4* pieces_;
};

// A row times a constant matrix of kDepth rows. The team multiplies its tile of rows together: block b holds row
// b % kRows, gets the others' from its neighbours, and is sent its own row's accumulators by every warp of the team.
template <Matrix kMatrix, int kDepth>
class RowMatmul {
 public:
  __forceinline__ explicit RowMatmul(WeightSource& weight_source)
      : gemm_(weight_source), operands_(weight_source), accumulators_(weight_source) {
    operands_.initialize(0);
    accumulators_.initialize(kSumPieces);
  }

  __forceinline__ void multiply(uint32_t iteration, const Row<float, kDepth>& row) const {
    float accumulators[kSlots];
    gemm_.apply(position_, share(iteration, row), accumulators);

    float* place = reinterpret_cast<float*>(accumulators_.buffer(iteration)) + position_.unit<1>(0) * kSlots;
    if constexpr (kTeam == Team::block) {
      if (position_.copy == 0) store_run(place, accumulators);
      __syncthreads();
    } else {
#pragma unroll
      for (int first = 0; first < kBlocks / kRows; first += kCopies) {
        if (first + position_.copy < kBlocks / kRows)
          send_run(iteration, (first + position_.copy) * kRows + position_.row, place, accumulators);
      }
      accumulators_.expect(iteration, kSumPieces * kPieceBytes);
      accumulators_.wait(iteration);
    }
  }

  // Some columns of the matmul.
  template <int kOffset, int kLength>
  __forceinline__ Row<float, kLength> get(uint32_t iteration) const {
    return Row<float, kLength>::load(reinterpret_cast<const float*>(accumulators_.buffer(iteration)) + kOffset);
  }

 private:
  static constexpr int kSlots = kMatrix.slots(), kSumPieces = kTiling.units(1) * kSlots / 4;
  static constexpr int kRowPieces = divide_up(kDepth, kPieceElements);

  __forceinline__ const uint4* share(uint32_t iteration, const Row<float, kDepth>& row) const {
    const int own = block_index() % kRows;
    uint4* buffer = operands_.buffer(iteration);
    row.each([&](int i, int element) {
      reinterpret_cast<Element*>(buffer)[element_offset(element, own)] = to_element(row.at[i]);
    });
    __syncthreads();
    if constexpr (kRows > 1) {
      constexpr int kMessages = (kRows - 1) * kRowPieces;
      for (int i = threadIdx.x; i < kMessages; i += kThreads) {
        const uint4* piece = buffer + i % kRowPieces * kRows + own;
        operands_.send(iteration, block_index() ^ (1 + i / kRowPieces), piece, *piece);
      }
      operands_.expect(iteration, kMessages * kPieceBytes);
      operands_.wait(iteration);
    }
    return buffer;
  }

  static __forceinline__ void store_run(float* place, const float* accumulators) {
#pragma unroll
    for (int i = 0; i < kSlots; ++i) place[i] = accumulators[i];
  }

  __forceinline__ void send_run(uint32_t iteration, int block, const float* place, const float* accumulators) const {
    const auto word = [&](int i) { return __float_as_uint(accumulators[i]); };
#pragma unroll
    for (int i = 0; i < kSlots; i += kSlots % 4 == 0 ? 4 : 1) {
      if constexpr (kSlots % 4 == 0) {
        accumulators_.send(iteration, block, place + i, uint4{word(i), word(i + 1), word(i + 2), word(i + 3)});
      } else {
        accumulators_.send(iteration, block, place + i, word(i));
      }
    }
  }

  ThreadPosition position_;
  Matmul<kMatrix> gemm_;
  Mailbox<kMatrix.chunks * kChunkPieces * kRows> operands_;
  Mailbox<kSumPieces> accumulators_;
};
