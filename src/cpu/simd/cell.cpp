#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

using Kind = CellUpdate::Kind;
using Functions = CellUpdate::Functions;

HWY_INLINE Vec bounded(Vec x, float limit) { return limit > 0 ? clamp(x, -limit, limit) : x; }

// The functions of nearly every cell, inlined.
struct UsualFunctions {
  static bool serve(const Functions& f) {
    return f.gate.function == Unary::Sigmoid && f.candidate.function == Unary::Tanh &&
           f.output.function == Unary::Tanh && f.gate_clip == 0;
  }
  static HWY_INLINE Vec gate(Vec x) { return sigmoid(x); }
  static HWY_INLINE Vec candidate(Vec x) { return tanh(x); }
  static HWY_INLINE Vec output(Vec x) { return tanh(x); }
};

struct AnyFunctions {
  const Functions& f;

  static HWY_NOINLINE Vec apply(const Activation& activation, Vec x) {
    if (activation.function == Unary::Tanh) return tanh(x);
    if (activation.function == Unary::HardSigmoid) {
      return hard_sigmoid(x, static_cast<float>(activation.alpha), static_cast<float>(activation.beta));
    }
    float lanes[kLanes];
    store(x, lanes);
    apply_unary(activation, {lanes}, {lanes}, 1, kLanes);
    return load(lanes);
  }
  HWY_INLINE Vec gate(Vec x) const { return apply(f.gate, bounded(x, f.gate_clip)); }
  HWY_INLINE Vec candidate(Vec x) const { return apply(f.candidate, bounded(x, f.gate_clip)); }
  HWY_INLINE Vec output(Vec x) const { return apply(f.output, x); }
};

// One vector of units in one row.
struct Units {
  const CellUpdate& update;
  int64_t row, unit, gate_stride;

  HWY_INLINE Vec accumulator(int gate) const { return load(update.accumulators[row] + gate * gate_stride + unit); }
  HWY_INLINE Vec input(int gate) const { return load(update.inputs[row] + gate * gate_stride + unit); }
  HWY_INLINE Vec h() const { return load(update.h[row] + unit); }
  HWY_INLINE Vec memory() const { return load(update.memory[row] + unit); }
  HWY_INLINE Vec with_peephole(Vec sum, int gate, Vec c) const {
    return update.peephole.data ? hn::MulAdd(load(update.peephole[gate] + unit), c, sum) : sum;
  }
  HWY_INLINE void set_memory(Vec value) const { store(value, update.memory[row] + unit); }
  HWY_INLINE void set_h(Vec value) const {
    store(value, update.next_h[row] + unit);
    if (update.y.data != nullptr) Part(update.units - unit).store(value, update.y[row] + unit);
  }
  HWY_INLINE void mix_h(Vec z, Vec candidate) const { set_h(hn::MulAdd(z, h() - candidate, candidate)); }
};

template <class Body>
HWY_INLINE void for_units(const CellUpdate& update, const Body& body) {
  const int64_t gate_stride = round_up(update.units, kLanes);
  for (int64_t row = 0; row < update.rows; ++row) {
    for (int64_t unit = 0; unit < gate_stride; unit += kLanes) body(Units{update, row, unit, gate_stride});
  }
}

template <class F>
void update_with(const CellUpdate update, const F& f) {
  const Functions& options = *update.functions;
  switch (update.kind) {
    case Kind::lstm:
      // Two short loops overlap their iterations better than one long one.
      for_units(update, [&](const Units& u) TREADLE_VECTOR_LAMBDA {
        const Vec c = u.memory(), admit = f.gate(u.with_peephole(u.accumulator(0), 0, c));
        const Vec keep = options.coupled ? splat(1) - admit : f.gate(u.with_peephole(u.accumulator(1), 1, c));
        u.set_memory(bounded(hn::MulAdd(keep, c, admit * f.candidate(u.accumulator(2))), options.cell_clip));
      });
      return for_units(update, [&](const Units& u) TREADLE_VECTOR_LAMBDA {
        u.set_h(f.gate(u.with_peephole(u.accumulator(3), 2, u.memory())) * f.output(u.memory()));
      });
    case Kind::rnn:
      return for_units(update, [&](const Units& u) TREADLE_VECTOR_LAMBDA { u.set_h(f.candidate(u.accumulator(0))); });
    case Kind::gru:
      return for_units(update, [&](const Units& u) TREADLE_VECTOR_LAMBDA {
        const Vec reset = f.gate(u.input(1) + u.accumulator(1));
        u.mix_h(f.gate(u.input(0) + u.accumulator(0)), f.candidate(hn::MulAdd(reset, u.accumulator(2), u.input(2))));
      });
    case Kind::gru_gates:
      return for_units(update, [&](const Units& u) TREADLE_VECTOR_LAMBDA {
        u.set_memory(f.gate(u.input(0) + u.accumulator(0)));
        u.set_h(f.gate(u.input(1) + u.accumulator(1)) * u.h());
      });
    case Kind::gru_candidate:
      return for_units(update, [&](const Units& u) TREADLE_VECTOR_LAMBDA {
        u.mix_h(u.memory(), f.candidate(u.input(2) + u.accumulator(0)));
      });
  }
}

void update_cell(const CellUpdate& update) {
  if (UsualFunctions::serve(*update.functions)) return update_with(update, UsualFunctions{});
  update_with(update, AnyFunctions{*update.functions});
}

}  // namespace

void add_cell(Routines& routines) { routines.update_cell = update_cell; }

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
