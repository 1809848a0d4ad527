// NEON's dot product, whose operands are both signed.
#include "cpu/narrow/dot/describe.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <sys/auxv.h>

#include <cstring>

#include "cpu/narrow/dot/target.h"

#ifdef __clang__
TREADLE_BEGIN_TARGET("dotprod")
#else
TREADLE_BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
#include "cpu/narrow/dot/register_tile.h"

namespace treadle::core::cpu {
namespace {

struct SignedDot {
  using Vector = int32x4_t;
  static constexpr DType kInput = DType::i8, kWeights = DType::i8;
  static constexpr int kLanes = 4, kVectors = 4, kGroup = 4, kWeightBytes = 4, kDepthPerCycle = 8;

  static Vector zero() { return vdupq_n_s32(0); }
  static Vector load(const char* from) { return vld1q_s32(reinterpret_cast<const int32_t*>(from)); }
  static void store(Vector value, char* to) { vst1q_s32(reinterpret_cast<int32_t*>(to), value); }
  static Vector broadcast(const char* from) {
    int32_t group;
    std::memcpy(&group, from, sizeof group);
    return vdupq_n_s32(group);
  }
  static Vector add_dot(Vector accumulator, Vector x, Vector weights) {
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(accumulator) : "w"(x), "w"(weights));
    return accumulator;
  }
};

void stage_bytes(const Staging& staging) {
  const Staging s = staging;
  const uint8x16_t flip = vdupq_n_u8(s.flip);
  for (int64_t row = 0; row < s.rows; ++row) {
    const auto* from = reinterpret_cast<const uint8_t*>(s.from + row * s.from_stride);
    auto* to = reinterpret_cast<uint8_t*>(s.to + row * s.to_stride);
    int64_t i = 0;
    for (; i + 16 <= s.count; i += 16) vst1q_u8(to + i, veorq_u8(vld1q_u8(from + i), flip));
    for (; i < s.count; ++i) to[i] = from[i] ^ s.flip;
  }
}

void multiply_bytes(PanelGemm& gemm) { multiply_panel<SignedDot>(gemm); }

}  // namespace
}  // namespace treadle::core::cpu
TREADLE_END_TARGET
#endif

namespace treadle::core::cpu {

std::vector<NarrowKernel> neon_microkernels() {
#ifdef __aarch64__
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
    return {describe<SignedDot>("neon-dot", "neon", multiply_bytes, stage_bytes)};
#endif
  return {};
}

}  // namespace treadle::core::cpu
