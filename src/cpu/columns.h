#pragma once

#include "cpu/isa_table.h"

namespace treadle::core::cpu {

struct ColumnLoops {
  // Two rows: each column's mean, and the sum of its squared deviations.
  void (*moments)(In x, Out moments, int64_t rows, int64_t columns);
  // y = (x - mean) * scale + bias, which are the three rows of `factors`.
  void (*standardize)(In x, In factors, Out y, int64_t rows, int64_t columns);
};

}  // namespace treadle::core::cpu
