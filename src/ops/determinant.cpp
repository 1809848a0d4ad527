#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"

namespace treadle::core {
namespace {

void infer_determinant(Inference& in) {
  in.require_float(0);
  Type result = in.in(0).without_value();
  if (result.has_rank()) {
    require(result.rank() >= 2, "the input must be a matrix, or a batch of them");
    in.require_equal(result.dim(-1), result.dim(-2), "the matrices must be square");
    result.shape->resize(result.rank() - 2);
  }
  in.set(std::move(result));
}

// Gaussian elimination with partial pivoting, in place.
double determinant(double* matrix, int64_t n) {
  double result = 1;
  for (int64_t column = 0; column < n && result != 0; ++column) {
    double *top = matrix + column * n, *pivot = top;
    for (int64_t row = column + 1; row < n; ++row)
      if (std::abs(matrix[row * n + column]) > std::abs(pivot[column])) pivot = matrix + row * n;
    if (pivot != top) {
      std::swap_ranges(top, top + n, pivot);
      result = -result;
    }
    result *= top[column];
    for (int64_t row = column + 1; row < n; ++row) {
      const double factor = matrix[row * n + column] / top[column];
      for (int64_t k = column; k < n; ++k) matrix[row * n + k] -= factor * top[k];
    }
  }
  return result;
}

void run_determinant(Operands& op) {
  std::vector<double> matrices = op.in(0).doubles();
  const int64_t n = op.in(0).shape.back();
  for (int64_t i = 0; i < op.out().count(); ++i) op.out().set(i, determinant(matrices.data() + i * n * n, n));
}

void map_determinant_axes(AxisMapping& mapping) {
  mapping.pass_except({mapping.rank() - 2, mapping.rank() - 1}, {AxisFlow::kReduced}, false);
  mapping.layouts = AxisMapping::Layouts::leading;
}

const OpRegistration kRegistration{
    // Det(x [..., N, N]): the determinant of each matrix.
    {.name = "Det", .infer = infer_determinant, .reference = run_determinant, .map_axes = map_determinant_axes},
};

}  // namespace
}  // namespace treadle::core
