// Flash attention on Hopper, for 16-bit operands. Each warpgroup takes 64 queries, and the block's first thread keeps a
// ring of key and value tiles filled by TMA. Several warpgroups share a multiprocessor, so that one's exponentials
// overlap another's MMAs. Defines: WARPGROUPS and RESIDENT; the host supplies score_mma() and value_mma().
#include "cuda/attention/softmax.cuh"
#include "cuda/device/barrier.cuh"
#include "cuda/device/mma.cuh"

// A tile is stored as panels of 64 columns, each with rows of 128 swizzled bytes.
constexpr int kRowBytes = kPanelColumns * sizeof(T), kQueries = WARPGROUPS * 64;
constexpr int kPanels = divide_up(HEAD, kPanelColumns), kValuePanels = divide_up(VALUE_HEAD, kPanelColumns);
constexpr int kPanelBytes = KEYS * kRowBytes,
              kSlotBytes = (kPanels > kValuePanels ? kPanels : kValuePanels) * kPanelBytes;
constexpr int kQueryOffset = kKeySlots * kSlotBytes, kQueryPanelBytes = kQueries * kRowBytes;
constexpr int kBarriersOffset = kQueryOffset + kPanels * kQueryPanelBytes;

extern __shared__ __align__(1024) char shared_memory[];

__forceinline__ uint32_t shared_address(int offset) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(shared_memory)) + offset;
}

// Its items are the first tile of keys, the first of values, the second of keys, and so on.
class Ring {
 public:
  static __forceinline__ void init() {
    if (threadIdx.x == 0) {
#pragma unroll
      for (int slot = 0; slot < kKeySlots; ++slot) {
        init_barrier(full(slot), 1);
        init_barrier(free(slot), WARPGROUPS * 4);
      }
      init_barrier(query_barrier(), 1);
      publish_barriers();
    }
    __syncthreads();
  }

  // Starts to load the queries and the first tile.
  __forceinline__ Ring(const Problem& problem, const KeyTiles& tiles) : problem_(problem), tiles_(tiles) {
    if (threadIdx.x == 0 && tiles.count() > 0) {
      arrive_expecting(query_barrier(), kPanels * kQueryPanelBytes);
      for (int panel = 0; panel < kPanels; ++panel)
        copy(kQueryOffset + panel * kQueryPanelBytes, 0, query_barrier(), panel, problem.first_query, problem.head);
    }
    load_items(0, 2);
  }

  // Once the number of tiles is final.
  __forceinline__ void fill() const {
    load_items(2, kKeySlots);
    if (tiles_.count() > 0) await_phase(query_barrier(), 0);
  }

  // Gives the item's offset.
  __forceinline__ int await(uint32_t item) const {
    await_phase(full(item % kKeySlots), item / kKeySlots);
    return item % kKeySlots * kSlotBytes;
  }

  // The slot that is refilled is that of the item before, which the other warpgroups have most likely left too.
  __forceinline__ void release(uint32_t item) const {
    if (threadIdx.x % 32 == 0) arrive(free(item % kKeySlots));
    if (threadIdx.x == 0 && item > 0 && item - 1 + kKeySlots < 2 * tiles_.count()) {
      await_phase(free((item - 1) % kKeySlots), (item - 1) / kKeySlots);
      load(item - 1 + kKeySlots);
    }
    __syncwarp();
  }

 private:
  static __forceinline__ uint32_t full(int slot) { return shared_address(kBarriersOffset + slot * 8); }
  static __forceinline__ uint32_t free(int slot) { return full(kKeySlots + slot); }
  static __forceinline__ uint32_t query_barrier() { return full(2 * kKeySlots); }

  __forceinline__ void copy(int offset, int operand, uint32_t barrier, int panel, int row, int head) const {
    const AttentionArgs& args = problem_.args;
    const int64_t* strides = (operand == 0 ? args.query : operand == 1 ? args.key : args.value).strides;
    copy_box(shared_address(offset), args.maps[operand], barrier, panel * kPanelColumns, row,
             strides[1] != 0 ? head : 0, strides[0] != 0 ? problem_.batch : 0);
  }

  __forceinline__ void load(uint32_t item) const {
    const int slot = item % kKeySlots, panels = item % 2 == 0 ? kPanels : kValuePanels;
    arrive_expecting(full(slot), panels * kPanelBytes);
    for (int panel = 0; panel < panels; ++panel) {
      copy(slot * kSlotBytes + panel * kPanelBytes, 1 + item % 2, full(slot), panel, tiles_.first_key(item / 2),
           problem_.group);
    }
  }

  __forceinline__ void load_items(int first, int end) const {
    if (threadIdx.x == 0) {
#pragma unroll 1
      for (int item = first; item < min(end, 2 * tiles_.count()); ++item) load(item);
    }
    __syncwarp();
  }

  const Problem& problem_;
  const KeyTiles& tiles_;
};

// A weight of 0 would not hide a NaN among the values past a row's length. Each warpgroup clears them for itself.
__forceinline__ void clear_values(int offset, int first_row) {
  constexpr int kRowChunks = kRowBytes / 16;
  for (int panel = 0; panel < kValuePanels; ++panel) {
    auto* chunks = reinterpret_cast<uint4*>(shared_memory + offset + panel * kPanelBytes);
    for (int i = first_row * kRowChunks + threadIdx.x % 128; i < KEYS * kRowChunks; i += 128) chunks[i] = {};
  }
  publish_shared();
  asm volatile("bar.sync %0, 128;" ::"r"(1 + threadIdx.x / 128) : "memory");
}

__forceinline__ void multiply_keys(float (&scores)[kScores], uint64_t queries, int offset) {
  const uint64_t keys = describe_tile(shared_address(offset));
  begin_wgmmas();
#pragma unroll
  for (int column = 0; column < HEAD; column += 16) {
    const int panel = column / kPanelColumns, within = column % kPanelColumns * sizeof(T);
    score_mma(scores, queries + (panel * kQueryPanelBytes + within) / 16, keys + (panel * kPanelBytes + within) / 16,
              column > 0);
  }
  commit_wgmmas();
  await_wgmmas<0>();
  pin(scores);
}

constexpr int kOutputs = kValuePanels * kPanelColumns / 2;

__forceinline__ void multiply_values(float (&outputs)[kOutputs], const float (&weights)[kScores], int offset) {
  const uint64_t values = describe_tile(shared_address(offset));
  uint32_t words[KEYS / 16][4];
#pragma unroll
  for (int i = 0; i < KEYS / 16; ++i) pack_weights(weights + i * 8, words[i]);
#pragma unroll
  for (int i = 0; i < KEYS / 4; ++i) asm volatile("" : "+r"(words[i / 4][i % 4])::"memory");
  pin(outputs);
  begin_wgmmas();
#pragma unroll
  for (int i = 0; i < KEYS / 16 * kValuePanels; ++i) {
    const int step = i / kValuePanels, panel = i % kValuePanels;
    value_mma(outputs + panel * kPanelColumns / 2, words[step],
              values + (panel * kPanelBytes + step * 16 * kRowBytes) / 16);
  }
  commit_wgmmas();
  await_wgmmas<0>();
  pin(outputs);
}

extern "C" __global__ void __launch_bounds__(WARPGROUPS * 128, RESIDENT)
    attention(const __grid_constant__ AttentionArgs args) {
  if (threadIdx.x < 3) prefetch_map(args.maps[threadIdx.x]);
  Ring::init();
  Problem problem(args, kQueries);
  begin_kernel();
  problem.read_length();
  KeyTiles tiles(problem);
  const Ring ring(problem, tiles);
  tiles.scan(problem);
  ring.fill();

  const int warpgroup = __shfl_sync(~0U, threadIdx.x / 128, 0);  // tells the compiler that it is uniform
  const uint64_t queries = describe_tile(shared_address(kQueryOffset + warpgroup * 64 * kRowBytes));
  OnlineSoftmax<kOutputs> softmax(problem, problem.first_query + threadIdx.x / 32 * 16);
  float outputs[kOutputs] = {};
#pragma unroll 1
  for (int tile = 0; tile < tiles.count(); ++tile) {
    const int first_key = tiles.first_key(tile);
    float scores[kScores];
    multiply_keys(scores, queries, ring.await(2 * tile));
    ring.release(2 * tile);
    softmax.weigh(scores, tiles, tile, outputs);
    const int values = ring.await(2 * tile + 1);
    if ((args.lengths || args.cached) && first_key + KEYS > problem.length)
      clear_values(values, problem.length - first_key);
    multiply_values(outputs, scores, values);
    ring.release(2 * tile + 1);
  }
  softmax.store(outputs);
}
