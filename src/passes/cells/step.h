#pragma once

#include "ops/recurrent.h"
#include "passes/cells/forms.h"

namespace treadle::core::passes {

// What feeds one gate or candidate.
struct GateWeights {
  std::vector<std::pair<size_t, Block>> inputs;  // each with its position in Step::inputs
  std::vector<Block> recurrent;
  Floats bias, peephole;
};

// The values that one step of a cell joins. Only an LSTM has c.
struct States {
  Span h, c;
};

// One step of an LSTM, a GRU or an RNN, as read from a graph.
struct Step {
  Cell cell;
  States before, after;
  std::vector<Span> inputs;
  std::vector<GateWeights> gates;  // in the op's order
  Floats reset_bias;
  std::optional<Block> projection;

  bool is_recurrent() const;
};

// Why a value is no step of a cell. Later reasons come from readings that got further.
enum class Miss : uint8_t { update, gate, mixed_gates, reset, argument, no_product };

// Reads `h` as the next state of a cell whose states were `before`: an LSTM if there is a c, else a GRU or an RNN.
// A state that is null must not appear. On failure, raises `miss` if this reading got further.
std::optional<Step> read_step(Value* h, const States& before, const OuterValue& outer, Miss& miss);

// The same, for the h of a recurrent op that takes a single step with constant weights.
std::optional<Step> read_op_step(const Span& h, const States& before);

// The c that an LSTM's `h` may have been computed from.
std::vector<Span> cell_states_behind(Value* h);

}  // namespace treadle::core::passes
