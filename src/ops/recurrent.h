#pragma once

#include "ir/graph.h"
#include "ops/math.h"

namespace treadle::core {

// LSTM, GRU and RNN over T steps of N rows, in D directions, with H units in each of G gates. The state h has P
// elements: H, unless an LSTM projects it.
//
//   LSTM, gates i f g o   c' = f * c + i * g;  h' = (o * output(c')) . projection^T
//   GRU, gates z r n      n = candidate(x.Wn + bn + (r * h).Rn),  or if reset_after
//                         n = candidate(x.Wn + bn + r * (h.Rn + recurrent_bias));  h' = z * h + (1 - z) * n
//   RNN                   h' = candidate(x.W + h.R + b)
//
// Row n takes step t if t < lengths[n] and mask[t, n]; otherwise it keeps its state. A backward direction walks t
// from T - 1 down and writes y[t], so it starts at each row's own end. Lengths are clamped to [0, T].
enum RecurrentInput : uint8_t {
  kRecurrentX,           // [T, N, I]
  kRecurrentW,           // [D, G*H, I]
  kRecurrentR,           // [D, G*H, P]
  kRecurrentBias,        // [D, G*H]; this and all that follow are optional
  kRecurrentLengths,     // int32 [N]
  kRecurrentMask,        // bool [T, N]
  kRecurrentH0,          // [D, N, P]
  kRecurrentC0,          // [D, N, H]; LSTM
  kRecurrentPeephole,    // [D, 3*H], for i, f (on c) and o (on c'); LSTM
  kRecurrentProjection,  // [D, P, H]; LSTM
  kRecurrentResetBias,   // [D, H]: recurrent_bias above; GRU with reset_after
  kRecurrentInputCount,
};
// The outputs are y [T, N, D, P], the last h [D, N, P] and, for an LSTM, the last c [D, N, H].

struct Cell {
  enum class Kind : uint8_t { LSTM, GRU, RNN };
  enum class Direction : uint8_t { forward, backward, both };
  // What y holds at a step that a row does not take.
  enum class Skipped : uint8_t {
    zero,
    repeat,  // the row's previous output, zero before its first step
    state,   // h, which is h0 before its first step
  };

  Kind kind = Kind::LSTM;
  Direction direction = Direction::forward;
  Skipped skipped = Skipped::zero;
  Activation gate{Unary::Sigmoid}, candidate{Unary::Tanh}, output{Unary::Tanh};
  // Each bounds a magnitude, and 0 means no bound: of every gate's and the candidate's argument; of c', before
  // anything reads it; of the projected h'.
  double gate_clip = 0, cell_clip = 0, projection_clip = 0;
  bool reset_after = false;
  bool coupled = false;  // an LSTM's f is 1 - i, and the weights of f are ignored

  static Cell of(const Node& node);  // throws on attributes out of range
  std::string_view op_name() const;
  Attrs attrs() const;
  int gates() const { return kind == Kind::LSTM ? 4 : kind == Kind::GRU ? 3 : 1; }
  int directions() const { return direction == Direction::both ? 2 : 1; }
  bool is_backward(int d) const { return direction == Direction::backward || d == 1; }
  bool operator==(const Cell&) const = default;
};

bool is_recurrent(const Node& node);

}  // namespace treadle::core
