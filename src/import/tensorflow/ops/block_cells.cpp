// The fused recurrent cells of tf.contrib.rnn.

#include <algorithm>

#include "import/tensorflow/converter.h"
#include "import/tensorflow/rewrites.h"
#include "ops/control_flow.h"
#include "ops/recurrent.h"

namespace treadle::core::tensorflow {
namespace {

// A block LSTM's inputs end with x, c, h, the weights [x and h, 4 gates], three peepholes and the bias.
class BlockLstm {
 public:
  explicit BlockLstm(const Call& c)
      : x(c.in(-8)),
        c0(c.in(-7)),
        h0(c.in(-6)),
        weights_(c.in(-5)),
        bias_(c.in(-1)),
        is_v2_(c.node.op == "BlockLSTMV2" || c.node.flag("version_2")),
        forget_bias_(is_v2_ ? 0 : c.node.real("forget_bias", 1)),
        clip_(std::max(0.0, c.node.real("cell_clip", is_v2_ ? 0 : 3))) {
    if (c.node.flag("use_peephole")) peepholes_ = {c.in(-4), c.in(-3), c.in(-2)};
  }

  Value *x, *c0, *h0;

  // TensorFlow's outputs i, cs, f, o, ci, co and h.
  Values step(Builder& b, Value* input, Value* c, Value* h) const {
    const Values gates = in_gate_order(b, add(b, b.op("MatMul", {concat(b, {input, h}, 1), weights_}), bias_), 1);
    const auto gate = [&](Value* sum, size_t peephole, Value* state) {
      return b.op("Sigmoid", {peepholes_.empty() ? sum : add(b, sum, mul(b, state, peepholes_[peephole]))});
    };
    Value *i = gate(gates[0], 0, c), *f = gate(gates[1], 1, c), *candidate = b.op("Tanh", {gates[2]});
    Value* next = add(b, mul(b, f, c), mul(b, i, candidate));
    if (clip_ > 0) next = b.op("Clip", {next}, {{"alpha", -clip_}, {"beta", clip_}});
    Value *o = gate(gates[3], 2, next), *squashed = b.op("Tanh", {next});
    return {i, next, f, o, candidate, squashed, mul(b, o, squashed)};
  }

  // Every step's h, and the last h and c.
  Values run(Builder& b, Value* lengths) const {
    Value* ordered = transpose(b, concat(b, in_gate_order(b, weights_, 1, false), 1), {1, 0});
    const int64_t units = fixed_size(weights_, 1) / 4;
    const auto one_direction = [&](Value* value) { return unsqueeze(b, value, {0}); };
    Values inputs(kRecurrentInputCount);
    inputs[kRecurrentX] = x;
    inputs[kRecurrentW] = one_direction(slice(b, ordered, 1, 0, -units));
    inputs[kRecurrentR] = one_direction(slice(b, ordered, 1, -units, kOpenEnd));
    inputs[kRecurrentBias] = one_direction(concat(b, in_gate_order(b, bias_, 0), 0));
    inputs[kRecurrentLengths] = lengths ? cast(b, lengths, DType::i32) : nullptr;
    inputs[kRecurrentH0] = one_direction(h0);
    inputs[kRecurrentC0] = one_direction(c0);
    if (!peepholes_.empty()) inputs[kRecurrentPeephole] = one_direction(concat(b, peepholes_, 0));
    const Node& lstm = b.node("LSTM", inputs, Cell{.cell_clip = clip_}.attrs());
    return {squeeze(b, lstm.output(0), {2}), squeeze(b, lstm.output(1), {0}), squeeze(b, lstm.output(2), {0})};
  }

 private:
  // The parts for i, f, the candidate and o. The first version has the candidate before f.
  Values in_gate_order(Builder& b, Value* all, int64_t axis, bool add_forget_bias = true) const {
    Values gates = split_evenly(b, all, axis, 4);
    if (!is_v2_) std::swap(gates[1], gates[2]);
    if (add_forget_bias) gates[1] = add(b, gates[1], forget_bias_);
    return gates;
  }

  Value *weights_, *bias_;
  bool is_v2_;
  double forget_bias_, clip_;
  Values peepholes_;
};

bool takes_last_step(const SourceNode& user) {
  return user.op == "StridedSlice" && user.input(1).is_constant({-1}) && user.integer("shrink_axis_mask", 0) == 1 &&
         user.integer("new_axis_mask", 0) == 0 && user.integer("ellipsis_mask", 0) == 0;
}

// The LSTM op gives every h but only the last c, which is all that inference needs as a rule.
bool needs_only_h_and_last_c(const SourceNode& block, bool runs_to_the_end) {
  return std::all_of(block.uses.begin(), block.uses.end(), [&](const Use& use) {
    if (use.output == kBlockOutputs) return true;
    return use.output == kBlockCellStates && runs_to_the_end && use.user && takes_last_step(*use.user);
  });
}

Values block_lstm(Call& c) {
  Builder& b = c.b;
  const BlockLstm lstm(c);
  Value *steps = c.in(0), *length = axis_size(b, lstm.x, 0);
  const bool runs_to_the_end = steps->type.contents && steps->type.contents == length->type.contents;
  if (needs_only_h_and_last_c(c.node, runs_to_the_end)) {
    const Values results = lstm.run(b, runs_to_the_end ? nullptr : expand(b, steps, axis_sizes(b, lstm.x, 1, 2)));
    Values outputs(kBlockOutputs + 1, results[0]);
    outputs[kBlockCellStates] = unsqueeze(b, results[2], {0});
    return outputs;
  }
  const LoopPorts ports{.count = steps,
                        .carried = {lstm.c0, lstm.h0},
                        .sliced = {{lstm.x}},
                        .stacked = std::vector<LoopPorts::Stacked>(kBlockOutputs + 1, {length})};
  const Values outputs =
      build_loop(b, ports, [&](Builder& body, const LoopArguments& iteration) {
        const Values step = lstm.step(body, iteration.sliced[0], iteration.carried[0], iteration.carried[1]);
        return LoopResults{.carried = {step[kBlockCellStates], step[kBlockOutputs]}, .stacked = step};
      }).outputs();
  return {outputs.begin() + 2, outputs.end()};
}

Values lstm_step(Call& c) {
  const BlockLstm lstm(c);
  return lstm.step(c.b, lstm.x, lstm.c0, lstm.h0);
}

// The inputs are x, h, the weights of the two gates and of the candidate, and their biases.
Values gru_step(Call& c) {
  Builder& b = c.b;
  Value *x = c.in(0), *h = c.in(1);
  const auto affine = [&](Value* state, int weights) {
    return add(b, b.op("MatMul", {concat(b, {x, state}, 1), c.in(weights)}), c.in(weights + 2));
  };
  const Values gates = split_evenly(b, b.op("Sigmoid", {affine(h, 2)}), 1, 2);
  Value *reset = gates[0], *update = gates[1], *candidate = b.op("Tanh", {affine(mul(b, reset, h), 3)});
  Value* next = add(b, mul(b, update, h), mul(b, sub(b, scalar_like(b, h, 1), update), candidate));
  return {reset, update, candidate, next};
}

const ConverterRegistration kConverters{
    {"BlockLSTM BlockLSTMV2", block_lstm, "i cs f o ci co h"},
    {kRaggedLstm, [](Call& c) { return BlockLstm(c).run(c.b, c.in(0)); }, "y h c"},
    {"LSTMBlockCell", lstm_step, "i cs f o ci co h"},
    {"GRUBlockCell", gru_step, "r u c h"},
};

}  // namespace
}  // namespace treadle::core::tensorflow
