#pragma once

#include "passes/cells/step.h"
#include "passes/rewrite.h"

namespace treadle::core::passes {

// What a recurrence reads besides its weights. A value with a single row is repeated for every row.
struct RecurrenceInputs {
  Values sequences;                  // each of the step's inputs, by steps
  Value *h = nullptr, *c = nullptr;  // null for zeros
  Value* lengths = nullptr;          // integer [N]
  Value* mask = nullptr;             // bool [T, N]
};

// The op that takes `step` for each step of the sequences.
Node& build_recurrence(Builder& b, const Step& step, const RecurrenceInputs& inputs);

// The span's columns of `whole`, which stands for the span's value.
Value* columns_of(Builder& b, Value* whole, const Span& span);
// Gives [steps?, N, P] the unit axes of `like`.
Value* shaped_like(Builder& b, Value* x, const Value* like);
// Output 1 or 2 of a recurrence of one direction, likewise.
Value* final_state(Builder& b, const Node& recurrence, int output, const Value* like);

// The nodes that compute a step from its states and inputs.
std::vector<Node*> nodes_of(const Step& step, const OuterValue& outer);
// Appends the sources of those nodes.
void add_sources(const std::vector<Step>& steps, const OuterValue& outer, std::vector<std::string>& sources);

// Runs the step's own nodes and its op on seeded data, and compares them.
bool agrees_with_graph(const Step& step, const OuterValue& outer);

// "LSTM of 128 units (peepholes, lengths)"
std::string describe(const Node& recurrence);

}  // namespace treadle::core::passes
