#include "import/keras/module/layers/activation.h"
#include "import/keras/module/layers/scan.h"
#include "import/keras/module/layers/spatial.h"
#include "ops/compose.h"
#include "ops/control_flow.h"

namespace treadle::core::keras {
namespace {

// The state, the cell state, and the last output where a masked step repeats it.
enum Carried : uint8_t { kH, kC, kOutput };

// The input's share of the gates needs no state, so all steps take one convolution. Gives [T, N, 4F, spatial...].
Value* input_gates(const Call& call, Value* x) {
  Builder& b = call.b;
  Value* kernel = kernel_weight(call, 0);
  Value* frames = to_channels_first(call, merge_axes(b, x, 0));
  Value* gates = b.op("Conv", {frames, kernel, call.optional_weight(2)}, conv_attrs(call, kernel));
  return split_axis(b, gates, 0, {axis_sizes(b, x, 0, 2)});
}

Values initial_states(const Pass& pass, Value* gates, Value* recurrent_kernel) {
  const Call& call = pass.call;
  Builder& b = call.b;
  require(pass.initial.empty() || pass.initial.size() == 2, "it has 2 states, but is given {}", pass.initial.size());
  Value* shape = int_vector(b, {axis_size(b, gates, 1), axis_size(b, recurrent_kernel, 1), axis_sizes(b, gates, 3)});
  Values states(3, fill(b, shape, call.dtype(), 0));
  for (size_t i = 0; i < pass.initial.size(); ++i)
    states[i] = to_channels_first(call, cast(b, pass.initial[i], call.dtype()));
  return states;
}

// Keeps the states of the rows that do not take this step.
void hold_masked_rows(Builder& b, const Pass& pass, const LoopArguments& step, LoopResults& results) {
  Ints shape(step.carried[kH]->rank(), 1);
  shape[0] = -1;
  Value* is_taken = reshape(b, step.sliced[1], shape);
  Value* h = results.carried[kH];
  for (const int state : {kH, kC})
    results.carried[state] = where(b, is_taken, results.carried[state], step.carried[state]);
  Value* otherwise = step.carried[pass.skipped == Cell::Skipped::state ? kH : kOutput];
  results.stacked[0] = where(b, is_taken, h, otherwise);
  results.carried.push_back(pass.skipped == Cell::Skipped::repeat ? results.stacked[0] : step.carried[kOutput]);
}

}  // namespace

Scanned scan_conv_lstm(const Pass& pass, Value* x, Value* mask) {
  const Call& call = pass.call;
  check_weights(call.layer);
  const Activation gate = cell_activation(call, call["recurrent_activation"]);
  const Activation activation = cell_activation(call, call["activation"]);
  Value* gates = input_gates(call, x);
  Value* kernel = kernel_weight(call, 1);

  LoopPorts ports{.carried = initial_states(pass, gates, kernel),
                  .sliced = {{gates, pass.is_backward}},
                  .stacked = {{nullptr, pass.is_backward}}};
  if (mask == nullptr) {
    ports.carried.pop_back();
  } else {
    ports.sliced.push_back({mask, pass.is_backward});
  }
  const Node& loop = build_loop(call.b, ports, [&](Builder& b, const LoopArguments& step) {
    Value* preactivations =
        add(b, b.op("Conv", {step.carried[kH], kernel}, {{"padding", "same_upper"}}), step.sliced[0]);
    const Values parts = split_evenly(b, preactivations, 1, 4);
    Value* c = add(b, mul(b, apply_unary(b, parts[1], gate), step.carried[kC]),
                   mul(b, apply_unary(b, parts[0], gate), apply_unary(b, parts[2], activation)));
    Value* h = mul(b, apply_unary(b, parts[3], gate), apply_unary(b, c, activation));
    LoopResults results{.carried = {h, c}, .stacked = {h}};
    if (mask != nullptr) hold_masked_rows(b, pass, step, results);
    return results;
  });
  Value* sequence = loop.output(ports.stacked_output(0));
  return {call.is_channels_first() ? sequence : move_axis(call.b, sequence, 2, -1),
          {from_channels_first(call, loop.output(kH)), from_channels_first(call, loop.output(kC))}};
}

}  // namespace treadle::core::keras
