#pragma once

#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "cpu/narrow/microkernels.h"

// AMX's tile instructions in plain code, so that any machine can test the kernels that use them.
namespace treadle::core::cpu {

inline constexpr int kTileHeight = 16, kTileBytes = 64, kTileCount = 8;

class EmulatedTiles {
 public:
  static void configure() { state().is_configured = true; }
  static void release() { state().is_configured = false; }

  template <int kTile>
  static void zero() {
    tile(kTile) = {};
  }
  template <int kTile>
  static void load(const char* from, int64_t stride) {
    for (int row = 0; row < kTileHeight; ++row) std::memcpy(&tile(kTile)[row], from + row * stride, kTileBytes);
  }
  template <int kTile>
  static void store(char* to, int64_t stride) {
    for (int row = 0; row < kTileHeight; ++row) std::memcpy(to + row * stride, &tile(kTile)[row], kTileBytes);
  }
  // tdpbf16ps, or tdpbusd.
  template <bool kIsFloat, int kC, int kA, int kB>
  static void add_dot() {
    const Tile &a = tile(kA), &b = tile(kB);
    Tile& c = tile(kC);
    for (int m = 0; m < kTileHeight; ++m) {
      for (int k = 0; k < kTileHeight; ++k) {
        for (int n = 0; n < kTileHeight; ++n) c[m][n] = (kIsFloat ? add_pair : add_quad)(c[m][n], a[m][k], b[k][n]);
      }
    }
  }

  // What AVX-512 does for the real kernels.
  static void stage_bytes(const Staging& s) {
    for (int64_t row = 0; row < s.rows; ++row) {
      for (int64_t i = 0; i < s.count; ++i)
        s.to[row * s.to_stride + i] = static_cast<char>(s.from[row * s.from_stride + i] ^ s.flip);
    }
  }
  static void stage_floats(const Staging& s) {
    for (int64_t row = 0; row < s.rows; ++row) {
      const auto* from = reinterpret_cast<const float*>(s.from + row * s.from_stride);
      std::transform(from, from + s.count, reinterpret_cast<uint16_t*>(s.to + row * s.to_stride), float_to_bfloat);
    }
  }

 private:
  using Tile = std::array<std::array<uint32_t, kTileBytes / 4>, kTileHeight>;
  struct State {
    bool is_configured = false;
    std::array<Tile, kTileCount> tiles;
  };

  static State& state() {
    thread_local State own;
    return own;
  }
  static Tile& tile(int index) {
    if (!state().is_configured) std::abort();  // as the processor would fault
    return state().tiles[index];
  }

  static uint32_t add_quad(uint32_t c, uint32_t a, uint32_t b) {
    for (int shift = 0; shift < 32; shift += 8) c += static_cast<uint8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
    return c;
  }
  static uint32_t add_pair(uint32_t c, uint32_t a, uint32_t b) {
    const auto value = [](uint32_t bits) { return std::bit_cast<float>(bits); };
    const float sum = value(a << 16) * value(b << 16) + value(a & 0xFFFF0000) * value(b & 0xFFFF0000);
    return std::bit_cast<uint32_t>(value(c) + sum);
  }
};

}  // namespace treadle::core::cpu
