// AMX. Tiles 0 to 3 accumulate up to 32 rows by 32 columns, 4 and 5 hold inputs, and 6 and 7 weights.
#include <sys/syscall.h>
#include <unistd.h>

#include "cpu/narrow/dot/tile_emulation.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace treadle::core::cpu {
namespace {

constexpr int64_t kTileColumns = kTileBytes / 4;

template <class Tiles, bool kIsFloat, bool kIsTall, bool kIsWide>
void multiply_block(PanelGemm& gemm, int64_t column) {
  const int64_t a_stride = gemm.a_stride, b_stride = gemm.width * 4, c_stride = kStripColumns * 4;
  const int64_t ahead_bytes = gemm.ahead_step * kTileHeight / 2;
  const char *a = gemm.a, *b = gemm.b + column * 4, *ahead = gemm.ahead;
  Tiles::template zero<0>();
  if constexpr (kIsWide) Tiles::template zero<1>();
  if constexpr (kIsTall) Tiles::template zero<2>();
  if constexpr (kIsTall && kIsWide) Tiles::template zero<3>();
  for (const char* end = a + gemm.depth * (kIsFloat ? 2 : 1); a < end; a += kTileBytes, b += kTileHeight * b_stride) {
    Tiles::template load<4>(a, a_stride);
    Tiles::template load<6>(b, b_stride);
    Tiles::template add_dot<kIsFloat, 0, 4, 6>();
    if constexpr (kIsWide) Tiles::template load<7>(b + kTileBytes, b_stride);
    if constexpr (kIsWide) Tiles::template add_dot<kIsFloat, 1, 4, 7>();
    if constexpr (kIsTall) Tiles::template load<5>(a + kTileHeight * a_stride, a_stride);
    if constexpr (kIsTall) Tiles::template add_dot<kIsFloat, 2, 5, 6>();
    if constexpr (kIsTall && kIsWide) Tiles::template add_dot<kIsFloat, 3, 5, 7>();
    for (int64_t i = 0; kIsTall && i < ahead_bytes; i += kLineBytes) __builtin_prefetch(ahead + i, 0, 2);
    ahead += ahead_bytes;
  }
  gemm.ahead = ahead;
  char *top = gemm.c + column * 4, *bottom = top + kTileHeight * c_stride;
  Tiles::template store<0>(top, c_stride);
  if constexpr (kIsWide) Tiles::template store<1>(top + kTileBytes, c_stride);
  if constexpr (kIsTall) Tiles::template store<2>(bottom, c_stride);
  if constexpr (kIsTall && kIsWide) Tiles::template store<3>(bottom + kTileBytes, c_stride);
}

template <class Tiles, bool kIsFloat>
void multiply(PanelGemm& gemm) {
  constexpr void (*kBlocks[2][2])(PanelGemm&, int64_t) = {
      {multiply_block<Tiles, kIsFloat, false, false>, multiply_block<Tiles, kIsFloat, false, true>},
      {multiply_block<Tiles, kIsFloat, true, false>, multiply_block<Tiles, kIsFloat, true, true>}};
  for (int64_t column = 0; column < gemm.width; column += 2 * kTileColumns)
    kBlocks[gemm.rows > kTileHeight][gemm.width - column > kTileColumns](gemm, column);
}

template <class Tiles, bool kIsFloat>
NarrowKernel describe(std::string_view name, void (*stage)(const Staging&)) {
  constexpr int kDepthStep = kTileBytes / (kIsFloat ? 2 : 1);
  const Microkernel tile{.name = name,
                         .input = kIsFloat ? DType::bf16 : DType::u8,
                         .weights = kIsFloat ? DType::bf16 : DType::i8,
                         .accumulator = kIsFloat ? DType::f32 : DType::i32,
                         .tile_rows = 2 * kTileHeight,
                         .lanes = kTileColumns,
                         .panel = kStripColumns,
                         .group = kIsFloat ? 2 : 4,
                         .depth_step = kDepthStep,
                         .depth_per_cycle = kDepthStep / 2};  // half the peak, since tiles are loaded from the L2 cache
  return {tile,
          "avx512",
          kAccumulatorRows,
          kTileHeight,
          multiply<Tiles, kIsFloat>,
          stage,
          Tiles::configure,
          Tiles::release,
          std::is_same_v<Tiles, EmulatedTiles>};
}

#ifdef __x86_64__
struct HardwareTiles {
  struct alignas(64) Configuration {
    uint8_t palette = 1, start_row = 0, reserved[14] = {};
    uint16_t bytes[16] = {};
    uint8_t rows[16] = {};

    constexpr Configuration() {
      std::fill_n(bytes, kTileCount, kTileBytes);
      std::fill_n(rows, kTileCount, kTileHeight);
    }
  };

  static void configure() {
    static constexpr Configuration kConfiguration;
    asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
  }
  static void release() { asm volatile("tilerelease"); }
  template <int kTile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  template <int kTile>
  static void load(const char* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kTile>
  static void store(char* to, int64_t stride) {  // NOLINT(readability-non-const-parameter): the assembly writes it
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }
  template <bool kIsFloat, int kC, int kA, int kB>
  static void add_dot() {
    if constexpr (kIsFloat) {  // NOLINT(bugprone-branch-clone): the assembly differs
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kC), "i"(kA), "i"(kB));
    } else {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kC), "i"(kA), "i"(kB));
    }
  }
};

// Linux lets a process use the tile registers only once it has asked.
bool has_amx() {
  constexpr unsigned kBfloatTileAndInt8 = 1U << 22 | 1U << 24 | 1U << 25;
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  unsigned edx = 0, unused = 0;
  __get_cpuid_count(7, 0, &unused, &unused, &unused, &edx);
  return (edx & kBfloatTileAndInt8) == kBfloatTileAndInt8 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

}  // namespace

std::vector<NarrowKernel> amx_microkernels() {
  std::vector<NarrowKernel> found{describe<EmulatedTiles, false>("amx-emulated", EmulatedTiles::stage_bytes),
                                  describe<EmulatedTiles, true>("amx-emulated", EmulatedTiles::stage_floats)};
#ifdef __x86_64__
  for (const NarrowKernel& vector : has_amx() ? avx512_microkernels() : std::vector<NarrowKernel>()) {
    if (vector.input == DType::u8) found.push_back(describe<HardwareTiles, false>("amx", vector.stage));
    if (vector.input == DType::bf16) found.push_back(describe<HardwareTiles, true>("amx", vector.stage));
  }
#endif
  return found;
}

}  // namespace treadle::core::cpu
