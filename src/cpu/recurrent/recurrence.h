#pragma once

#include "cpu/recurrent/weights.h"

namespace treadle::core::cpu {

// A cell's options, as the routines take them.
struct CellRule {
  explicit CellRule(const Cell& cell);

  Cell cell;
  CellUpdate::Functions functions;
  Epilogue projection_bounds;
};

// One layer's operands in one call.
struct CellPorts {
  int64_t steps, rows;
  CellInputs inputs;
  std::array<float*, 3> outputs;
};

// One direction's way through the steps of one call. Threads may work at once on different rows, or on different
// slices of the same phase of a step.
class Recurrence {
 public:
  // The most rows that go through a slice together.
  static constexpr int64_t kChunkRows = 8 * kTileRows;

  static int64_t state_floats(const CellShape& shape, int64_t rows, int64_t block);
  static int64_t worker_floats(const CellShape& shape, const CellWeights* weights, int64_t rows, int64_t block);

  // The inputs of `block` steps, a power of two, are multiplied at once. If that is more than one, the rows must fit
  // one chunk and stay together.
  Recurrence(const Routines& routines, const CellRule& rule, const CellShape& shape, const CellWeights& weights,
             const CellPorts& ports, int direction, int64_t block, float* state);

  // The share `part` of `parts` of one phase of a step. Steps are counted in the order of this direction.
  void advance(int64_t step, int phase, Range rows, int part, int parts, float* scratch) const;
  void advance_alone(Range steps, Range rows, float* scratch) const;
  // Writes the final states.
  void finish() const;

 private:
  struct Place;

  void fetch_shared(const Place& place, Range slices) const;
  void advance_slice(const Place& place, int64_t slice, float* scratch) const;
  void project_slice(const Place& place, int64_t slice) const;
  In multiply_inputs(const Place& place, int64_t slice, Out local, float* scratch) const;
  void update(const Place& place, Range units, CellUpdate::Kind kind, In accumulators, In inputs) const;
  void hold(const Place& place, Range rows, Range units) const;
  template <class Body>
  void for_taken_rows(const Place& place, const Body& body) const;
  bool takes(int64_t time, int64_t row) const;
  Out y_at(int64_t time) const;

  const Routines& routines_;
  const CellRule& rule_;
  const CellShape& shape_;
  CellWeights weights_;
  bool is_backward_;
  int64_t steps_, rows_, block_;
  int64_t input_scratch_, recurrent_scratch_;  // where the narrow matrices keep their rounded rows
  In x_;
  Out y_, final_h_, final_c_;
  const int32_t* lengths_;
  const uint8_t* mask_;
  // h alternates between two buffers, since one slice writes it while others still read it.
  std::array<Out, 2> h_;
  Out memory_;   // an LSTM's c, or a GRU's z between phases
  Out between_;  // what the second GEMM multiplies
  Out inputs_;   // a row for each slice: x . W for a block of inputs
};

}  // namespace treadle::core::cpu
