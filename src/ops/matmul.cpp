#include <algorithm>
#include <type_traits>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/gemv.h"

namespace treadle::core {
namespace {

void infer_matmul(Inference& inference) {
  inference.require_same_dtype(0, 1);
  const DType dtype = inference.dtype(0);
  require(dtype != DType::boolean, "the operands must be numbers, not bool");
  if (!inference.ranks_known()) return inference.set(Type(dtype));

  const Dims &a = inference.in(0).dims(), &b = inference.in(1).dims();
  require(!a.empty() && !b.empty(), "an operand is a scalar; each needs at least one axis");
  const Dim& b_rows = b[b.size() == 1 ? 0 : b.size() - 2];
  inference.require_equal(a.back(), b_rows, "the first operand has {} columns but the second has {} rows", a.back(),
                          b_rows);
  const auto batch = [](const Dims& dims) { return dims.size() > 2 ? Dims(dims.begin(), dims.end() - 2) : Dims(); };
  Dims dims = inference.broadcast(batch(a), batch(b));
  if (a.size() > 1) dims.push_back(a[a.size() - 2]);
  if (b.size() > 1) dims.push_back(b.back());
  inference.set(Type(dtype, dims));
}

// Integers are computed as uint64, which wraps.
template <class T>
T load(const View& view, int64_t index) {
  if constexpr (std::is_floating_point_v<T>) return view.get(index);
  return static_cast<T>(view.get_int(index));
}

void store(const View& view, int64_t index, double value) { view.set(index, value); }
void store(const View& view, int64_t index, uint64_t value) { view.set_int(index, static_cast<int64_t>(value)); }

// Which of the operand's matrices stands at `index` of the broadcast batch axes.
int64_t matrix_at(const View& operand, const Shape& index) {
  const int axes = std::max(operand.rank() - 2, 0);
  int64_t matrix = 0;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t size = operand.shape[axis];
    matrix = matrix * size + (size == 1 ? 0 : index[index.rank() - axes + axis]);
  }
  return matrix;
}

template <class T>
void multiply(const View& a, const View& b, const View& y) {
  const int64_t rows = a.rank() > 1 ? a.shape[a.rank() - 2] : 1;
  const int64_t depth = a.shape.back();
  const int64_t columns = b.rank() > 1 ? b.shape.back() : 1;
  const Shape batch(std::span(y.shape.begin(), std::max({a.rank(), b.rank(), 2}) - 2));
  Shape index(Ints(batch.rank()));
  std::vector<T> transposed(columns * depth), row(depth), accumulators(columns);
  int64_t loaded = -1, next = 0;
  do {
    if (const int64_t matrix = matrix_at(b, index); matrix != loaded) {
      loaded = matrix;
      for (int64_t i = 0; i < depth * columns; ++i) {
        transposed[i % columns * depth + i / columns] = load<T>(b, matrix * depth * columns + i);
      }
    }
    const int64_t first_row = matrix_at(a, index) * rows;
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t k = 0; k < depth; ++k) row[k] = load<T>(a, (first_row + r) * depth + k);
      accumulators.assign(columns, 0);
      add_gemv(transposed.data(), row.data(), accumulators.data(), columns, depth);
      for (const T sum : accumulators) store(y, next++, sum);
    }
  } while (advance(index, batch));
}

void matmul(Operands& operands) {
  const auto kernel = is_float(operands.out().dtype) ? multiply<double> : multiply<uint64_t>;
  kernel(operands.in(0), operands.in(1), operands.out());
}

void map_matmul_axes(AxisMapping& mapping) {
  const int a = mapping.rank(0), b = mapping.rank(1), result = mapping.node().output()->rank();
  const int batch = std::max({a, b, 2}) - 2;
  mapping.pass_run(0, 0, batch - (a - 2), a - 2);
  mapping.pass_run(1, 0, batch - (b - 2), b - 2);
  if (a > 1) mapping.pass(0, a - 2, batch);
  if (b > 1) mapping.pass(1, b - 1, result - 1);
  const AxisFlow depth{.kind = AxisFlow::kReduced, .neutral = 0};
  mapping.set(0, a - 1, depth);
  mapping.set(1, std::max(b - 2, 0), depth);
  if (b <= 2) mapping.layouts = AxisMapping::Layouts::leading;
}

const OpRegistration kOps{
    // MatMul(a, b): NumPy's matmul. Leading axes broadcast, a vector stands for one row or column, and integers wrap.
    OpDef{.name = "MatMul",
          .min_inputs = 2,
          .max_inputs = 2,
          .infer = infer_matmul,
          .reference = matmul,
          .map_axes = map_matmul_axes},
};

}  // namespace
}  // namespace treadle::core
