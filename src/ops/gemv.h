#pragma once

#include <cstdint>

namespace treadle::core {

// accumulators += matrix . vector, for a row-major matrix: the inner loop of the reference kernels.
template <class T>
void add_gemv(const T* matrix, const T* vector, T* accumulators, int64_t rows, int64_t columns) {
  int64_t row = 0;
  // Four independent accumulators hide the latency of addition, which lets the reference check full-sized models.
  for (; row + 4 <= rows; row += 4) {
    const T* first = matrix + row * columns;
    T a = 0, b = 0, c = 0, d = 0;
    for (int64_t i = 0; i < columns; ++i) {
      a += first[i] * vector[i];
      b += first[columns + i] * vector[i];
      c += first[2 * columns + i] * vector[i];
      d += first[3 * columns + i] * vector[i];
    }
    accumulators[row] += a;
    accumulators[row + 1] += b;
    accumulators[row + 2] += c;
    accumulators[row + 3] += d;
  }
  for (; row < rows; ++row) {
    T sum = 0;
    for (int64_t i = 0; i < columns; ++i) sum += matrix[row * columns + i] * vector[i];
    accumulators[row] += sum;
  }
}

}  // namespace treadle::core
