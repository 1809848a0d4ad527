#include "cpu/recurrent/weights.h"

#include <utility>

namespace treadle::core::cpu {
namespace {

MatrixSource gate_source(const CellShape& shape, const float* weights, int64_t depth, int gates) {
  MatrixSource source = MatrixSource::strided(weights, depth, 1, gates * shape.padded_units, 0);
  source.column_offset = [&shape, gates, depth](int64_t column) { return shape.source_row(gates, column) * depth; };
  return source;
}

}  // namespace

CellShape::CellShape(const Cell& cell, const Routines& routines, const Shape& w, const Shape& r, bool projects)
    : features(w[2]),
      units(r[1] / cell.gates()),
      state(r[2]),
      padded_units(round_up(units, routines.lanes)),
      padded_state(round_up(state, routines.lanes)),
      gates(cell.gates()),
      first_gates(cell.kind == Cell::Kind::GRU && !cell.reset_after ? 2 : gates),
      phases(projects || first_gates != gates ? 2 : 1) {}

int64_t CellShape::source_row(int count, int64_t column) const {
  const int64_t slice = column / (count * kSliceUnits);
  const Range columns = columns_of(slice, count);
  const int64_t width = columns.size() / count, within = column - columns.begin;
  const int64_t unit = slice * kSliceUnits + within % width;
  return unit < units ? within / width * units + unit : -1;
}

CellWeights CellShape::pack(const Routines& routines, const CellInputs& inputs, int direction, float* to) const {
  const int64_t rows = gates * units, columns = gates * padded_units;
  const auto own = [&](RecurrentInput input, int64_t count) {
    return inputs[input] ? static_cast<const float*>(inputs[input]) + direction * count : nullptr;
  };
  const auto matrix = [&](const MatrixSource& source) {
    if (source.data == nullptr) return Matrix{};
    const Matrix packed = cpu::pack(routines, source, to);
    to += cpu::packed_floats(routines, packed.depth, packed.columns);
    return packed;
  };
  // A vector by gate, of which `from` holds the rows from `first` on.
  const auto by_gate = [&](const float* from, int64_t first) -> const float* {
    if (from == nullptr) return nullptr;
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t row = source_row(gates, column);
      to[column] = row < first ? 0 : from[row - first];
    }
    return std::exchange(to, to + columns);
  };

  CellWeights weights;
  const float* r = own(kRecurrentR, rows * state);
  weights.input = matrix(gate_source(*this, own(kRecurrentW, rows * features), features, gates));
  weights.recurrent = matrix(gate_source(*this, r, state, first_gates));
  if (phases == 2) {
    const float* second =
        first_gates == gates ? own(kRecurrentProjection, state * units) : In{r, state}.from(2 * units).data;
    weights.second = matrix(MatrixSource::strided(second, units, 1, state, units));
  }
  weights.bias = by_gate(own(kRecurrentBias, rows), 0);
  weights.recurrent_bias = by_gate(own(kRecurrentResetBias, units), 2 * units);
  if (const float* peephole = own(kRecurrentPeephole, 3 * units)) {
    std::fill_n(to, 3 * padded_units, 0.F);
    routines.copy({peephole, units}, {to, padded_units}, 3, units);
    weights.peephole = {to, padded_units};
  }
  return weights;
}

}  // namespace treadle::core::cpu
