#pragma once

#include "import/keras/module/call.h"
#include "ops/recurrent.h"

// The recurrences behind Keras's recurrent layers. Everything here is time-major and in the order of time.
namespace treadle::core::keras {

// One layer's pass over a sequence.
struct Pass {
  Call call;  // of the layer or the cell, for its configuration and weights
  bool is_backward = false;
  Cell::Skipped skipped = Cell::Skipped::repeat;
  Values initial;  // its states, each [N, ...]; empty for zeros
};

struct Scanned {
  Value* sequence;  // [T, N, ...]
  Values states;
};

// `x` is [T, N, ...]; `mask` is [T, N] or null.
Scanned scan_cell(const Pass& pass, Value* x, Value* mask);
Scanned scan_conv_lstm(const Pass& pass, Value* x, Value* mask);

struct ScannedBothWays {
  Scanned forward, backward;
  Value* joined;  // the two sequences, concatenated
};
// As one op, if the two cells are alike.
std::optional<ScannedBothWays> scan_cells_together(const Pass& forward, const Pass& backward, Value* x, Value* mask);

// Of an LSTM, GRU or SimpleRNN layer or cell.
WeightCount cell_weight_count(const Layer& layer);

}  // namespace treadle::core::keras
