// Attention for queries too few to fill a vector, as in decoding. Vectors lie along each key and each value.

#include "cpu/attention.h"
#include "cpu/simd/softmax_weights.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

HWY_INLINE float sum_of(Vec x) { return hn::GetLane(hn::SumOfLanes(kFloats, x)); }

void score_keys(const QueryBlock& block, int64_t query, Range keys, float* scores) {
  const float* x = block.queries[query];
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    // Waiting for memory is most of the time, so the values are on their way while the keys are read.
    for (int64_t i = 0; i < block.width; i += kLine) __builtin_prefetch(block.values[key] + i, 0, 2);
    Vec sum = zero();
    for_vectors(block.depth, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
      sum = hn::MulAdd(access.load(x + i), access.load(block.keys[key] + i), sum);
    });
    scores[key - keys.begin] = sum_of(sum) * block.scale;
  }
  if (block.softcap != 0) cap_scores(scores, keys.size(), block.softcap);
  for (int64_t i = 0; i < keys.size() && block.bias.data; ++i) scores[i] += *block.bias.at(query, keys.begin + i);
  for (int64_t i = 0; i < keys.size() && block.mask.data; ++i)
    if (*block.mask.at(query, keys.begin + i) == 0) scores[i] = kHidden;
}

// y = y * rescale + weights . values
void accumulate(const QueryBlock& block, Range keys, const float* weights, Vec rescale, float* y) {
  const In values = block.values.from(keys.begin);
  int64_t first = 0;
  for (; first + kPanel <= block.width; first += kPanel) {
    Vec accumulators[kTileVectors];
    TREADLE_UNROLL
    for (int v = 0; v < kTileVectors; ++v) accumulators[v] = load(y + first + v * kLanes) * rescale;
    for (int64_t key = 0; key < keys.size(); ++key) {
      TREADLE_UNROLL
      for (int v = 0; v < kTileVectors; ++v)
        accumulators[v] = hn::MulAdd(splat(weights[key]), load(values[key] + first + v * kLanes), accumulators[v]);
    }
    TREADLE_UNROLL
    for (int v = 0; v < kTileVectors; ++v) store(accumulators[v], y + first + v * kLanes);
  }
  for_vectors(block.width - first, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
    Vec sum = access.load(y + first + i) * rescale;
    for (int64_t key = 0; key < keys.size(); ++key)
      sum = hn::MulAdd(splat(weights[key]), access.load(values[key] + first + i), sum);
    access.store(sum, y + first + i);
  });
}

void attend_one(const QueryBlock& block, int64_t query) {
  float *y = block.y[query], *scores = block.scratch;
  std::fill_n(y, block.width, 0.0F);
  Vec largest = splat(kLowestScore), total = zero();
  const int64_t end = std::min(block.reach.end, query + block.band.end);
  for (int64_t first = std::max(block.reach.begin, query + block.band.begin); first < end; first += kKeyBlock) {
    const Range keys{first, std::min(first + kKeyBlock, end)};
    const int64_t padded = round_up(keys.size(), kLanes);
    score_keys(block, query, keys, scores);
    std::fill(scores + keys.size(), scores + padded, kHidden);
    const Vec before = largest;
    for (int64_t i = 0; i < padded; i += kLanes) largest = at_least(largest, load(scores + i));
    largest = hn::MaxOfLanes(kFloats, largest);
    const Vec rescale = weight(before, largest);
    total *= rescale;
    for (int64_t i = 0; i < padded; i += kLanes) {
      const Vec weights = weight(load(scores + i), largest);
      total += weights;
      store(weights, scores + i);
    }
    accumulate(block, keys, scores, rescale, y);
  }
  block.totals[query] = sum_of(total);
  const Vec share = splat(1 / block.totals[query]);
  for_vectors(block.width,
              [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA { access.store(access.load(y + i) * share, y + i); });
}

void attend_by_rows(const QueryBlock& block) {
  for (int64_t query = 0; query < block.count; ++query) attend_one(block, query);
}

}  // namespace
}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();

namespace treadle::core::cpu::TREADLE_ISA {
static const IsaTable<AttendByRows> kLoops(HWY_STR(TREADLE_ISA), {attend_by_rows});
}
