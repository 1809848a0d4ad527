#pragma once

// Kernels that move data of any dtype into a dense output, in units of up to 16 bytes.
#include "cuda/ops/walk.cuh"

namespace treadle::core::cuda {

struct CopyArgs {
  Walk walk;
  Strided from;
  char* to;
  int element_bytes, unit_bytes;
};

inline constexpr int kTile = 32, kTileRowsAtOnce = kWalkThreads / kTile;

// Matrices whose rows are dense in `from` and whose columns are dense in `to`.
struct TransposeArgs {
  Walk matrices;
  Strided tensors[2];  // from, to
  Divisor row_tiles, column_tiles;
  uint32_t rows, columns, from_pitch, to_pitch;
  int element_bytes;
};

inline constexpr int kPartsAtOnce = 16;

// Matrices side by side, measured in units.
struct ConcatArgs {
  const char* parts[kPartsAtOnce];
  uint32_t begins[kPartsAtOnce + 1];
  Divisor width;
  uint32_t count, pitch;
  char* to;
  int unit_bytes;
};

struct PadAxis {
  Divisor size;  // of the output
  int32_t before, kept, stride;
  // Past either end, coordinates repeat with this period and mirror about `mirror` / 2. With no period they stop at the
  // edge.
  int64_t period, mirror;
};

// Strides are in units.
struct PadArgs {
  PadAxis axes[kMaxAxes];
  int rank;
  uint32_t count;
  const char *from, *value;
  char* to;
  bool fills;
  int element_bytes, unit_bytes;
};

#ifdef __CUDACC_RTC__

extern "C" __global__ void copy_strided(const __grid_constant__ CopyArgs args) {
  const uint32_t position = thread_position();
  const int64_t offset = locate(args.walk, position, args.from);
  begin_kernel();
  if (position >= args.walk.count) return;
  move_unit(args.to + int64_t{position} * args.unit_bytes, args.from.data + offset * args.element_bytes,
            args.unit_bytes);
}

extern "C" __global__ void transpose_tiles(const __grid_constant__ TransposeArgs args) {
  extern __shared__ uint4 shared[];
  uint32_t block = blockIdx.x;
  const uint32_t column = args.column_tiles.peel(block) * kTile, row = args.row_tiles.peel(block) * kTile;
  const Offsets<2> first = locate<2>(args.matrices, block, args.tensors);
  const uint32_t lane = threadIdx.x % kTile, line = threadIdx.x / kTile;
  begin_kernel();
  with_unit(args.element_bytes, [&]<class Unit>(Unit) {
    auto* tile = reinterpret_cast<Unit(*)[kTile + 1]>(shared);
    const Unit* from = reinterpret_cast<const Unit*>(args.tensors[0].data) + first.at[0];
    Unit* to = reinterpret_cast<Unit*>(args.tensors[1].data) + first.at[1];
    Unit held[kTile / kTileRowsAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kTile / kTileRowsAtOnce; ++i) {
      const uint32_t r = row + line + i * kTileRowsAtOnce;
      if (r < args.rows && column + lane < args.columns) held[i] = from[r * args.from_pitch + column + lane];
    }
#pragma unroll
    for (int i = 0; i < kTile / kTileRowsAtOnce; ++i) tile[line + i * kTileRowsAtOnce][lane] = held[i];
    __syncthreads();
    for (uint32_t c = line; c < kTile; c += kTileRowsAtOnce) {
      if (column + c < args.columns && row + lane < args.rows)
        to[(column + c) * args.to_pitch + row + lane] = tile[lane][c];
    }
  });
}

extern "C" __global__ void concat(const __grid_constant__ ConcatArgs args) {
  uint32_t row = thread_position();
  const bool is_inside = row < args.count;
  const uint32_t column = args.width.peel(row);
  int part = 0;
  while (column >= args.begins[part + 1]) ++part;
  const int64_t source = row * (args.begins[part + 1] - args.begins[part]) + column - args.begins[part];
  const int64_t target = row * args.pitch + column;
  begin_kernel();
  if (is_inside)
    move_unit(args.to + target * args.unit_bytes, args.parts[part] + source * args.unit_bytes, args.unit_bytes);
}

inline int64_t folded(const PadAxis& axis, int64_t coordinate) {
  if (axis.period == 0) return coordinate < 0 ? 0 : axis.kept - 1;
  const int64_t phase = math::Mod(coordinate, axis.period);
  return phase < axis.kept ? phase : axis.mirror - phase;
}

extern "C" __global__ void pad(const __grid_constant__ PadArgs args) {
  begin_kernel();
  uint32_t rest = thread_position();
  if (rest >= args.count) return;
  char* to = args.to + int64_t{rest} * args.unit_bytes;
  int64_t source = 0;
  bool is_outside = false;
  for (int i = args.rank - 1; i >= 0; --i) {
    const PadAxis& axis = args.axes[i];
    int64_t coordinate = int64_t{axis.size.peel(rest)} - axis.before;
    if (coordinate < 0 || coordinate >= axis.kept) {
      is_outside = true;
      coordinate = folded(axis, coordinate);
    }
    source += coordinate * axis.stride;
  }
  if (!is_outside || !args.fills) return move_unit(to, args.from + source * args.unit_bytes, args.unit_bytes);
  if (!args.value) return move_unit(to, nullptr, args.unit_bytes);
  for (int i = 0; i < args.unit_bytes; i += args.element_bytes) move_unit(to + i, args.value, args.element_bytes);
}

#endif

}  // namespace treadle::core::cuda
