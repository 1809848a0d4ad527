#include "base/log.h"
#include "import/keras/module/layers/scan.h"
#include "ops/compose.h"
#include "ops/variables.h"

namespace treadle::core::keras {
namespace {

using Skipped = Cell::Skipped;

// What a recurrent layer or a Bidirectional is applied to, time-major.
struct Sequence {
  Value* x;
  Value* mask;
  Values initial;
  bool is_time_major;  // as the layer takes and gives it

  Value* in_layer_order(Builder& b, Value* value) const { return is_time_major ? value : swap_axes(b, value, 0, 1); }
};

Sequence sequence_of(const Call& call, const Layer& recurrent) {
  Builder& b = call.b;
  require(!call.inputs.empty() && call.inputs[0].value->rank() >= 3, "it takes a sequence of [batch, steps, ...]");
  require(call["num_constants"].integer(0) == 0, "constants for the cell are not supported");
  Sequence sequence{.is_time_major = recurrent.config["time_major"].flag()};
  sequence.x = sequence.in_layer_order(b, cast(b, call.inputs[0].value, call.dtype()));
  // Keras 2 appends the initial states to the inputs.
  const Flows states = call.inputs.size() > 1 ? Flows(call.inputs.begin() + 1, call.inputs.end())
                                              : call.tensors(call.argument(1, "initial_state"));
  require(!states.empty() || !call.argument(1, "initial_state"),
          "an initial state that is a constant is not supported");
  for (const Flow& state : states) sequence.initial.push_back(state.value);
  // Keras 3 hands a layer its input's mask only if that input is its one tensor argument.
  const bool sees_mask = call.version().major < 3 || states.empty() || call.keyword("mask") != nullptr;
  if (Value* mask = call.mask(); mask != nullptr && sees_mask) {
    const bool is_per_feature = mask->rank() == 3 && mask->type.dim(2) == 1;
    require(mask->rank() == 2 || is_per_feature, "its mask should be [batch, steps], but is {}", mask->type);
    sequence.mask = sequence.in_layer_order(b, is_per_feature ? squeeze(b, mask, {2}) : mask);
  }
  return sequence;
}

bool is_convolutional(const Layer& layer) { return layer.kind.starts_with("ConvLSTM"); }

Skipped skipped_of(const Layer& layer, bool is_in_bidirectional) {
  const Version& version = layer.version;
  if (!version.at_least(2, 2, version.is_tf_keras ? 4 : 5)) return Skipped::state;
  if (version.major < 3 && (!version.is_tf_keras || is_convolutional(layer))) return Skipped::repeat;
  return layer.config[is_in_bidirectional ? "return_sequences" : "zero_output_for_mask"].flag() ? Skipped::zero
                                                                                                : Skipped::repeat;
}

Flows recurrent(const Call& call);
Flows lone_cell(const Call&) { fail("a cell can be used only inside an RNN layer"); }

// The cells that a recurrent layer runs, from the bottom up.
std::vector<const Layer*> cells_of(const Layer& layer) {
  if (layer.parts.empty()) return {&layer};
  std::vector<const Layer*> cells;
  for (const Layer& part : layer.parts) {
    const LayerKind* kind = find_kind(part);
    require(kind != nullptr && kind->convert == lone_cell, "{} is not a recurrent cell", part.kind);
    for (const Layer* cell : cells_of(part)) cells.push_back(cell);
  }
  return cells;
}

Scanned scan(const Pass& pass, const Sequence& sequence) {
  const Layer& layer = pass.call.layer;
  if (is_convolutional(layer)) return scan_conv_lstm(pass, sequence.x, sequence.mask);
  const std::vector<const Layer*> cells = cells_of(layer);
  const bool shows_states = !pass.initial.empty() || layer.config["return_state"].flag();
  require(cells.size() == 1 || !shows_states || layer.version.at_least(2, 2, 3),
          "the states of stacked cells are not supported before Keras 2.2.3, which listed them in reverse");
  Scanned stack{sequence.x};
  for (const Layer* cell : cells) {
    Pass level{pass.call.of_part(*cell, {}), pass.is_backward, pass.skipped};
    const size_t first = stack.states.size(), count = cell->kind.find("LSTM") != std::string::npos ? 2 : 1;
    for (size_t i = first; i < first + count && i < pass.initial.size(); ++i) level.initial.push_back(pass.initial[i]);
    const Scanned scanned = scan_cell(level, stack.sequence, sequence.mask);
    stack.sequence = scanned.sequence;
    stack.states.insert(stack.states.end(), scanned.states.begin(), scanned.states.end());
  }
  require(pass.initial.empty() || pass.initial.size() == stack.states.size(), "it has {} states, but is given {}",
          stack.states.size(), pass.initial.size());
  return stack;
}

// Empty unless the layer is stateful.
std::string variable_name(const Pass& pass, size_t state) {
  const Call& call = pass.call;
  if (!call["stateful"].flag()) return "";
  return fmt::format("{}/{}state_{}", call.b.sources[0], pass.is_backward ? "backward_" : "", state);
}

// A stateful layer starts where its last call ended, unless it is given a state.
void read_states(Pass& pass, const Sequence& sequence) {
  if (variable_name(pass, 0).empty() || !pass.initial.empty()) return;
  Builder& b = pass.call.b;
  notice(
      fmt::format("{} is stateful: every run starts from zero, and a stream carries its state", pass.call.layer.name));
  // This scan only gives the sizes.
  const Values states = scan(pass, sequence).states;
  for (Value* state : states) {
    const std::string name = variable_name(pass, pass.initial.size());
    const Node* earlier = last_assignment(b.graph(), name);
    pass.initial.push_back(earlier ? earlier->input(1) : read_variable(b, name, fill_like(b, state, 0)));
  }
}

void assign_states(const Pass& pass, const Scanned& scanned, Flow& output) {
  for (size_t i = 0; i < scanned.states.size() && !variable_name(pass, i).empty(); ++i)
    output.value = assign_variable(pass.call.b, variable_name(pass, i), scanned.states[i], output.value);
}

// The output at the last step that the pass reaches.
Value* last_output(const Pass& pass, const Sequence& sequence, const Scanned& scanned) {
  const bool is_state = sequence.mask == nullptr || pass.skipped == Skipped::state ||
                        (pass.skipped == Skipped::repeat && pass.initial.empty());
  if (!is_state) return element(pass.call.b, scanned.sequence, 0, pass.is_backward ? 0 : -1);
  const bool has_cell_state = cells_of(pass.call.layer).back()->kind.find("LSTM") != std::string::npos;
  return scanned.states[scanned.states.size() - (has_cell_state ? 2 : 1)];
}

Value* layer_output(const Pass& pass, const Sequence& sequence, const Scanned& scanned, bool reverses) {
  Builder& b = pass.call.b;
  if (!pass.call["return_sequences"].flag()) return last_output(pass, sequence, scanned);
  return sequence.in_layer_order(b, reverses ? reverse(b, scanned.sequence, 0) : scanned.sequence);
}

Value* output_mask(const Call& call, const Layer& recurrent) {
  // Keras 3.16 stopped passing masks on from recurrent layers.
  return recurrent.config["return_sequences"].flag() && !call.version().at_least(3, 16) ? call.mask() : nullptr;
}

void append_states(Flows& outputs, const Pass& pass, const Scanned& scanned) {
  if (!pass.call["return_state"].flag()) return;
  for (Value* state : scanned.states) outputs.push_back({state});
}

// With go_backwards, the sequence comes out in the order in which it was computed.
Flows recurrent(const Call& call) {
  const Sequence sequence = sequence_of(call, call.layer);
  Pass pass{call, call["go_backwards"].flag(), skipped_of(call.layer, false), sequence.initial};
  read_states(pass, sequence);
  const Scanned scanned = scan(pass, sequence);
  Flows outputs{{layer_output(pass, sequence, scanned, pass.is_backward), output_mask(call, call.layer)}};
  assign_states(pass, scanned, outputs[0]);
  append_states(outputs, pass, scanned);
  return outputs;
}

Pass bidirectional_pass(const Call& call, const Sequence& sequence, int direction) {
  const Layer& layer = call.layer.parts[direction];
  const LayerKind* kind = find_kind(layer);
  require(kind != nullptr && kind->convert == recurrent, "{} is not a recurrent layer", layer.kind);
  // With no backward layer of its own, it copies the forward one and turns it round.
  const bool is_turned = direction == 1 && !call["backward_layer"];
  const auto middle = sequence.initial.begin() + std::ssize(sequence.initial) / 2;
  return {call.of_part(layer, {}), layer.config["go_backwards"].flag() != is_turned, skipped_of(layer, true),
          direction == 0 ? Values(sequence.initial.begin(), middle) : Values(middle, sequence.initial.end())};
}

Value* merge_directions(Builder& b, const std::string& mode, Value* forward, Value* backward) {
  if (mode == "concat") return concat(b, {forward, backward}, -1);
  if (mode == "mul") return mul(b, forward, backward);
  require(mode == "sum" || mode == "ave", "the merge mode '{}' is not supported", mode);
  return mode == "sum" ? add(b, forward, backward) : mul(b, add(b, forward, backward), 0.5);
}

Flows bidirectional(const Call& call) {
  Builder& b = call.b;
  const Layer& layer = call.layer.parts[0];
  const Sequence sequence = sequence_of(call, layer);
  Pass forward = bidirectional_pass(call, sequence, 0), backward = bidirectional_pass(call, sequence, 1);
  read_states(forward, sequence);
  read_states(backward, sequence);
  const auto is_plain = [](const Layer& part) { return part.parts.empty() && !is_convolutional(part); };
  auto both = is_plain(layer) && is_plain(call.layer.parts[1])
                  ? scan_cells_together(forward, backward, sequence.x, sequence.mask)
                  : std::nullopt;
  if (!both) both = {scan(forward, sequence), scan(backward, sequence), nullptr};

  // The backward layer's sequence is turned round, whichever way it ran.
  Value* first = layer_output(forward, sequence, both->forward, forward.is_backward);
  Value* second = layer_output(backward, sequence, both->backward, !backward.is_backward);
  Value* mask = output_mask(call, layer);
  const std::string mode = call["merge_mode"].text("");
  Flows outputs;
  if (mode.empty()) {
    outputs = {{first, mask}, {second, mask}};
  } else if (mode == "concat" && both->joined != nullptr && layer.config["return_sequences"].flag()) {
    outputs = {{sequence.in_layer_order(b, both->joined), mask}};
  } else {
    outputs = {{merge_directions(b, mode, first, second), mask}};
  }
  assign_states(forward, both->forward, outputs[0]);
  assign_states(backward, both->backward, outputs[0]);
  append_states(outputs, forward, both->forward);
  append_states(outputs, backward, both->backward);
  return outputs;
}

const LayerRegistration kLayers{
    {{"LSTM", "GRU", "SimpleRNN", "CuDNNLSTM", "CuDNNGRU"}, recurrent, kInKeras1, cell_weight_count},
    {{"ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D"}, recurrent, 0, with_bias<2>},
    {{"RNN"}, recurrent},
    {{"LSTMCell", "GRUCell", "SimpleRNNCell"}, lone_cell, 0, cell_weight_count},
    {{"StackedRNNCells"}, lone_cell},
    {{"Bidirectional"}, bidirectional, kInKeras1},
};

}  // namespace
}  // namespace treadle::core::keras
