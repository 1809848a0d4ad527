#include "passes/spelling.h"

#include <algorithm>

#include "ops/control_flow.h"
#include "passes/optimized.h"

namespace treadle::core::test {
namespace {

constexpr int64_t kFeatures = 5, kUnits = 4, kProjected = 3, kFixedBatch = 3;

struct State {
  Value *h, *c;
};

// One step of one layer.
class StepSpeller {
 public:
  StepSpeller(Builder& b, const Network& network, uint64_t seed)
      : b_(b), net_(network), cell_(network.cell), dice_(seed) {}

  State step(Value* x, const State& old) {
    Value* seen = old.h;
    if (net_.flaw == Flaw::squared_state) seen = mul(b_, seen, seen);
    if (net_.flaw == Flaw::shifted_rows) seen = reverse(b_, seen, 0);
    if (cell_.kind == Cell::Kind::LSTM) return lstm(arguments(x, seen, 4), old.c);
    if (cell_.kind == Cell::Kind::GRU) return {gru(x, seen, old.h)};
    return {activate(arguments(x, seen, 1)[0])};
  }

  Value* candidate = nullptr;

 private:
  Value* constant(const Shape& shape) { return weights(b_, shape, dice_.seed(), 0.7); }
  Value* sum(Value* a, Value* c) { return dice_.toss() ? add(b_, a, c) : add(b_, c, a); }
  Value* times(Value* a, Value* c) { return dice_.toss() ? mul(b_, a, c) : mul(b_, c, a); }
  Value* one_less(Value* x) { return dice_.toss() ? sub(b_, scalar_like(b_, x, 1), x) : add(b_, b_.op("Neg", {x}), 1); }

  Value* clip(Value* x, double low, double high) {
    if (dice_.toss()) return b_.op("Clip", {x}, {{"alpha", low}, {"beta", high}});
    return b_.op("Max", {b_.op("Min", {x, scalar_like(b_, x, high)}), scalar_like(b_, x, low)});
  }
  Value* bounded(Value* x, double bound) { return bound > 0 ? clip(x, -bound, bound) : x; }

  Value* product(Value* x, int64_t width) {
    const int64_t inputs = x->dims().back().value();
    switch (dice_.below(4)) {
      case 0: return b_.op("MatMul", {x, b_.node("Transpose", {constant({width, inputs})}).output()});
      case 1: return b_.op("MatMul", {mul(b_, x, constant({inputs})), constant({inputs, width})});
      case 2: return squeeze(b_, b_.op("MatMul", {unsqueeze(b_, x, {1}), constant({inputs, width})}), {1});
      default: return b_.op("MatMul", {x, constant({inputs, width})});
    }
  }

  Value* affine(Value* x, Value* h, int64_t width) {
    Value* bias = constant({width});
    switch (dice_.below(4)) {
      case 0: return sum(product(concat(b_, dice_.toss() ? Values{x, h} : Values{h, x}, 1), width), bias);
      case 1: {
        Value* from_input = sum(product(x, width), bias);
        return sub(b_, from_input, product(h, width));
      }
      default: {
        Value* from_input = product(x, width);
        return mul(b_, sum(sum(from_input, product(h, width)), bias), 0.75);
      }
    }
  }

  // From one product or several, in any order.
  Values arguments(Value* x, Value* h, int count) {
    Values all;
    const int style = dice_.below(3);
    Value* joint = style > 0 ? affine(x, h, count * kUnits) : nullptr;
    for (int64_t i = 0; i < count; ++i)
      all.push_back(style == 0   ? affine(x, h, kUnits)
                    : style == 1 ? slice(b_, joint, -1, i * kUnits, (i + 1) * kUnits)
                                 : element(b_, reshape(b_, joint, Ints{-1, count, kUnits}), 1, i));
    for (int i = count - 1; i > 0; --i) std::swap(all[i], all[dice_.below(i + 1)]);
    if (net_.flaw == Flaw::normalised_gate) all[0] = b_.op("LayerNorm", {all[0]});
    return all;
  }

  Value* gate(Value* x) {
    x = bounded(x, cell_.gate_clip);
    if (net_.flaw == Flaw::mixed_gates && gates_++ == 1) return b_.op("Softsign", {x});
    if (cell_.gate.function == Unary::Sigmoid || dice_.toss()) return b_.op(op_name(cell_.gate.function), {x});
    return clip(add(b_, mul(b_, x, 0.2), 0.5), 0, 1);
  }

  Value* activate(Value* x) {
    x = bounded(x, cell_.gate_clip);
    return candidate = b_.op(op_name(cell_.candidate.function), {x});
  }

  // keep * state + (1 - keep) * update
  Value* blend(Value* keep, Value* state, Value* update) {
    if (dice_.toss()) std::swap(state, update);
    if (dice_.toss()) return sum(update, times(keep, sub(b_, state, update)));
    Value* kept = times(keep, state);
    return sum(kept, times(one_less(keep), update));
  }

  State lstm(const Values& sums, Value* c) {
    const auto peep = [&](Value* x, Value* state) {
      return net_.has_peepholes ? sum(x, times(state, constant({kUnits}))) : x;
    };
    Value* forget = gate(peep(dice_.toss() ? add(b_, sums[0], 1) : sums[0], c));
    Value* update = activate(sums[1]);
    Value* kept = times(forget, c);
    c = cell_.coupled ? blend(forget, c, update) : sum(kept, times(gate(peep(sums[2], c)), update));
    c = bounded(c, cell_.cell_clip);
    Value* h = times(gate(peep(sums[3], c)), b_.op("Tanh", {c}));
    return {
        net_.has_projection ? bounded(b_.op("MatMul", {h, constant({kUnits, kProjected})}), cell_.projection_clip) : h,
        c};
  }

  Value* gru(Value* x, Value* seen, Value* h) {
    Values gates = arguments(x, seen, 2);
    for (Value*& value : gates) value = gate(value);
    if (!cell_.reset_after) return blend(gates[0], h, activate(affine(x, times(gates[1], h), kUnits)));
    Value* recurrent = product(h, kUnits);
    recurrent = times(gates[1], sum(recurrent, constant({kUnits})));
    return blend(gates[0], h, activate(sum(product(x, kUnits), recurrent)));
  }

  Builder& b_;
  const Network& net_;
  const Cell& cell_;
  Dice dice_;
  int gates_ = 0;
};

class NetworkSpeller {
 public:
  NetworkSpeller(Builder& b, const Network& network, const Values& inputs) : b_(b), net_(network), inputs_(inputs) {}

  Values spell() {
    Value* x = in_order(inputs_[0]);
    Value* mask = net_.masking == Network::Masking::none || has_lengths() ? nullptr : in_order(inputs_[1]);
    if (net_.masking == Network::Masking::product) mask = cast(b_, mask, DType::f32);
    if (net_.flaw == Flaw::soft_mask) mask = mul(b_, mask, 0.5);
    Values states;
    for (int layer = 0; layer < net_.layers; ++layer) {
      states.push_back(net_.has_initial_state && layer == 0 ? inputs_.back() : zeros(state_size()));
      if (is_lstm()) states.push_back(zeros(kUnits));
    }
    if (net_.cell.skipped == Cell::Skipped::repeat) states.push_back(zeros(state_size()));
    Values outputs = net_.form == Network::Form::unrolled ? unroll(x, states)
                     : net_.form == Network::Form::ports  ? scan(x, mask, states)
                                                          : count_up(x, mask, states);
    outputs.back() = reversed(swap_axes(b_, outputs.back(), 0, 1));
    return outputs;
  }

 private:
  bool is_lstm() const { return net_.cell.kind == Cell::Kind::LSTM; }
  bool has_lengths() const { return net_.masking == Network::Masking::lengths; }
  int64_t state_size() const { return net_.has_projection ? kProjected : kUnits; }
  Value* zeros(int64_t width) {
    return fill(b_, int_vector(b_, {axis_size(b_, inputs_[0], 0), b_.integer(width)}), DType::f32, 0);
  }
  Value* in_order(Value* x) { return swap_axes(b_, reversed(x), 0, 1); }

  Value* reversed(Value* x) {
    if (!net_.is_reversed) return x;
    return has_lengths() ? b_.op("ReverseSequence", {x, inputs_[1]}, {{"batch_axis", 0}, {"time_axis", 1}})
                         : reverse(b_, x, 1);
  }

  Value* choose(Builder& b, Value* mask, Value* taken, Value* otherwise) const {
    if (!mask) return taken;
    const bool style = net_.seed % 2 == 0;
    mask = unsqueeze(b, mask, {1});
    if (has_lengths()) return where(b, mask, otherwise, taken);
    if (net_.masking == Network::Masking::select)
      return where(b, style ? mask : b.op("Tile", {mask, b.ints({1, taken->dims()[1].value()})}), taken, otherwise);
    if (style) return add(b, otherwise, mul(b, mask, sub(b, taken, otherwise)));
    return add(b, mul(b, taken, mask), mul(b, sub(b, scalar_like(b, mask, 1), mask), otherwise));
  }

  // Updates the states, and returns the step's output.
  Value* step(Builder& b, Value* x, Value* index, Value* mask, Values& states, uint64_t seed) const {
    if (has_lengths()) mask = b.op("LessOrEqual", {inputs_[1], cast(b, index, inputs_[1]->dtype())});
    Value *held = nullptr, *candidate = nullptr;
    for (size_t layer = 0, next = 0; layer < static_cast<size_t>(net_.layers); ++layer) {
      StepSpeller speller(b, net_, seed + layer);
      const State updated = speller.step(x, {states[next], is_lstm() ? states[next + 1] : nullptr});
      x = updated.h;
      held = states[next] = choose(b, mask, updated.h, states[next]);
      if (++next; is_lstm()) states[next] = choose(b, mask, updated.c, states[next]), ++next;
      candidate = speller.candidate;
    }
    if (net_.flaw == Flaw::inner_output) return candidate;
    if (net_.flaw == Flaw::unmasked_output) return x;
    if (net_.cell.skipped == Cell::Skipped::state) return held;
    if (net_.cell.skipped == Cell::Skipped::repeat) return states.back() = choose(b, mask, x, states.back());
    return choose(b, mask, x, scalar_like(b, x, 0));
  }

  Values unroll(Value* x, Values states) {
    Values steps;
    for (int64_t t = 0; t < net_.unrolled_steps; ++t) {
      const uint64_t seed = net_.seed + (net_.flaw == Flaw::changing_weights ? 10 * t : 0);
      steps.push_back(step(b_, element(b_, x, 0, t), nullptr, nullptr, states, seed));
    }
    states.push_back(stack(b_, steps, 0));
    return states;
  }

  Values scan(Value* x, Value* mask, const Values& states) {
    LoopPorts ports{.carried = states, .sliced = {{x}}};
    if (mask) ports.sliced.push_back({mask});
    return build_loop(b_, ports,
                      [&](Builder& b, const LoopArguments& given) {
                        LoopResults results{.carried = given.carried};
                        results.stacked = {step(b, given.sliced[0], given.index, mask ? given.sliced[1] : nullptr,
                                                results.carried, net_.seed)};
                        return results;
                      })
        .outputs();
  }

  // A while loop with a counter, as TensorFlow writes it; with lists, it also stops at the longest row.
  Values count_up(Value* x, Value* mask, Values states) {
    const bool has_lists = net_.form == Network::Form::lists;
    Value *steps = cast(b_, axis_size(b_, x, 0), DType::i32), *zero = b_.scalar(DType::i32, 0), *limit = steps;
    if (has_lists && has_lengths() && net_.cell.skipped == Cell::Skipped::zero)
      limit =
          b_.op("Min", {steps, b_.op("Max", {b_.scalar(DType::i32, 1),
                                             cast(b_, reduce(b_, "ReduceMax", inputs_[1], {0}, false), DType::i32)})});
    const auto goes_on = [&](Builder& b, Value* i) {
      if (has_lists) return b.op("And", {b.op("Less", {i, steps}), b.op("Less", {i, limit})});
      return b.op("Less", {cast(b, i, DType::f32), cast(b, steps, DType::f32)});
    };
    Value* source = has_lists ? b_.op("ListFromTensor", {x}) : x;
    const auto state_count = std::ssize(states);
    states.insert(states.end(), {zero, source, b_.op("ListNew", {has_lists ? steps : zero}, {{"dtype", DType::f32}})});

    const Node& loop = build_loop(
        b_, {.condition = goes_on(b_, zero), .carried = states}, [&](Builder& b, const LoopArguments& given) {
          Value *i = given.carried[state_count], *all = given.carried[state_count + 1], *written = given.carried.back();
          Values next(given.carried.begin(), given.carried.begin() + state_count);
          Value* y = step(b, has_lists ? b.op("ListGet", {all, i}) : gather(b, all, i, 0), i,
                          mask ? gather(b, mask, i, 0) : nullptr, next, net_.seed);
          next.insert(next.end(), {add(b, i, 1), all,
                                   has_lists ? b.op("ListSet", {written, i, y}) : b.op("ListInsert", {written, y})});
          return LoopResults{goes_on(b, next[state_count]), next};
        });
    Values outputs = loop.outputs();
    outputs.resize(state_count);
    outputs.push_back(b_.op("ListStack", {loop.outputs().back()}));
    return outputs;
  }

  Builder& b_;
  const Network& net_;
  const Values& inputs_;
};

}  // namespace

Network::Network(Cell::Kind kind, uint64_t seed, bool is_unrolled) : seed(seed), cell{.kind = kind} {
  Dice dice(seed);
  const bool is_lstm = kind == Cell::Kind::LSTM;
  form = is_unrolled ? Form::unrolled : static_cast<Form>(dice.below(3));
  masking = is_unrolled ? Masking::none : static_cast<Masking>(dice.below(4));
  layers = dice.below(3) == 0 ? 2 : 1;
  has_peepholes = is_lstm && dice.below(3) == 0;
  has_projection = is_lstm && dice.below(3) == 0;
  is_reversed = dice.below(3) == 0;
  has_initial_state = dice.toss();
  has_fixed_batch = dice.below(3) == 0;
  if (masking != Masking::none) cell.skipped = static_cast<Cell::Skipped>(dice.below(3));
  if (dice.below(3) == 0) cell.gate.function = Unary::HardSigmoid;
  if (dice.below(4) == 0)
    cell.candidate.function = dice.toss() || (is_unrolled && kind == Cell::Kind::RNN) ? Unary::Softsign : Unary::Linear;
  if (cell.candidate.function == Unary::Tanh && dice.below(4) == 0) cell.gate_clip = 0.875;
  if (is_lstm && dice.below(3) == 0) cell.cell_clip = 0.5;
  if (has_projection && dice.toss()) cell.projection_clip = 0.125;
  cell.reset_after = dice.toss();
  cell.coupled = dice.below(5) == 0;
}

Model Network::spell() const {
  const Dim rows = has_fixed_batch ? Dim(kFixedBatch) : kBatch,
            steps = form == Form::unrolled ? Dim(unrolled_steps) : kSteps;
  // Files often name no sizes, so that nothing says that the inputs have as many rows as each other.
  const Dim other_rows = !has_fixed_batch && seed % 3 == 0 ? Dim::symbol() : rows;
  std::vector<Type> inputs{f32({rows, steps, kFeatures})};
  if (masking == Masking::lengths)
    inputs.emplace_back(seed % 2 == 0 ? DType::i32 : DType::i64, Dims{other_rows});
  else if (masking != Masking::none)
    inputs.emplace_back(DType::boolean, Dims{other_rows, steps});
  if (has_initial_state) inputs.push_back(f32({other_rows, has_projection ? kProjected : kUnits}));
  return make_model(inputs, [&](Builder& b, const Values& given) { return NetworkSpeller(b, *this, given).spell(); });
}

}  // namespace treadle::core::test
