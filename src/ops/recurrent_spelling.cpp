#include "ops/recurrent_spelling.h"

#include "ops/compose.h"
#include "ops/control_flow.h"
#include "ops/recurrent.h"

namespace treadle::core {
namespace {

using Kind = Cell::Kind;

Value* direction_of(Builder& b, Value* x, int d) {
  return x->dims()[0] == Dim(1) ? squeeze(b, x, {0}) : element(b, x, 0, d);
}

// One direction, following the contract in ops/recurrent.h.
class Spelling {
 public:
  Spelling(Builder& outer, const Node& node, const Cell& cell, int d) : cell_(cell), is_backward_(cell.is_backward(d)) {
    for (int i = 0; i < kRecurrentInputCount; ++i) {
      const bool is_shared = i == kRecurrentX || i == kRecurrentLengths || i == kRecurrentMask;
      in_.push_back(!node.input(i) || is_shared ? node.input(i) : direction_of(outer, node.input(i), d));
    }
    for (const RecurrentInput i : {kRecurrentW, kRecurrentR, kRecurrentProjection})
      if (in_[i]) in_[i] = transpose(outer, in_[i], {1, 0});
  }

  // y [T, N, P], h and, of an LSTM, c.
  Values as_loop(Builder& b) {
    Value *x = in_[kRecurrentX], *r = in_[kRecurrentR];
    const auto state = [&](Value* given, Value* units) {
      return given ? given : fill(b, int_vector(b, {axis_size(b, x, 1), units}), x->dtype(), 0);
    };
    Value* preactivations = with_bias(b, b.op("MatMul", {x, in_[kRecurrentW]}));
    LoopPorts ports{.carried = {state(nullptr, axis_size(b, r, 0)), state(in_[kRecurrentH0], axis_size(b, r, 0))},
                    .sliced = {{preactivations, is_backward_}},
                    .stacked = {{nullptr, is_backward_}}};
    if (cell_.kind == Kind::LSTM) ports.carried.push_back(state(in_[kRecurrentC0], div(b, axis_size(b, r, 1), 4)));
    if (Value* taken = taken_steps(b)) ports.sliced.push_back({unsqueeze(b, taken, {2}), is_backward_});
    Values outputs = build_loop(b, ports, [&](Builder& inner, const LoopArguments& arguments) {
                       return iteration(inner, arguments);
                     }).outputs();
    outputs[0] = outputs.back();
    outputs.pop_back();
    return outputs;
  }

  // The next h and, of an LSTM, c. The input and the state share a matmul, except in a GRU, whose reset parts them.
  Values single_step(Builder& b) const {
    Value *x = squeeze(b, in_[kRecurrentX], {0}), *h = in_[kRecurrentH0];
    if (cell_.kind == Kind::GRU) return {gru_step(b, with_bias(b, b.op("MatMul", {x, in_[kRecurrentW]})), h)};
    Value* weights = concat(b, {in_[kRecurrentW], in_[kRecurrentR]}, 0);
    return activate(b, with_bias(b, b.op("MatMul", {concat(b, {x, h}, 1), weights})), in_[kRecurrentC0]);
  }

 private:
  Value* with_bias(Builder& b, Value* x) const { return in_[kRecurrentBias] ? add(b, x, in_[kRecurrentBias]) : x; }

  Value* taken_steps(Builder& b) const {
    Value *mask = in_[kRecurrentMask], *lengths = in_[kRecurrentLengths];
    if (!lengths) return mask;
    Value* within =
        b.op("Less", {unsqueeze(b, iota(b, axis_size(b, in_[kRecurrentX], 0)), {1}), cast(b, lengths, DType::i64)});
    return mask ? b.op("And", {within, mask}) : within;
  }

  // It carries y, h and c.
  LoopResults iteration(Builder& b, const LoopArguments& arguments) const {
    const Values& old = arguments.carried;
    Values next = step(b, arguments.sliced[0], old[1], old.back());
    next.insert(next.begin(), next[0]);
    if (arguments.sliced.size() == 1) return {nullptr, next, {next[0]}};
    Values kept = old;
    if (cell_.skipped != Cell::Skipped::repeat)
      kept[0] = cell_.skipped == Cell::Skipped::state ? old[1] : scalar_like(b, old[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(b, arguments.sliced[1], next[i], kept[i]);
    return {nullptr, next, {next[0]}};
  }

  static Value* bounded(Builder& b, Value* x, double bound) {
    return bound > 0 ? b.op("Clip", {x}, {{"alpha", -bound}, {"beta", bound}}) : x;
  }
  static Value* apply(Builder& b, const Activation& f, Value* x) {
    return b.op(op_name(f.function), {x}, {{"alpha", f.alpha}, {"beta", f.beta}});
  }
  Value* gate(Builder& b, Value* sum) const { return apply(b, cell_.gate, bounded(b, sum, cell_.gate_clip)); }
  Value* candidate(Builder& b, Value* sum) const { return apply(b, cell_.candidate, bounded(b, sum, cell_.gate_clip)); }

  Values step(Builder& b, Value* preactivations, Value* h, Value* c) const {
    if (cell_.kind == Kind::GRU) return {gru_step(b, preactivations, h)};
    return activate(b, add(b, preactivations, b.op("MatMul", {h, in_[kRecurrentR]})), c);
  }

  Values activate(Builder& b, Value* preactivations, Value* c) const {
    if (cell_.kind == Kind::RNN) return {candidate(b, preactivations)};
    const Values parts = split_evenly(b, preactivations, 1, 4);
    const Values peepholes = in_[kRecurrentPeephole] ? split_evenly(b, in_[kRecurrentPeephole], 0, 3) : Values(3);
    const auto peeping = [&](Value* sum, Value* weights) {
      return gate(b, weights ? add(b, sum, mul(b, weights, c)) : sum);
    };
    Value* input = peeping(parts[0], peepholes[0]);
    Value* forget = cell_.coupled ? sub(b, scalar_like(b, input, 1), input) : peeping(parts[1], peepholes[1]);
    c = bounded(b, add(b, mul(b, forget, c), mul(b, input, candidate(b, parts[2]))), cell_.cell_clip);
    Value* h = mul(b, peeping(parts[3], peepholes[2]), apply(b, cell_.output, c));
    if (in_[kRecurrentProjection])
      h = bounded(b, b.op("MatMul", {h, in_[kRecurrentProjection]}), cell_.projection_clip);
    return {h, c};
  }

  Value* gru_step(Builder& b, Value* preactivations, Value* h) const {
    const Values parts = split_evenly(b, preactivations, 1, 3), r = split_evenly(b, in_[kRecurrentR], 1, 3);
    Value* update = gate(b, add(b, parts[0], b.op("MatMul", {h, r[0]})));
    Value* reset = gate(b, add(b, parts[1], b.op("MatMul", {h, r[1]})));
    Value* seen = b.op("MatMul", {cell_.reset_after ? h : mul(b, reset, h), r[2]});
    if (in_[kRecurrentResetBias]) seen = add(b, seen, in_[kRecurrentResetBias]);
    Value* fresh = candidate(b, add(b, parts[2], cell_.reset_after ? mul(b, reset, seen) : seen));
    return add(b, fresh, mul(b, update, sub(b, h, fresh)));
  }

  const Cell& cell_;
  bool is_backward_;
  Values in_;
};

}  // namespace

Values cell_as_loops(Builder& b, const Node& node) {
  const Cell cell = Cell::of(node);
  std::vector<Values> parts(node.output_count());
  for (int d = 0; d < cell.directions(); ++d) {
    const Values outputs = Spelling(b, node, cell, d).as_loop(b);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(outputs[i]);
  }
  Values outputs;
  for (const Values& directions : parts) outputs.push_back(stack(b, directions, outputs.empty() ? 2 : 0));
  return outputs;
}

std::optional<Values> cell_as_one_step(Builder& b, const Node& node) {
  const Cell cell = Cell::of(node);
  const bool has_states = node.input(kRecurrentH0) && (cell.kind != Kind::LSTM || node.input(kRecurrentC0));
  if (node.input(kRecurrentX)->dims()[0] != Dim(1) || cell.directions() != 1 || !has_states ||
      node.input(kRecurrentLengths) || node.input(kRecurrentMask))
    return std::nullopt;
  const Values states = Spelling(b, node, cell, 0).single_step(b);
  Values outputs{unsqueeze(b, states[0], {0, 2})};
  for (Value* state : states) outputs.push_back(unsqueeze(b, state, {0}));
  return outputs;
}

}  // namespace treadle::core
