#include "cpu/recurrent/recurrence.h"

#include "cpu/recurrent/narrow.h"

namespace treadle::core::cpu {
namespace {

using Kind = CellUpdate::Kind;

// Whole cache lines, so that threads with different rows or slices share none.
int64_t row_floats(int64_t count) { return round_up(count, kLine); }
int64_t slice_columns(const CellShape& shape) { return row_floats(shape.columns_of(0, shape.gates).size()); }

int64_t accumulator_floats(const CellShape& shape, int64_t rows) {
  return 2 * std::min(rows, Recurrence::kChunkRows) * slice_columns(shape);
}

int64_t narrow_floats(const NarrowCellMatrix* matrix, int64_t rows, int64_t block = 1) {
  return matrix ? matrix->scratch_floats(std::min(rows, Recurrence::kChunkRows) * block) : 0;
}

}  // namespace

CellRule::CellRule(const Cell& cell)
    : cell(cell), functions{cell.gate,
                            cell.candidate,
                            cell.output,
                            static_cast<float>(cell.gate_clip),
                            static_cast<float>(cell.cell_clip),
                            cell.coupled} {
  if (cell.projection_clip > 0)
    projection_bounds = Epilogue({Unary::Clip, -cell.projection_clip, cell.projection_clip});
}

// Some rows in one phase of one step.
struct Recurrence::Place {
  int64_t step, time;
  int phase;
  Range rows;
  Out h, next_h;
  bool backwards;         // the order of slices and panels
  bool has_rows = false;  // the slice before has left these rows rounded in the scratch memory
};

int64_t Recurrence::state_floats(const CellShape& shape, int64_t rows, int64_t block) {
  const int64_t inputs = block > 1 ? shape.slices() * block * slice_columns(shape) : 0;
  return rows * (2 * row_floats(shape.state) + 2 * row_floats(shape.units) + inputs);
}

int64_t Recurrence::worker_floats(const CellShape& shape, const CellWeights* weights, int64_t rows, int64_t block) {
  if (weights == nullptr) return accumulator_floats(shape, rows);
  return accumulator_floats(shape, rows) + narrow_floats(weights->narrow_input, rows, block) +
         narrow_floats(weights->narrow_recurrent, rows);
}

Recurrence::Recurrence(const Routines& routines, const CellRule& rule, const CellShape& shape,
                       const CellWeights& weights, const CellPorts& ports, int direction, int64_t block, float* state)
    : routines_(routines),
      rule_(rule),
      shape_(shape),
      weights_(weights),
      is_backward_(rule.cell.is_backward(direction)),
      steps_(ports.steps),
      rows_(ports.rows),
      block_(block),
      input_scratch_(accumulator_floats(shape, rows_)),
      recurrent_scratch_(input_scratch_ + narrow_floats(weights.narrow_input, rows_, block)),
      x_{static_cast<const float*>(ports.inputs[kRecurrentX]), shape.features},
      y_{ports.outputs[0] + direction * shape.state, rule.cell.directions() * shape.state},
      final_h_(Out{ports.outputs[1], shape.state}.from(direction * rows_)),
      final_c_(Out{ports.outputs[2], shape.units}.from(direction * rows_)),
      lengths_(static_cast<const int32_t*>(ports.inputs[kRecurrentLengths])),
      mask_(static_cast<const uint8_t*>(ports.inputs[kRecurrentMask])) {
  h_[0] = {state, row_floats(shape.state)};
  h_[1] = h_[0].from(rows_);
  memory_ = {h_[1][rows_], row_floats(shape.units)};
  between_ = memory_.from(rows_);
  inputs_ = {between_[rows_], block * rows_ * slice_columns(shape)};
  std::fill(state, inputs_.data, 0.F);
  const auto read = [&](RecurrentInput input, Out to, int64_t count) {
    const In from{static_cast<const float*>(ports.inputs[input]), count};
    if (from.data != nullptr) routines.copy(from.from(direction * rows_), to, rows_, count);
  };
  read(kRecurrentH0, h_[0], shape.state);
  read(kRecurrentC0, memory_, shape.units);
}

void Recurrence::finish() const {
  routines_.copy(h_[steps_ % 2], final_h_, rows_, shape_.state);
  if (final_c_.data != nullptr) routines_.copy(memory_, final_c_, rows_, shape_.units);
}

bool Recurrence::takes(int64_t time, int64_t row) const {
  return (lengths_ == nullptr || time < lengths_[row]) && (mask_ == nullptr || mask_[time * rows_ + row] != 0);
}

Out Recurrence::y_at(int64_t time) const { return y_.from(time * rows_); }

// body(rows, taken) over runs of rows that all take the step, or all do not.
template <class Body>
void Recurrence::for_taken_rows(const Place& place, const Body& body) const {
  if (lengths_ == nullptr && mask_ == nullptr) return body(place.rows, true);
  for (int64_t begin = place.rows.begin, end = begin; begin < place.rows.end; begin = end) {
    const bool taken = takes(place.time, begin);
    while (++end < place.rows.end && takes(place.time, end) == taken) {
    }
    body(Range{begin, end}, taken);
  }
}

void Recurrence::advance(int64_t step, int phase, Range rows, int part, int parts, float* scratch) const {
  const bool projects = phase == 1 && rule_.cell.kind == Cell::Kind::LSTM;
  const Range slices = share(projects ? divide_up(shape_.state, kSliceUnits) : shape_.slices(), part, parts);
  // Going back and forth over the weights starts each step on those that the last left in the cache.
  Place place{step,         is_backward_ ? steps_ - 1 - step : step, phase, rows, h_[step % 2], h_[1 - step % 2],
              step % 2 == 1};
  if (rows.size() <= kTileRows) fetch_shared(place, slices);
  for (int64_t i = 0; i < slices.size(); ++i) {
    const int64_t slice = place.backwards ? slices.end - 1 - i : slices.begin + i;
    place.has_rows = i > 0 && rows.size() <= kChunkRows;
    for_blocks(rows, kChunkRows, [&](Range chunk) {
      place.rows = chunk;
      projects ? project_slice(place, slice) : advance_slice(place, slice, scratch);
    });
  }
}

void Recurrence::advance_alone(Range steps, Range rows, float* scratch) const {
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    for (int phase = 0; phase < shape_.phases; ++phase) advance(step, phase, rows, 0, 1, scratch);
  }
}

// Asks at once for the lines that other cores hold, which would otherwise be waited for one after another.
void Recurrence::fetch_shared(const Place& place, Range slices) const {
  const bool is_first = place.phase == 0, is_last = place.phase + 1 == shape_.phases;
  const int64_t begin = slices.begin * kSliceUnits;
  const int64_t count = std::min(slices.end * kSliceUnits, is_last ? shape_.state : shape_.units) - begin;
  for (int64_t row = place.rows.begin; row < place.rows.end; ++row) {
    prefetch(In(is_first ? place.h : between_)[row], is_first ? shape_.state : shape_.units);
    prefetch((is_last ? place.next_h : between_)[row] + begin, count);
    if (is_last) prefetch(y_at(place.time)[row] + begin, count);
  }
}

// x . W + b for the place's rows, in `local` unless it is part of a block.
In Recurrence::multiply_inputs(const Place& place, int64_t slice, Out local, float* scratch) const {
  const Range columns = shape_.columns_of(slice, shape_.gates);
  const auto multiply = [&](int64_t first_row, int64_t rows, Out to) {
    const Gemm gemm{.a = x_.from(first_row),
                    .rows = rows,
                    .b = weights_.input,
                    .columns = columns,
                    .c = to,
                    .bias = weights_.bias ? weights_.bias + columns.begin : nullptr};
    if (weights_.narrow_input == nullptr) return routines_.multiply(gemm);
    weights_.narrow_input->multiply(gemm, scratch + input_scratch_, place.has_rows);
  };
  if (block_ == 1) {
    multiply(place.time * rows_ + place.rows.begin, place.rows.size(), local);
    return local;
  }
  const int64_t first_step = place.step & -block_, steps = std::min(block_, steps_ - first_step);
  const int64_t first_time = is_backward_ ? steps_ - first_step - steps : first_step;
  const Out block{inputs_[slice], local.stride};
  if (place.step == first_step && place.phase == 0) multiply(first_time * rows_, steps * rows_, block);
  return block.from((place.time - first_time) * rows_);
}

void Recurrence::advance_slice(const Place& place, int64_t slice, float* scratch) const {
  const bool is_gru = rule_.cell.kind == Cell::Kind::GRU, is_second = place.phase == 1;
  const Out accumulators{scratch, slice_columns(shape_)};
  const In inputs =
      multiply_inputs(place, slice, is_gru ? accumulators.from(place.rows.size()) : accumulators, scratch);
  const Range columns = shape_.columns_of(slice, is_second ? 1 : shape_.first_gates);
  // Rows at either end that sit the step out need no GEMM.
  Range live = place.rows;
  while (live.size() > 0 && !takes(place.time, live.begin)) ++live.begin;
  while (live.size() > 0 && !takes(place.time, live.end - 1)) --live.end;
  if (const int64_t skipped = live.begin - place.rows.begin; live.size() > 0) {
    const Gemm gemm{.a = (is_second ? between_ : place.h).from(live.begin),
                    .rows = live.size(),
                    .b = is_second ? weights_.second : weights_.recurrent,
                    .columns = columns,
                    .c = accumulators.from(skipped),
                    .bias = weights_.recurrent_bias ? weights_.recurrent_bias + columns.begin : nullptr,
                    .addend = is_gru ? In{} : inputs.from(skipped),
                    .backwards = place.backwards};
    const NarrowCellMatrix* narrow = is_second ? weights_.narrow_second : weights_.narrow_recurrent;
    narrow ? narrow->multiply(gemm, scratch + recurrent_scratch_, place.has_rows) : routines_.multiply(gemm);
  }
  const Kind gru = is_second ? Kind::gru_candidate : shape_.phases == 2 ? Kind::gru_gates : Kind::gru;
  const Kind other = rule_.cell.kind == Cell::Kind::LSTM ? Kind::lstm : Kind::rnn;
  update(place, shape_.units_of(slice), is_gru ? gru : other, accumulators, inputs);
}

void Recurrence::update(const Place& place, Range units, Kind kind, In accumulators, In inputs) const {
  const bool is_last = place.phase + 1 == shape_.phases;
  for_taken_rows(place, [&](Range rows, bool taken) {
    if (!taken) return is_last ? hold(place, rows, units) : void();
    routines_.update_cell({.kind = kind,
                           .functions = &rule_.functions,
                           .rows = rows.size(),
                           .units = units.size(),
                           .accumulators = accumulators.from(rows.begin - place.rows.begin),
                           .inputs = inputs.from(rows.begin - place.rows.begin),
                           .peephole = weights_.peephole.from(0, units.begin),
                           .h = place.h.from(rows.begin, units.begin),
                           .next_h = (is_last ? place.next_h : between_).from(rows.begin, units.begin),
                           .memory = memory_.from(rows.begin, units.begin),
                           .y = is_last ? y_at(place.time).from(rows.begin, units.begin) : Out{}});
  });
}

void Recurrence::project_slice(const Place& place, int64_t slice) const {
  const Range units{slice * kSliceUnits, std::min(shape_.state, (slice + 1) * kSliceUnits)};
  for_taken_rows(place, [&](Range rows, bool taken) {
    if (!taken) return hold(place, rows, units);
    const Out h = place.next_h.from(rows.begin, units.begin);
    routines_.multiply({.a = between_.from(rows.begin),
                        .rows = rows.size(),
                        .b = weights_.second,
                        .columns = units,
                        .c = h,
                        .epilogue = &rule_.projection_bounds});
    routines_.copy(h, y_at(place.time).from(rows.begin, units.begin), rows.size(), units.size());
  });
}

// For rows that do not take the step.
void Recurrence::hold(const Place& place, Range rows, Range units) const {
  const auto copy = [&](In from, Out to) {
    routines_.copy(from.from(rows.begin, units.begin), to.from(rows.begin, units.begin), rows.size(), units.size());
  };
  copy(place.h, place.next_h);
  const Out y = y_at(place.time);
  if (rule_.cell.skipped == Cell::Skipped::state) return copy(place.h, y);
  if (rule_.cell.skipped == Cell::Skipped::repeat && place.step > 0) {
    return copy(y_at(is_backward_ ? place.time + 1 : place.time - 1), y);
  }
  for (int64_t row = rows.begin; row < rows.end; ++row) std::fill_n(y[row] + units.begin, units.size(), 0.F);
}

}  // namespace treadle::core::cpu
