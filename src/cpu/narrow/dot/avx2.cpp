// AVX-VNNI, and plain AVX2. The latter's byte instruction saturates its sums at 16 bits, so bytes are widened, unless
// few of the weights are large enough for that.
#include "cpu/narrow/dot/describe.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#include <cstring>

#include "cpu/narrow/dot/target.h"

TREADLE_BEGIN_TARGET("avx2")
#include "cpu/narrow/dot/register_tile.h"

namespace treadle::core::cpu {
namespace {

__m128i load_half(const char* from) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)); }

struct Registers {
  using Vector = __m256i;
  static constexpr DType kWeights = DType::i8;
  static constexpr int kLanes = 8, kVectors = 2;

  static Vector zero() { return _mm256_setzero_si256(); }
  static void store(Vector value, char* to) { _mm256_storeu_si256(reinterpret_cast<Vector*>(to), value); }
  static Vector broadcast(const char* from) {
    int32_t group;
    std::memcpy(&group, from, sizeof group);
    return _mm256_set1_epi32(group);
  }
};

struct Vnni : Registers {
  static constexpr DType kInput = DType::u8;
  static constexpr int kGroup = 4, kWeightBytes = 4, kDepthPerCycle = 8;

  static Vector load(const char* from) { return _mm256_loadu_si256(reinterpret_cast<const Vector*>(from)); }
  static Vector add_dot(Vector accumulator, Vector x, Vector weights) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(accumulator) : "x"(x), "x"(weights));
    return accumulator;
  }
};

alignas(32) constexpr int16_t kOnes[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

// The ones stay in memory, since the tile takes every register.
struct Pairs : Vnni {
  static constexpr int kDepthPerCycle = 4;
  static constexpr bool kSaturates = true;

  static Vector add_dot(Vector accumulator, Vector x, Vector weights) {
    const Vector ones = load(reinterpret_cast<const char*>(kOnes));
    return _mm256_add_epi32(accumulator, _mm256_madd_epi16(_mm256_maddubs_epi16(x, weights), ones));
  }
  static void add_row(Vector (&accumulators)[2], Vector x, const Vector (&weights)[2]) {
    Vector pairs;
    asm("vpmaddubsw %4, %3, %2; vpmaddubsw %5, %3, %3; vpmaddwd %6, %2, %2; vpmaddwd %6, %3, %3;"
        "vpaddd %2, %0, %0; vpaddd %3, %1, %1"
        : "+x"(accumulators[0]), "+x"(accumulators[1]), "=&x"(pairs), "+&x"(x)
        : "x"(weights[0]), "x"(weights[1]), "m"(kOnes));
  }
};

struct Words : Registers {
  static constexpr DType kInput = DType::i16;
  static constexpr int kGroup = 2, kWeightBytes = 2, kDepthPerCycle = 3;

  static Vector load(const char* from) { return _mm256_cvtepi8_epi16(load_half(from)); }
  // One statement, so that the compiler does not hold several products at once, for which there are no registers.
  static Vector add_dot(Vector accumulator, Vector x, Vector weights) {
    Vector pairs;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(accumulator), "=&x"(pairs) : "x"(x), "x"(weights));
    return accumulator;
  }
  // Both multiplications come before both additions, which spreads them better over Zen's pipes.
  static void add_row(Vector (&accumulators)[2], Vector x, const Vector (&weights)[2]) {
    Vector pairs;
    asm("vpmaddwd %4, %3, %2; vpmaddwd %5, %3, %3; vpaddd %2, %0, %0; vpaddd %3, %1, %1"
        : "+x"(accumulators[0]), "+x"(accumulators[1]), "=&x"(pairs), "+&x"(x)
        : "x"(weights[0]), "x"(weights[1]));
  }
};

struct WordWeights : Words {
  static constexpr int kWeightBytes = 4;

  static Vector load(const char* from) { return Vnni::load(from); }
};

// The last vector of a row overlaps the one before it.
template <bool kWidens>
void stage(const Staging& staging) {
  const Staging s = staging;
  const __m128i flip = _mm_set1_epi8(static_cast<char>(s.flip));
  const __m256i zero_point = _mm256_set1_epi16(s.zero_point);
  for (int64_t row = 0; row < s.rows; ++row) {
    const char* from = s.from + row * s.from_stride;
    char* to = s.to + row * s.to_stride;
    for (int64_t i = 0; s.count < 16 && i < s.count; ++i) {
      const auto value = static_cast<int16_t>(static_cast<uint8_t>(from[i] ^ s.flip) - s.zero_point);
      std::memcpy(to + (kWidens ? 2 * i : i), &value, kWidens ? 2 : 1);
    }
    for (int64_t next = 0; s.count >= 16 && next < s.count; next += 16) {
      const int64_t i = next < s.count - 16 ? next : s.count - 16;
      const __m128i bytes = load_half(from + i) ^ flip;
      if constexpr (kWidens) {
        Registers::store(_mm256_sub_epi16(_mm256_cvtepu8_epi16(bytes), zero_point), to + 2 * i);
      } else {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), bytes);
      }
    }
  }
}

void stage_bytes(const Staging& staging) { stage<false>(staging); }
void stage_words(const Staging& staging) { stage<true>(staging); }
void multiply_bytes(PanelGemm& gemm) { multiply_panel<Vnni>(gemm); }
void multiply_pairs(PanelGemm& gemm) { multiply_panel<Pairs>(gemm); }
void multiply_words(PanelGemm& gemm) { multiply_panel<Words>(gemm); }
void multiply_word_weights(PanelGemm& gemm) { multiply_panel<WordWeights>(gemm); }

}  // namespace
}  // namespace treadle::core::cpu
TREADLE_END_TARGET
#endif

namespace treadle::core::cpu {

std::vector<NarrowKernel> avx2_microkernels() {
  std::vector<NarrowKernel> found;
#ifdef __x86_64__
  if (supported_routines().front().name == "portable") return found;
  constexpr unsigned kAvxVnni = 1U << 4;
  unsigned eax = 0, unused = 0;
  __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused);
  if ((eax & kAvxVnni) != 0) found.push_back(describe<Vnni>("avx-vnni", "avx2", multiply_bytes, stage_bytes));
  found.push_back(describe<Words>("avx2", "avx2", multiply_words, stage_words));
  static const NarrowKernel pairs = describe<Pairs>("avx2-pairs", "avx2", multiply_pairs, stage_bytes);
  found.back().multiply_words = multiply_word_weights;
  found.back().for_small_weights = &pairs;
#endif
  return found;
}

}  // namespace treadle::core::cpu
