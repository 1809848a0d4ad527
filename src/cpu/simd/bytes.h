#pragma once

#include "cpu/narrow/routines.h"
#include "cpu/simd/math.h"

// Bytes in memory as 32-bit lanes, and their quantisation.
HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {

using IntVec = hn::Vec<hn::RebindToSigned<hn::ScalableTag<float>>>;
inline constexpr hn::Rebind<uint8_t, hn::ScalableTag<float>> kBytes;

HWY_INLINE IntVec splat_int(int32_t value) { return hn::Set(kInts, value); }
HWY_INLINE IntVec load_ints(const int32_t* from) { return hn::LoadU(kInts, from); }
HWY_INLINE Vec to_floats(IntVec ints) { return hn::ConvertTo(kFloats, ints); }

// These two take the first `count` lanes, or all if it is more. Bytes load as unsigned, and lanes store their low byte.
HWY_INLINE IntVec load_bytes(const uint8_t* from, int64_t count = kLanes) {
  if (count >= kLanes) return hn::PromoteTo(kInts, hn::LoadU(kBytes, from));
#if HWY_TARGET == HWY_AVX3
  return hn::PromoteTo(kInts, hn::MaskedLoad(hn::FirstN(kBytes, count), kBytes, from));
#else
  uint8_t lanes[kLanes] = {};
  std::memcpy(lanes, from, count);
  return hn::PromoteTo(kInts, hn::LoadU(kBytes, lanes));
#endif
}

HWY_INLINE void store_bytes(IntVec value, uint8_t* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  const hn::Vec128<uint8_t> bytes{_mm512_maskz_cvtepi32_epi8(0xFFFF, value.raw)};
  count >= kLanes ? hn::StoreU(bytes, kBytes, to) : hn::BlendedStore(bytes, hn::FirstN(kBytes, count), kBytes, to);
#else
#if HWY_TARGET == HWY_AVX2
  // Half the instructions of DemoteTo, which saturates.
  constexpr int32_t kLowBytes = 0x0C080400;
  const __m256i halves = _mm256_shuffle_epi8(value.raw, _mm256_set1_epi32(kLowBytes));
  const hn::Vec64<uint8_t> bytes{
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1))};
#else
  const auto bytes = hn::DemoteTo(kBytes, hn::And(value, splat_int(0xFF)));
#endif
  if (count >= kLanes) return hn::StoreU(bytes, kBytes, to);
  uint8_t lanes[kLanes];
  hn::StoreU(bytes, kBytes, lanes);
  std::memcpy(to, lanes, count);
#endif
}

// The lanes of a Whole or a Part that starts `left` elements before the end, as a constant where it is one.
HWY_INLINE int64_t lanes_of(Whole /*access*/, int64_t /*left*/) { return kLanes; }
HWY_INLINE int64_t lanes_of(const Part& /*access*/, int64_t left) { return left; }

// Adding this to a small float rounds it, ties to even, and leaves the integer in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

// From multiples of the scale to bytes, within the levels' range and any further bounds.
class Encoder {
 public:
  explicit HWY_INLINE Encoder(const Levels& levels, float low = -HUGE_VALF, float high = HUGE_VALF)
      : zero_point_(splat_int(levels.zero_point)) {
    const auto first = static_cast<float>((levels.dtype == DType::i8 ? -128 : 0) - levels.zero_point);
    low_ = clamp(splat(low / levels.scale), first, first + 255);
    high_ = clamp(splat(high / levels.scale), first, first + 255);
  }

  HWY_INLINE IntVec operator()(Vec steps) const {
    return hn::BitCast(kInts, at_most(at_least(steps, low_), high_) + splat(kRounder)) + zero_point_;
  }

 private:
  IntVec zero_point_;
  Vec low_, high_;
};

// From bytes to the multiples of the scale that they stand for. A byte in the low bits of kRounder is added to it.
class Decoder {
 public:
  explicit HWY_INLINE Decoder(const Levels& levels) {
    const int32_t flip = levels.dtype == DType::i8 ? 0x80 : 0;
    bits_ = hn::BitCast(kInts, splat(kRounder + static_cast<float>(flip)));
    origin_ = splat(kRounder + static_cast<float>(levels.zero_point + flip));
  }

  HWY_INLINE Vec operator()(IntVec bytes) const { return hn::BitCast(kFloats, hn::Xor(bytes, bits_)) - origin_; }

 private:
  IntVec bits_;
  Vec origin_;
};

void convolve_depthwise(const DepthwiseTile& tile);
void spread_patch(const BytePatch& patch, Rows<int16_t> to);
void gather_tile(const WordTile& tile);

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
