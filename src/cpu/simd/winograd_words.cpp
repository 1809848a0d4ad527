// The transforms of narrow/winograd.cpp, in integers that wrap.
#include "cpu/simd/bytes.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

constexpr hn::CappedTag<int16_t, kWordPanel> kWords;
constexpr hn::CappedTag<uint32_t, kWordPanel> kSums;
using Words = hn::Vec<decltype(kWords)>;
using Sums = hn::Vec<decltype(kSums)>;

// store(i, row i of B^T . d).
template <class Store>
HWY_INLINE void spread(const Words (&d)[6], const Store& store) {
  const Words even = d[4] - d[2], odd = d[3] - d[1];
  const Words far = d[4] - hn::ShiftLeft<2>(d[2]), near = d[3] - hn::ShiftLeft<2>(d[1]);
  store(0, hn::ShiftLeft<2>(d[0] - d[2]) + even);
  store(1, far + near);
  store(2, far - near);
  store(3, even + odd + odd);
  store(4, even - odd - odd);
  store(5, d[5] - d[3] - hn::ShiftLeft<2>(odd));
}

// store(i, row i of A^T . m). The last input lacks a factor of 4, which its weights had no room for.
template <class Store>
HWY_INLINE void gather(const Sums (&m)[6], const Store& store) {
  const Sums inner_sum = m[1] + m[2], inner = m[1] - m[2], outer_sum = m[3] + m[4], outer = m[3] - m[4];
  store(0, m[0] + inner_sum + outer_sum);
  store(1, inner + outer + outer);
  store(2, inner_sum + hn::ShiftLeft<2>(outer_sum));
  store(3, inner + hn::ShiftLeft<2>(outer + outer + m[5]));
}

}  // namespace

void spread_patch(const BytePatch& given, Rows<int16_t> to) {
  constexpr int64_t kCount = hn::MaxLanes(kWords);
  constexpr hn::Rebind<uint8_t, decltype(kWords)> kNarrow;
  const BytePatch patch = given;
  const Words flip = hn::Set(kWords, patch.flip), zero_point = hn::Set(kWords, patch.zero_point);
  for (int64_t next = 0; next < patch.channels; next += kCount) {
    // The last vector overlaps the one before it.
    const int64_t channel = HWY_MIN(next, patch.channels - kCount);
    Words half[6][6];
    TREADLE_UNROLL
    for (int x = 0; x < 6; ++x) {
      Words d[6];
      TREADLE_UNROLL
      for (int y = 0; y < 6; ++y)
        d[y] = hn::Xor(hn::PromoteTo(kWords, hn::LoadU(kNarrow, patch.pixels[y * 6 + x] + channel)), flip) - zero_point;
      spread(d, [&](int y, Words value) TREADLE_VECTOR_LAMBDA { half[y][x] = value; });
    }
    int16_t* position = to.data + channel;
    TREADLE_UNROLL
    for (const auto& row : half) {
      spread(row, [&](int /*x*/, Words value) TREADLE_VECTOR_LAMBDA {
        hn::StoreU(value, kWords, position);
        position = opaque(position + to.stride);
      });
    }
  }
}

void gather_tile(const WordTile& given) {
  // The sums are 576 = 9 * 64 times the result. This undoes the 9 modulo 2^32, and a shift the 64.
  constexpr uint32_t kInverseOfNine = 0x38E38E39;
  constexpr hn::RebindToSigned<decltype(kSums)> kResults;
  const WordTile tile = given;
  for (int64_t column = 0; column < kWordPanel; column += hn::MaxLanes(kSums)) {
    Sums half[4][6];
    TREADLE_UNROLL
    for (int x = 0; x < 6; ++x) {
      Sums m[6];
      TREADLE_UNROLL
      for (int y = 0; y < 6; ++y) m[y] = hn::LoadU(kSums, tile.sums + word_position(y * 6 + x) + column);
      gather(m, [&](int y, Sums value) TREADLE_VECTOR_LAMBDA { half[y][x] = value; });
    }
    TREADLE_UNROLL
    for (int y = 0; y < 4; ++y) {
      gather(half[y], [&](int x, Sums value) TREADLE_VECTOR_LAMBDA {
        int32_t* to = tile.results[y] + x * int64_t{kMaxPanel} + column;
        const auto exact = hn::ShiftRight<6>(hn::BitCast(kResults, value * hn::Set(kSums, kInverseOfNine)));
        hn::StoreU(tile.adds ? exact + hn::LoadU(kResults, to) : exact, kResults, to);
      });
    }
  }
}

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
