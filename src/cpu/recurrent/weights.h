#pragma once

#include <array>

#include "cpu/gemm.h"
#include "ops/recurrent.h"

namespace treadle::core::cpu {

// A cell's units are cut into slices of this many. A slice's gates are neighbouring columns of the packed weights,
// so one thread can multiply them and finish those units while the accumulators are in its nearest cache.
inline constexpr int64_t kSliceUnits = kMaxPanel;

// The data of a layer's inputs; null where they are absent.
using CellInputs = std::array<const void*, kRecurrentInputCount>;

class NarrowCellMatrix;

// One direction's packed weights. What the cell does not have is null.
struct CellWeights {
  Matrix input, recurrent;
  Matrix second;  // an LSTM's projection, or the recurrent weights of a GRU's candidate unless reset_after
  const float *bias = nullptr, *recurrent_bias = nullptr;
  In peephole;
  // In place of the first three, if they are in int8 or bfloat16.
  const NarrowCellMatrix *narrow_input = nullptr, *narrow_recurrent = nullptr, *narrow_second = nullptr;
};

// The sizes of a recurrent layer, and the layout of its weights.
struct CellShape {
  CellShape() = default;
  CellShape(const Cell& cell, const Routines& routines, const Shape& w, const Shape& r, bool projects);

  int64_t features, units, state;
  int64_t padded_units, padded_state;  // to whole vectors
  int gates;
  int first_gates;  // those that multiply h itself
  // A step with a second GEMM has two phases, since that GEMM needs the first's result for every unit.
  int phases;

  int64_t slices() const { return divide_up(units, kSliceUnits); }
  Range units_of(int64_t slice) const { return {slice * kSliceUnits, std::min(units, (slice + 1) * kSliceUnits)}; }
  // Of a matrix with `count` gates.
  Range columns_of(int64_t slice, int count) const {
    return {slice * kSliceUnits * count, std::min(padded_units, (slice + 1) * kSliceUnits) * count};
  }
  // The row of the op's weights that a packed column of such a matrix holds; -1 for padding.
  int64_t source_row(int count, int64_t column) const;
  int64_t recurrent_floats() const {
    return state * first_gates * padded_units + (phases == 2 ? units * padded_state : 0);
  }
  int64_t input_floats() const { return features * gates * padded_units; }

  // `to` has room for packed_floats().
  CellWeights pack(const Routines& routines, const CellInputs& inputs, int direction, float* to) const;
  int64_t packed_floats() const { return recurrent_floats() + input_floats() + (2 * gates + 3) * padded_units; }
};

}  // namespace treadle::core::cpu
