#include "ops/recurrent.h"

#include <algorithm>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/gemv.h"

namespace treadle::core {
namespace {

using Kind = Cell::Kind;
using Vector = std::vector<double>;

// Passes if the input is absent.
void check_input(Inference& inference, RecurrentInput input, std::string_view name, DType dtype, const Dims& expected) {
  if (!inference.has(input)) return;
  require(inference.dtype(input) == dtype, "{} must be {}, not {}", name, dtype, inference.dtype(input));
  const Dims found = inference.dims(input, static_cast<int>(expected.size()));
  for (size_t axis = 0; axis < found.size(); ++axis) {
    inference.require_equal(found[axis], expected[axis], "the shape of {} is {}; expected {}", name, found, expected);
  }
}

void infer_recurrent(Inference& inference) {
  const Cell cell = Cell::of(inference.node());
  const bool is_lstm = cell.kind == Kind::LSTM, projects = inference.has(kRecurrentProjection);
  require(is_lstm || !(inference.has(kRecurrentC0) || inference.has(kRecurrentPeephole) || projects),
          "only an LSTM has a cell state, peepholes or a projection");
  require(!inference.has(kRecurrentResetBias) || (cell.kind == Kind::GRU && cell.reset_after),
          "only a GRU with reset_after has a recurrent bias");
  inference.require_float(kRecurrentX);

  const DType dtype = inference.dtype(kRecurrentX);
  const Dims x = inference.dims(kRecurrentX, 3), w = inference.dims(kRecurrentW, 3), r = inference.dims(kRecurrentR, 3);
  const Dim &steps = x[0], &rows = x[1], &state = r[2];
  const Dim directions = cell.directions();
  const Dim units = projects ? floor_div(r[1], cell.gates()) : state, gates = units * cell.gates();
  inference.require_equal(x[2], w[2], "the input has {} features but the weights expect {}", x[2], w[2]);
  check_input(inference, kRecurrentW, "the input weights", dtype, {directions, gates, w[2]});
  check_input(inference, kRecurrentR, "the recurrent weights", dtype, {directions, gates, state});
  check_input(inference, kRecurrentBias, "the bias", dtype, {directions, gates});
  check_input(inference, kRecurrentLengths, "the lengths", DType::i32, {rows});
  check_input(inference, kRecurrentMask, "the mask", DType::boolean, {steps, rows});
  check_input(inference, kRecurrentH0, "the initial state", dtype, {directions, rows, state});
  check_input(inference, kRecurrentC0, "the initial cell state", dtype, {directions, rows, units});
  check_input(inference, kRecurrentPeephole, "the peepholes", dtype, {directions, units * 3});
  check_input(inference, kRecurrentProjection, "the projection", dtype, {directions, state, units});
  check_input(inference, kRecurrentResetBias, "the recurrent bias", dtype, {directions, units});

  inference.set(0, Type(dtype, {steps, rows, directions, state}));
  inference.set(1, Type(dtype, {directions, rows, state}));
  if (is_lstm) inference.set(2, Type(dtype, {directions, rows, units}));
}

// The `index`th run of `count` elements of an input; zeros if it is absent.
Vector part_of(const Operands& operands, RecurrentInput input, int64_t index, int64_t count) {
  Vector part(count);
  for (int64_t i = 0; i < count && operands.has(input); ++i) part[i] = operands.in(input).get(index * count + i);
  return part;
}

void store_part(const View& output, int64_t index, const Vector& part) {
  for (int64_t i = 0; i < std::ssize(part); ++i) output.set(index * std::ssize(part) + i, part[i]);
}

double bounded(double value, double bound) { return bound > 0 ? std::clamp(value, -bound, bound) : value; }

// One direction's weights, and the step that they define.
class Stepper {
 public:
  Stepper(const Operands& operands, const Cell& cell, int d)
      : cell_(cell),
        gates_(operands.in(kRecurrentR).shape[1]),
        units_(gates_ / cell.gates()),
        state_(operands.in(kRecurrentR).shape[2]),
        w_(part_of(operands, kRecurrentW, d, gates_ * operands.in(kRecurrentW).shape[2])),
        r_(part_of(operands, kRecurrentR, d, gates_ * state_)),
        bias_(part_of(operands, kRecurrentBias, d, gates_)),
        reset_bias_(part_of(operands, kRecurrentResetBias, d, units_)) {
    if (operands.has(kRecurrentPeephole)) peephole_ = part_of(operands, kRecurrentPeephole, d, 3 * units_);
    if (operands.has(kRecurrentProjection)) projection_ = part_of(operands, kRecurrentProjection, d, state_ * units_);
  }

  int64_t units() const { return units_; }

  void step(const Vector& x, Vector& h, Vector& c) const {
    Vector accumulators = bias_;
    add_gemv(w_.data(), x.data(), accumulators.data(), gates_, std::ssize(x));
    // A GRU's candidate sees the state only through the reset gate.
    add_gemv(r_.data(), h.data(), accumulators.data(), cell_.kind == Kind::GRU ? 2 * units_ : gates_, state_);
    if (cell_.kind == Kind::LSTM) return finish_lstm(accumulators, h, c);
    if (cell_.kind == Kind::GRU) return finish_gru(accumulators, h);
    for (int64_t u = 0; u < units_; ++u) h[u] = candidate(accumulators[u]);
  }

 private:
  double gate(double sum) const { return evaluate(cell_.gate, bounded(sum, cell_.gate_clip)); }
  double candidate(double sum) const { return evaluate(cell_.candidate, bounded(sum, cell_.gate_clip)); }

  void finish_lstm(const Vector& accumulators, Vector& h, Vector& c) const {
    Vector hidden(units_);
    for (int64_t u = 0; u < units_; ++u) {
      const auto peep = [&](int which) { return peephole_.empty() ? 0 : peephole_[which * units_ + u] * c[u]; };
      const double input = gate(accumulators[u] + peep(0));
      const double forget = cell_.coupled ? 1 - input : gate(accumulators[units_ + u] + peep(1));
      c[u] = bounded(forget * c[u] + input * candidate(accumulators[2 * units_ + u]), cell_.cell_clip);
      hidden[u] = gate(accumulators[3 * units_ + u] + peep(2)) * evaluate(cell_.output, c[u]);
    }
    if (projection_.empty() && state_ == units_) {
      h = hidden;
      return;
    }
    h.assign(state_, 0);
    add_gemv(projection_.data(), hidden.data(), h.data(), state_, units_);
    for (double& value : h) value = bounded(value, cell_.projection_clip);
  }

  void finish_gru(const Vector& accumulators, Vector& h) const {
    Vector seen = h, recurrent = reset_bias_;
    for (int64_t u = 0; u < units_ && !cell_.reset_after; ++u) seen[u] *= gate(accumulators[units_ + u]);
    add_gemv(r_.data() + 2 * units_ * units_, seen.data(), recurrent.data(), units_, units_);
    for (int64_t u = 0; u < units_; ++u) {
      if (cell_.reset_after) recurrent[u] *= gate(accumulators[units_ + u]);
      const double update = gate(accumulators[u]);
      h[u] = update * h[u] + (1 - update) * candidate(accumulators[2 * units_ + u] + recurrent[u]);
    }
  }

  const Cell& cell_;
  int64_t gates_, units_, state_;
  Vector w_, r_, bias_, reset_bias_, peephole_, projection_;
};

void run_row(const Operands& operands, const Cell& cell, const Stepper& stepper, int d, int64_t row) {
  const Shape& x = operands.in(kRecurrentX).shape;
  const int64_t steps = x[0], rows = x[1], state = operands.out().shape[3];
  const int64_t length = operands.has(kRecurrentLengths) ? operands.in(kRecurrentLengths).get_int(row) : steps;
  Vector h = part_of(operands, kRecurrentH0, d * rows + row, state);
  Vector c = part_of(operands, kRecurrentC0, d * rows + row, stepper.units());
  Vector y(state);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t t = cell.is_backward(d) ? steps - 1 - i : i, at = t * rows + row;
    const bool is_taken = t < length && (!operands.has(kRecurrentMask) || operands.in(kRecurrentMask).get_int(at) != 0);
    if (is_taken) stepper.step(part_of(operands, kRecurrentX, at, x[2]), h, c);
    if (is_taken || cell.skipped == Cell::Skipped::state) {
      y = h;
    } else if (cell.skipped == Cell::Skipped::zero) {
      y.assign(state, 0);
    }
    store_part(operands.out(0), at * cell.directions() + d, y);
  }
  store_part(operands.out(1), d * rows + row, h);
  if (cell.kind == Kind::LSTM) store_part(operands.out(2), d * rows + row, c);
}

void recurrent(Operands& operands) {
  const Cell cell = Cell::of(operands.node());
  for (int d = 0; d < cell.directions(); ++d) {
    const Stepper stepper(operands, cell, d);
    for (int64_t row = 0; row < operands.in(kRecurrentX).shape[1]; ++row) run_row(operands, cell, stepper, d, row);
  }
}

void map_recurrent_axes(AxisMapping& mapping) {
  const bool is_forward = Cell::of(mapping.node()).direction == Cell::Direction::forward;
  for (const int input : {kRecurrentX, kRecurrentMask}) {
    mapping.set(input, 0, {AxisFlow::kReduced});
    mapping.set(input, 0, {is_forward ? AxisFlow::kCausal : AxisFlow::kMixed, 0}, 0);
  }
  for (const int input : {kRecurrentX, kRecurrentMask, kRecurrentH0, kRecurrentC0}) mapping.pass(input, 1, 1);
  mapping.pass(kRecurrentLengths, 0, 1);
}

// The contract is in ops/recurrent.h.
OpDef recurrent_op(Kind kind) {
  const Cell cell{.kind = kind};
  return {.name = cell.op_name(),
          .min_inputs = kRecurrentBias,
          .max_inputs = kRecurrentInputCount,
          .attrs = cell.attrs(),
          .infer = infer_recurrent,
          .reference = recurrent,
          .map_axes = map_recurrent_axes,
          .code = static_cast<int>(kind)};
}

const OpRegistration kOps{recurrent_op(Kind::LSTM), recurrent_op(Kind::GRU), recurrent_op(Kind::RNN)};

}  // namespace
}  // namespace treadle::core
