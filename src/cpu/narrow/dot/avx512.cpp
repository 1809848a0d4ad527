// AVX512-VNNI and AVX512-BF16. The dot products are in assembly, since GCC copies an intrinsic's accumulator each time.
#include "cpu/narrow/dot/describe.h"

#ifdef __x86_64__
#include <immintrin.h>

#include <cstring>

#include "cpu/narrow/dot/target.h"

TREADLE_BEGIN_TARGET("avx512f,avx512bw,avx512vl,avx512bf16,bmi2")
#include "cpu/narrow/dot/register_tile.h"

namespace treadle::core::cpu {
namespace {

struct Registers {
  using Vector = __m512i;
  static constexpr int kLanes = 16, kVectors = 4, kWeightBytes = 4;

  static Vector zero() { return _mm512_setzero_si512(); }
  static Vector load(const char* from) { return _mm512_loadu_si512(from); }
  static void store(Vector value, char* to) { _mm512_storeu_si512(to, value); }
  static Vector broadcast(const char* from) {
    int32_t group;
    std::memcpy(&group, from, sizeof group);
    return _mm512_set1_epi32(group);
  }
};

struct Vnni : Registers {
  static constexpr DType kInput = DType::u8, kWeights = DType::i8;
  static constexpr int kGroup = 4, kDepthPerCycle = 8;

  static Vector add_dot(Vector accumulator, Vector x, Vector weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(accumulator) : "v"(x), "v"(weights));
    return accumulator;
  }
};

struct Bfloat : Registers {
  static constexpr DType kInput = DType::bf16, kWeights = DType::bf16;
  static constexpr int kGroup = 2, kDepthPerCycle = 4;

  static Vector add_dot(Vector accumulator, Vector x, Vector weights) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(accumulator) : "v"(x), "v"(weights));
    return accumulator;
  }
};

void stage_bytes(const Staging& staging) {
  const Staging s = staging;
  const __m512i flip = _mm512_set1_epi8(static_cast<char>(s.flip));
  const int64_t whole = s.count / 64 * 64;
  const __mmask64 rest = _bzhi_u64(~0ULL, s.count - whole);
  for (int64_t row = 0; row < s.rows; ++row) {
    const char* from = s.from + row * s.from_stride;
    char* to = s.to + row * s.to_stride;
    for (int64_t i = 0; i < whole; i += 64) _mm512_storeu_si512(to + i, _mm512_loadu_si512(from + i) ^ flip);
    if (rest != 0) _mm512_mask_storeu_epi8(to + whole, rest, _mm512_maskz_loadu_epi8(rest, from + whole) ^ flip);
  }
}

void stage_floats(const Staging& staging) {
  const Staging s = staging;
  const int64_t whole = s.count / 32 * 32;
  const __mmask32 rest = _bzhi_u32(~0U, s.count - whole);
  for (int64_t row = 0; row < s.rows; ++row) {
    const auto* from = reinterpret_cast<const float*>(s.from + row * s.from_stride);
    auto* to = reinterpret_cast<uint16_t*>(s.to + row * s.to_stride);
    for (int64_t i = 0; i < whole; i += 32) {
      const __m512bh pairs = _mm512_cvtne2ps_pbh(_mm512_loadu_ps(from + i + 16), _mm512_loadu_ps(from + i));
      _mm512_storeu_si512(to + i, reinterpret_cast<__m512i>(pairs));
    }
    if (rest == 0) continue;
    const __m512 low = _mm512_maskz_loadu_ps(static_cast<__mmask16>(rest), from + whole);
    const __m512 high = _mm512_maskz_loadu_ps(static_cast<__mmask16>(rest >> 16), from + whole + 16);
    _mm512_mask_storeu_epi16(to + whole, rest, reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low)));
  }
}

void multiply_bytes(PanelGemm& gemm) { multiply_panel<Vnni>(gemm); }
void multiply_bfloats(PanelGemm& gemm) { multiply_panel<Bfloat>(gemm); }

// Without VNNI: bytes widen to 16 bits, where no sum can saturate.
struct Words : Registers {
  static constexpr DType kInput = DType::i16, kWeights = DType::i8;
  static constexpr int kGroup = 2, kWeightBytes = 2, kDepthPerCycle = 2;

  static Vector load(const char* from) {
    return _mm512_cvtepi8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
  }
  static Vector add_dot(Vector accumulator, Vector x, Vector weights) {
    asm("vpaddd %1, %0, %0" : "+v"(accumulator) : "v"(_mm512_madd_epi16(x, weights)));
    return accumulator;
  }
};

void multiply_words(PanelGemm& gemm) { multiply_panel<Words>(gemm); }

}  // namespace
}  // namespace treadle::core::cpu
TREADLE_END_TARGET
#endif

namespace treadle::core::cpu {

std::vector<NarrowKernel> avx512_microkernels() {
  std::vector<NarrowKernel> found;
#ifdef __x86_64__
  if (supported_routines().front().name != "avx512") return found;
  if (__builtin_cpu_supports("avx512vnni"))
    found.push_back(describe<Vnni>("avx512-dot", "avx512", multiply_bytes, stage_bytes));
  if (__builtin_cpu_supports("avx512bf16"))
    found.push_back(describe<Bfloat>("avx512-dot", "avx512", multiply_bfloats, stage_floats));
  found.push_back(describe<Words>("avx512", "avx512", multiply_words, avx2_microkernels().back().stage));
#endif
  return found;
}

}  // namespace treadle::core::cpu
