#pragma once

#include "import/tensorflow/converter.h"

namespace treadle::core::tensorflow {

// TensorFlow passes a sparse tensor as three dense ones.
struct Sparse {
  Value* indices;  // int64 [count, rank]
  Value* values;   // [count]
  Value* shape;    // int64 [rank]

  static Sparse of(const Call& c, int first) { return {c.in(first), c.in(first + 1), c.in(first + 2)}; }
  Values outputs() const { return {indices, values, shape}; }
  // The entries at these positions.
  Sparse selected(Builder& b, Value* positions) const;
};

// Between indices [count, rank] and row-major offsets [count].
Value* offsets_of(Builder& b, Value* indices, Value* shape);
Value* indices_at(Builder& b, Value* offsets, Value* shape);

}  // namespace treadle::core::tensorflow
