#include "cuda/recurrent/packing.h"

#include <bit>
#include <cmath>

#include "cuda/recurrent/layout.h"

namespace treadle::core::cuda::recurrent {
namespace {

// Tensor cores ignore the low 13 bits, which would round every weight towards zero.
uint32_t rounded_to_tf32(float value) { return std::bit_cast<uint32_t>(value) + (std::isfinite(value) ? 0x1000 : 0); }

// `words` is zeroed, and long enough.
void encode(std::span<const float> row, const CellTiling& tiling, DType dtype, uint32_t* words) {
  for (size_t k = 0; k < row.size(); ++k) {
    if (dtype == DType::f32) {
      words[k] = tiling.tensor ? rounded_to_tf32(row[k]) : std::bit_cast<uint32_t>(row[k]);
    } else {
      words[k / 2] |= uint32_t{dtype == DType::f16 ? float_to_half(row[k]) : float_to_bfloat(row[k])} << k % 2 * 16;
    }
  }
}

// Which row of its warp's, and which word of that row's chunk.
struct Origin {
  int slot, lane_unit, word;
};

Origin origin_of(const CellTiling& tiling, int piece, int lane, int word) {
  if (!tiling.tensor) return {piece, lane % tiling.group_units(), lane / tiling.group_units() * 4 + word};
  // A piece is the left fragment of one instruction. It must meet the words that this lane holds of the operand: one
  // whole piece of a single row, or else one word of each of four pieces.
  const int row = lane / 4 + word % 2 * 8, operand_register = piece % 2 * 2 + word / 2, part = lane % 4;
  return {piece / 2 * 4 + row / 4, row % 4,
          tiling.rows == 1 ? 4 * part + operand_register : 4 * operand_register + part};
}

}  // namespace

void pack_block(const CellTiling& tiling, Precision precision, const Matrix& matrix, int block, const MatrixRows& rows,
                std::vector<uint32_t>& words) {
  const int pieces = matrix.pieces(tiling), group_units = tiling.group_units();
  const size_t chunk_words = 4 * tiling.chunk_pieces(), row_words = matrix.chunks * chunk_words;
  const size_t piece_words = 4 * tiling.threads(), start = words.size();
  words.resize(start + matrix.chunks * (pieces * piece_words));

  std::vector<uint32_t> encoded;  // one warp's rows, as [slot, lane unit, word]
  for (int warp = 0; warp < tiling.warps && matrix.chunks > 0; ++warp) {
    encoded.assign(row_words * round_up(matrix.slots(), 4) * group_units, 0);
    const int first_unit = (block * tiling.warps + warp) * matrix.groups * group_units;
    for (int row = 0; row < matrix.slots() * group_units; ++row) {
      const int slot = row / group_units, unit = first_unit + slot / matrix.gates * group_units + row % group_units;
      encode(rows(unit, slot % matrix.gates), tiling, element_type(tiling, precision), &encoded[row * row_words]);
    }
    for (int piece = 0; piece < pieces; ++piece) {
      for (int i = 0; i < 32 * 4; ++i) {
        const Origin origin = origin_of(tiling, piece, i / 4, i % 4);
        const uint32_t* from = &encoded[(origin.slot * group_units + origin.lane_unit) * row_words + origin.word];
        uint32_t* to = &words[start + piece * piece_words + (warp * 32 * 4 + i)];
        for (int chunk = 0; chunk < matrix.chunks; ++chunk)
          to[chunk * (pieces * piece_words)] = from[chunk * chunk_words];
      }
    }
  }
}

}  // namespace treadle::core::cuda::recurrent
