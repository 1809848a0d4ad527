// Attention with an online softmax. Each query has a lane, so scores are [keys, queries] and the output is
// [width, queries]: keys and values are read where they lie, with no packing, and nothing is reduced across lanes.

#include "cpu/attention.h"

#include "cpu/simd/math.h"
#include "cpu/simd/softmax_weights.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

// c = c * rescale + a . b, where b and c have rows of kPanel floats.
struct FloatGemm {
  const float* a;
  int64_t row_stride, depth_stride, depth;
  const float* b;
  float* c;
  const float* rescale;  // null to start from zero
};

template <int kRows, int kVectors>
void multiply_tiles(const FloatGemm& gemm, Range rows) {
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    float* c = gemm.c + row * kPanel;
    Vec accumulators[kRows][kVectors];
    const float* a[kRows];
    TREADLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      a[r] = opaque(gemm.a + (row + r) * gemm.row_stride);
      TREADLE_UNROLL
      for (int v = 0; v < kVectors; ++v)
        accumulators[r][v] =
            gemm.rescale ? load(c + r * kPanel + v * kLanes) * load(gemm.rescale + v * kLanes) : zero();
    }
    int64_t k = 0;
    for (const float *b = gemm.b, *end = b + gemm.depth * kPanel; b != end; b += kPanel, k += gemm.depth_stride) {
      Vec columns[kVectors];
      TREADLE_UNROLL
      for (int v = 0; v < kVectors; ++v) columns[v] = load(b + v * kLanes);
      TREADLE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Vec x = splat(a[r][k]);
        TREADLE_UNROLL
        for (int v = 0; v < kVectors; ++v) accumulators[r][v] = hn::MulAdd(x, columns[v], accumulators[r][v]);
      }
    }
    TREADLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TREADLE_UNROLL
      for (int v = 0; v < kVectors; ++v) store(accumulators[r][v], c + r * kPanel + v * kLanes);
    }
  }
}

template <int kVectors>
void multiply(const FloatGemm& gemm, int64_t rows) {
  const int64_t tall = rows - rows % kTileRows, medium = rows - tall >= 4 ? tall + 4 : tall;
  multiply_tiles<kTileRows, kVectors>(gemm, {0, tall});
  multiply_tiles<4, kVectors>(gemm, {tall, medium});
  multiply_tiles<1, kVectors>(gemm, {medium, rows});
}

// The parts of the scratch memory, each with rows of kPanel floats but for `staged`, whose rows are queries.
struct Panels {
  explicit Panels(const QueryBlock& block)
      : queries(block.scratch),
        outputs(queries + block.depth * kPanel),
        scores(outputs + block.width * kPanel),
        turned(scores + kKeyBlock * kPanel),
        staged(turned + kKeyBlock * kPanel),
        paired_queries(staged + kKeyBlock * kPanel) {}

  float *queries, *outputs, *scores, *turned, *staged, *paired_queries;
};

// scores = update(scores, operand) for a bias or a mask.
template <class T, class Update>
HWY_INLINE void combine(const QueryBlock& block, const ScoreOperand<T>& operand, Range keys, const Update& update) {
  const Panels panels(block);
  if (operand.query_stride != 0) {
    In rows{panels.staged, kKeyBlock};
    if constexpr (std::is_same_v<T, float>) {
      if (operand.key_stride == 1) rows = {operand.at(0, keys.begin), operand.query_stride};
    }
    for (int64_t query = 0; query < block.count && rows.data == panels.staged; ++query)
      read_row(operand.at(query, keys.begin), operand.key_stride, keys.size(), panels.staged + query * kKeyBlock);
    block.routines->transpose(rows, {panels.turned, kPanel}, block.count, keys.size());
  }
  for (int64_t key = 0; key < keys.size(); ++key) {
    const Vec shared = splat(static_cast<float>(*operand.at(0, keys.begin + key)));
    for_vectors(block.count, [&](int64_t query, auto access) TREADLE_VECTOR_LAMBDA {
      const int64_t at = key * kPanel + query;
      store(update(load(panels.scores + at), operand.query_stride == 0 ? shared : access.load(panels.turned + at)),
            panels.scores + at);
    });
  }
}

// Applies all that comes between the scaled scores and the softmax.
void adjust_scores(const QueryBlock& block, Range keys) {
  float* scores = Panels(block).scores;
  for (int64_t key = 0; key < keys.size() && block.softcap != 0; ++key)
    cap_scores(scores + key * kPanel, block.count, block.softcap);
  if (block.bias.data)
    combine(block, block.bias, keys, [](Vec score, Vec bias) TREADLE_VECTOR_LAMBDA { return score + bias; });
  if (block.mask.data)
    combine(block, block.mask, keys, [](Vec score, Vec flag) TREADLE_VECTOR_LAMBDA { return masked(score, flag); });
  if (keys.begin >= block.count - 1 + block.band.begin && keys.end <= block.band.end) return;
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    const auto bounded = [&](int64_t query) { return static_cast<float>(std::clamp<int64_t>(query, -1, kPanel)); };
    const Vec after = splat(bounded(key - block.band.end)), last = splat(bounded(key - block.band.begin));
    for (int64_t first = 0; first < block.count; first += kLanes) {
      const Vec queries = hn::Iota(kFloats, static_cast<float>(first));
      float* at = scores + (key - keys.begin) * kPanel + first;
      store(hn::IfThenElse(hn::And(queries > after, queries <= last), load(at), splat(kHidden)), at);
    }
  }
}

// Of each query, over the keys so far.
struct Softmax {
  alignas(64) float largest[kPanel], total[kPanel];
  alignas(64) float rescale[kPanel];  // for what was accumulated before the last block
};

// Turns a block's scores into weights. Meanwhile it fetches the rows that the next two GEMMs will read.
template <int kVectors>
void weigh(const QueryBlock& block, Range keys, Softmax& softmax) {
  float* scores = Panels(block).scores;
  Vec largest[kVectors], total[kVectors];
  TREADLE_UNROLL
  for (int v = 0; v < kVectors; ++v) largest[v] = load(softmax.largest + v * kLanes);
  for (int64_t key = 0; key < keys.size(); ++key) {
    TREADLE_UNROLL
    for (int v = 0; v < kVectors; ++v) largest[v] = at_least(largest[v], load(scores + key * kPanel + v * kLanes));
  }
  TREADLE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    store(weight(load(softmax.largest + v * kLanes), largest[v]), softmax.rescale + v * kLanes);
    store(largest[v], softmax.largest + v * kLanes);
    total[v] = zero();
  }
  for (int64_t key = 0; key < keys.size(); ++key) {
    if (!block.rounded.kernel) {
      for (int64_t i = 0; i < block.width; i += kLine) __builtin_prefetch(block.values[keys.begin + key] + i, 0, 2);
      for (int64_t i = 0; i < block.depth && keys.end + key < block.reach.end; i += kLine)
        __builtin_prefetch(block.keys[keys.end + key] + i, 0, 2);
    }
    TREADLE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* at = scores + key * kPanel + v * kLanes;
      const Vec weights = weight(load(at), largest[v]);
      total[v] += weights;
      store(weights, at);
    }
  }
  TREADLE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int at = v * kLanes;
    store(hn::MulAdd(load(softmax.total + at), load(softmax.rescale + at), total[v]), softmax.total + at);
  }
}

// The two GEMMs of a block of keys in bfloat16. The queries and the weights are the microkernel's packed operand.
template <int kVectors>
class RoundedGemms {
 public:
  explicit RoundedGemms(const QueryBlock& block) : block_(block), kernel_(*block.rounded.kernel), panels_(block) {}

  void pack_queries() const { pair_rows<true>(panels_.queries, block_.depth, panels_.paired_queries); }

  void score(Range keys) const {
    for (int64_t key = 0; key < keys.size(); key += kernel_.chunk_rows)
      multiply(block_.rounded.keys.from(keys.begin + key), keys.size() - key, panels_.paired_queries, block_.depth,
               panels_.scores + key * kPanel);
  }

  void mix(Range keys, const float* rescale) const {
    pair_rows<false>(panels_.scores, keys.size(), panels_.staged);
    for (int64_t first = 0; first < block_.width; first += kernel_.chunk_rows) {
      const int64_t rows = multiply(block_.rounded.values.from(first, 2 * keys.begin), block_.width - first,
                                    panels_.staged, keys.size(), panels_.turned);
      float* outputs = panels_.outputs + first * kPanel;
      for (int64_t at = 0; at < rows * kPanel; at += kPanel) {
        TREADLE_UNROLL
        for (int v = 0; v < kWidth; v += kLanes)
          store(hn::MulAdd(load(outputs + at + v), load(rescale + v), load(panels_.turned + at + v)), outputs + at + v);
      }
    }
  }

 private:
  static constexpr int kWidth = kVectors * kLanes;

  // Rounds two rows into the halves of one. A weight that is NaN needs no care, since its total is NaN too.
  template <bool kKeepsNan>
  void pair_rows(const float* from, int64_t rows, float* to) const {
    constexpr hn::RebindToUnsigned<hn::ScalableTag<float>> kBits;
    const auto rounded = [&](int64_t row, int v) TREADLE_VECTOR_LAMBDA {
      Vec x = row < rows ? load(from + row * kPanel + v) : zero();
      if constexpr (kKeepsNan) x = hn::IfThenElse(hn::IsNaN(x), splat(NAN), x);
      return hn::BitCast(kBits, x) + hn::Set(kBits, 0x8000);
    };
    const int64_t padded = round_up(rows, kernel_.depth_step);
    for (int64_t row = 0; row < padded; row += 2, to += kWidth) {
      TREADLE_UNROLL
      for (int v = 0; v < kWidth; v += kLanes) {
        const auto pair =
            hn::OrAnd(hn::ShiftRight<16>(rounded(row, v)), rounded(row + 1, v), hn::Set(kBits, 0xFFFF0000));
        store(hn::BitCast(kFloats, pair), to + v);
      }
    }
  }

  // Takes as many of the rows as one call can, and returns that.
  int64_t multiply(Rows<char> a, int64_t rows, const float* pairs, int64_t depth, float* to) const {
    const char* b = reinterpret_cast<const char*>(pairs);
    rows = std::min<int64_t>(rows, kernel_.chunk_rows);
    PanelGemm gemm{a.data, a.stride, rows, b, round_up(depth, kernel_.depth_step), kWidth, reinterpret_cast<char*>(to),
                   b,      0};
    kernel_.multiply(gemm);
    return rows;
  }

  const QueryBlock& block_;
  const NarrowKernel& kernel_;
  Panels panels_;
};

template <int kVectors>
void accumulate_rounded(const QueryBlock& block, Softmax& softmax) {
  const TileScope tiles(*block.rounded.kernel);
  const RoundedGemms<kVectors> gemms(block);
  gemms.pack_queries();
  for (int64_t first = block.reach.begin; first < block.reach.end; first += kKeyBlock) {
    const Range keys{first, std::min(first + kKeyBlock, block.reach.end)};
    gemms.score(keys);
    adjust_scores(block, keys);
    weigh<kVectors>(block, keys, softmax);
    gemms.mix(keys, softmax.rescale);
  }
}

template <int kVectors>
void accumulate(const QueryBlock& block, Softmax& softmax) {
  const Panels panels(block);
  for (int64_t first = block.reach.begin; first < block.reach.end; first += kKeyBlock) {
    const Range keys{first, std::min(first + kKeyBlock, block.reach.end)};
    multiply<kVectors>({block.keys[first], block.keys.stride, 1, block.depth, panels.queries, panels.scores, nullptr},
                       keys.size());
    adjust_scores(block, keys);
    weigh<kVectors>(block, keys, softmax);
    multiply<kVectors>(
        {block.values[first], 1, block.values.stride, keys.size(), panels.scores, panels.outputs, softmax.rescale},
        block.width);
  }
}

template <int kVectors>
void attend_in_panel(const QueryBlock& block) {
  const Panels panels(block);
  std::memset(panels.queries, 0, (block.depth + block.width) * kPanel * sizeof(float));
  block.routines->transpose(block.queries, {panels.queries, kPanel}, block.count, block.depth);
  for (int64_t i = 0; i < block.depth * kPanel; i += kLanes)
    store(load(panels.queries + i) * splat(block.scale), panels.queries + i);
  Softmax softmax{};
  std::fill_n(softmax.largest, kPanel, kLowestScore);

  (block.rounded.kernel ? accumulate_rounded<kVectors> : accumulate<kVectors>)(block, softmax);

  for (int query = 0; query < kVectors * kLanes; query += kLanes) {
    const Vec share = splat(1) / load(softmax.total + query);
    for (int64_t i = query; i < block.width * kPanel; i += kPanel)
      store(load(panels.outputs + i) * share, panels.outputs + i);
  }
  block.routines->transpose({panels.outputs, kPanel}, block.y, block.width, block.count);
  std::copy_n(softmax.total, block.count, block.totals);
}

void attend_in_lanes(const QueryBlock& block) {
  constexpr void (*kByWidth[])(const QueryBlock&) = {
      attend_in_panel<1>, attend_in_panel<2>, attend_in_panel<HWY_MIN(3, kTileVectors)>, attend_in_panel<kTileVectors>};
  kByWidth[(block.count - 1) / kLanes](block);
}

}  // namespace
}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();

namespace treadle::core::cpu::TREADLE_ISA {
static const IsaTable<AttendInLanes> kLoops(HWY_STR(TREADLE_ISA), {attend_in_lanes});
}
