#pragma once

#include <memory>

#include "cpu/narrow/matrix.h"
#include "cpu/recurrent/weights.h"

// Recurrence with weights in int8 or bfloat16, which fit the cache where float32 ones do not. The state and the gates
// stay in float32; each row of x and h is rounded as it is multiplied, for int8 with a scale of its own.
namespace treadle::core::cpu {

// An LSTM, a GRU or an RNN whose W and R are narrow constants.
inline constexpr OpHandle kNarrowRecurrence{"NarrowRecurrence"};

// Each makes such a node of a layer that is large enough to gain: one whose quantised weights allow rounded inputs; and
// one of float32 constants.
void quantize_recurrence(Node& node, const Routines& routines);
void round_recurrence(Node& node, const Routines& routines);

// One matrix of one direction.
class NarrowCellMatrix {
 public:
  // `gates` gates from `first_gate` on, of the node's W or R.
  NarrowCellMatrix(const Node& node, RecurrentInput which, int direction, int first_gate, int gates,
                   const CellShape& shape, Resources& resources);

  int64_t scratch_floats(int64_t rows) const;
  // As Routines::multiply. With `has_rows`, the scratch memory still holds these rows from the last call.
  void multiply(const Gemm& gemm, float* scratch, bool has_rows) const;

 private:
  struct Memory;

  Memory place(float* scratch, int64_t rows) const;
  void round_rows(const Gemm& gemm, const Memory& memory) const;

  NarrowRoutines narrow_;
  NarrowMatrix matrix_;
  int64_t depth_, row_stride_;
  float* scales_;
  const float* zeros_;
};

}  // namespace treadle::core::cpu
