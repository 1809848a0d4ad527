#pragma once

#include "ir/model.h"
#include "ops/recurrent.h"

// Writes recurrent networks out of plain ops, in the many ways that frameworks and people do.
namespace treadle::core::test {

// What makes a network no cell, though it is nearly one.
enum class Flaw : uint8_t {
  none,
  normalised_gate,   // a gate's argument is normalised
  mixed_gates,       // one gate has another activation
  squared_state,     // the state is squared on its way to a gate
  shifted_rows,      // the state's rows are reversed on their way to a gate
  soft_mask,         // the mask's numbers are not just 0 and 1
  inner_output,      // the candidate is an output too
  unmasked_output,   // the output of a skipped step is read
  changing_weights,  // each unrolled step has its own
};

struct Network {
  enum class Form : uint8_t { ports, counter, lists, unrolled };
  enum class Masking : uint8_t { none, lengths, select, product };

  // Draws all that is not given here.
  Network(Cell::Kind kind, uint64_t seed, bool is_unrolled = false);

  // Its inputs are x [N, T, I] and lengths [N], a mask [N, T] or an initial state. Its outputs are the last layer's
  // steps and each layer's last states.
  Model spell() const;

  uint64_t seed;
  Cell cell;
  Form form;
  Masking masking;
  int layers;
  bool has_peepholes, has_projection, is_reversed, has_initial_state, has_fixed_batch;
  Flaw flaw = Flaw::none;
  int64_t unrolled_steps = 7;
};

}  // namespace treadle::core::test
