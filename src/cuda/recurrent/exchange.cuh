#pragma once

#include "cuda/recurrent/team.cuh"

// Shared memory that holds successive versions of a vector, which other blocks of the cluster may write. Two buffers
// are enough, provided that nobody sends a version before having received the one before it from every warp.
template <int kPieces>
class Mailbox {
 public:
  __forceinline__ explicit Mailbox(WeightSource& weight_source) : start_(weight_source.take_shared(1 + 2 * kPieces)) {}

  // Zeroes the pieces from `first` on, which nobody will write. Comes before finish_setup().
  __forceinline__ void initialize(int first) const {
    for (int i = first + threadIdx.x; i < kPieces; i += kThreads) buffer(0)[i] = buffer(1)[i] = {};
    if constexpr (kTeam == Team::cluster) {
      if (threadIdx.x < 2) initialize_barrier(barrier(threadIdx.x));
    }
  }

  __forceinline__ uint4* buffer(uint32_t version) const { return start_ + 1 + version % 2 * kPieces; }

  // `place` is this block's own address of where the value is to go.
  template <class T>
  __forceinline__ void send(uint32_t version, int block, const void* place, const T& value) const {
    store_to_cluster(address_in_block(shared_address(place), block), address_in_block(barrier(version), block), value);
  }

  __forceinline__ void expect(uint32_t version, int bytes) const {
    if (threadIdx.x == 0) expect_bytes(barrier(version), bytes);
  }

  __forceinline__ void wait(uint32_t version) const {
    for (SpinTimeout timeout; !phase_ended(barrier(version), version / 2 % 2);) timeout.count_attempt();
  }

 private:
  __forceinline__ uint32_t barrier(uint32_t version) const { return shared_address(start_) + version % 2 * 8; }

  uint4* start_;
};

// Where a row's element lies in a buffer.
__forceinline__ int element_offset(int element, int row) {
  return (element / kPieceElements * kRows + row) * kPieceElements + element % kPieceElements;
}

// Copies a vector that other blocks are publishing into shared memory. It lies in zeroed memory and has no zero word,
// so the data is its own flag and no fence is needed.
template <int kPieces>
class Fetch {
 public:
  // Starts the first loads, which finish() can use much later.
  __forceinline__ void start(const uint4* from, int first = 0) {
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      pieces_[i] = {1, 1, 1, 1};
      if (is_piece(first, i)) pieces_[i] = load_published(from + index(first, i));
    }
  }

  __forceinline__ void finish(const uint4* from, uint4* to) {
#pragma unroll 1
    for (int first = 0; first < kPieces; first += kInFlight * kThreads) {
      if (first > 0) start(from, first);
      for (SpinTimeout timeout; !is_complete(); timeout.count_attempt()) start(from, first);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (is_piece(first, i)) to[index(first, i)] = pieces_[i];
      }
    }
    __syncthreads();
  }

 private:
  static constexpr int kRounds = divide_up(kPieces, 8 * kThreads);
  static constexpr int kInFlight = divide_up(divide_up(kPieces, kRounds), kThreads);

  static __forceinline__ int index(int first, int i) { return first + i * kThreads + threadIdx.x; }
  static __forceinline__ bool is_piece(int first, int i) {
    return kPieces % (kInFlight * kThreads) == 0 || index(first, i) < kPieces;
  }

  __forceinline__ bool is_complete() const {
    uint32_t least = ~0U;
#pragma unroll
    for (const uint4& piece : pieces_) least = min(least, min(min(piece.x, piece.y), min(piece.z, piece.w)));
    return least != 0;
  }

  uint4 pieces_[kInFlight];
};

// Gives every block of the team a vector of which each thread has computed one element per group. `kWidth` covers
// both the team's units and the chunks of the matmul that reads it.
template <int kGroups, int kWidth>
class Exchange {
 public:
  static constexpr int kSlicePieces = kTiling.block_units(kGroups) / kPieceElements * kRows;
  static constexpr int kSentPieces = kBlocks * kSlicePieces;

  // `history` has room for every version. A grid needs it; in other teams it may be null, and serves the layer above.
  __forceinline__ Exchange(WeightSource& weight_source, uint4* history) : mailbox_(weight_source), history_(history) {
    mailbox_.initialize(kSentPieces);
  }

  __forceinline__ void send(const ThreadPosition& position, uint32_t version, const float* values) const {
    if constexpr (kTeam == Team::block || kStaged) {
      auto* elements = reinterpret_cast<Element*>(mailbox_.buffer(version));
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        if (position.copy == 0)
          elements[element_offset(position.unit<kGroups>(group), position.row)] = to_element(values[group]);
      }
      if constexpr (kStaged) send_slice(version);
    } else if constexpr (kTeam == Team::cluster) {
      send_words(position, version, values);
    }
    if (kTeam == Team::grid || history_ != nullptr) publish_words(position, version, values);
  }

  // The tiles of a grid take turns with one pair of buffers, so `turn` counts the receipts of them all.
  __forceinline__ const uint4* receive(uint32_t version, uint32_t turn) const {
    if constexpr (kTeam == Team::block) {
      __syncthreads();
    } else if constexpr (kTeam == Team::cluster) {
      mailbox_.wait(version);
    } else {
      // A load that comes too early costs a whole iteration to the cache, and the stores are still on their way.
      for (const uint32_t start = cycles(); cycles() - start < kStoreCycles;) {
      }
      Fetch<kSentPieces> fetch;
      fetch.start(record(version));
      return receive(version, turn, fetch);
    }
    return mailbox_.buffer(version);
  }

  // In a grid, with a fetch of this version that has been started.
  __forceinline__ const uint4* receive(uint32_t version, uint32_t turn, Fetch<kSentPieces>& fetch) const {
    fetch.finish(record(version), mailbox_.buffer(turn));
    return mailbox_.buffer(turn);
  }

 private:
  static constexpr bool kStaged = kTiling.is_staged();
  static constexpr uint32_t kStoreCycles = 220;

  __forceinline__ uint4* record(uint32_t version) const { return history_ + uint64_t{version} * kSentPieces; }

  // Of a single row of floats. The lanes that have an element share out the blocks.
  __forceinline__ void send_words(const ThreadPosition& position, uint32_t version, const float* values) const {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const float* place = reinterpret_cast<float*>(mailbox_.buffer(version)) + position.unit<kGroups>(group);
#pragma unroll
      for (int first = 0; first < kBlocks; first += kCopies) {
        const int block = first + position.copy;
        if (kBlocks % kCopies == 0 || block < kBlocks)
          mailbox_.send(version, block, place, __float_as_uint(values[group]));
      }
    }
    mailbox_.expect(version, kSentPieces * kPieceBytes);
  }

  __forceinline__ void publish_words(const ThreadPosition& position, uint32_t version, const float* values) const {
    constexpr int kWordElements = 4 / sizeof(Element);
    constexpr uint32_t kMinusZero = 1U << 31;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      uint32_t word;
      if constexpr (kIsNarrow<Element>) {
        word = pack_pair<Element>(values[group], __shfl_xor_sync(~0U, values[group], 4));
      } else {
        word = __float_as_uint(widen(to_element(values[group])));
      }
      if (position.copy > 0 || position.lane_unit % kWordElements > 0) continue;
      uint32_t* place = reinterpret_cast<uint32_t*>(record(version)) +
                        element_offset(position.unit<kGroups>(group), position.row) / kWordElements;
      publish(place, word == 0 ? kMinusZero : word);
      // A long history has left the cache since it was zeroed.
      if constexpr (kRows > 1) prefetch(place + kHistorySlack * kSentPieces * 4);
    }
  }

  __forceinline__ void send_slice(uint32_t version) const {
    constexpr int kMessages = (kBlocks - 1) * kSlicePieces;
    const uint4* slice = mailbox_.buffer(version) + block_index() * kSlicePieces;
    __syncthreads();
    uint4 pieces[divide_up(kMessages, kThreads)];
#pragma unroll
    for (int first = 0; first < kMessages; first += kThreads) {
      pieces[first / kThreads] = slice[(first + threadIdx.x) % kSlicePieces];
    }
#pragma unroll
    for (int first = 0; first < kMessages; first += kThreads) {
      const int i = first + threadIdx.x;
      // Each block starts with its neighbour, so that they do not all queue at the same one.
      const int block = (block_index() + 1 + i / kSlicePieces) % kBlocks;
      if (i < kMessages) mailbox_.send(version, block, slice + i % kSlicePieces, pieces[first / kThreads]);
    }
    mailbox_.expect(version, kMessages * kPieceBytes);
  }

  Mailbox<kWidth / kPieceElements * kRows> mailbox_;
  uint4* history_;
};
