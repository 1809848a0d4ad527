#pragma once

#include <functional>

#include "cpu/kernel.h"
#include "cpu/narrow/microkernels.h"
#include "cpu/narrow/routines.h"

// The operands of an int8 or bfloat16 GEMM.
namespace treadle::core::cpu {

// Zero-filled, and with a vector to spare.
template <class T>
T* allocate(WeightStore& store, int64_t count) {
  return reinterpret_cast<T*>(store.allocate(divide_up(count * sizeof(T), sizeof(float)) + kLine));
}

// Weights of bfloat16, int8 or uint8. Element (k, n) is number k * depth_stride + column_offset(n); a negative offset
// stands for zeros.
struct NarrowSource {
  DType dtype;
  const void* data;
  int64_t depth, depth_stride, columns;
  std::function<int64_t(int64_t)> column_offset;
  std::function<int32_t(int64_t)> zero_point;  // by column; may be null
};

// A left operand as a microkernel reads it.
struct NarrowInput {
  NarrowInput(const NarrowKernel& kernel, DType dtype, int32_t tensor_zero_point);

  Staging staging{};       // with the conversion filled in
  int32_t zero_point = 0;  // after the conversion; it is also the byte that pads
  bool is_as_stored;       // the conversion changes nothing
};

// The microkernel, or its for_small_weights if that suits a sample of these.
const NarrowKernel& fastest_for(const NarrowKernel& kernel, const NarrowSource& source);

// Weights packed for a microkernel.
class NarrowMatrix {
 public:
  NarrowMatrix() = default;
  NarrowMatrix(const NarrowKernel& kernel, Resources& resources, const NarrowSource& source);

  const NarrowKernel& kernel() const { return *kernel_; }
  int64_t depth() const { return depth_; }  // padded
  int64_t row_bytes() const { return depth_ * size_of(kernel_->input); }
  // Of integer weights, for Centering. The zero points are null if all are 0.
  const int32_t* sums() const { return sums_; }
  const int32_t* zero_points() const { return zero_points_; }

  // Starts on a strip through which `rows` in all are to pass, while the strip at the column `next` is fetched.
  PanelGemm begin_strip(int64_t next, int64_t rows) const;
  // At most chunk_rows by kStripColumns accumulators, from the rows that `gemm` holds.
  void multiply(PanelGemm& gemm, Range columns, float* accumulators) const;
  // What Centering needs where the weights have zero points: the sum of each row, as the first of its accumulators.
  void sum_rows(PanelGemm gemm, float* accumulators) const;

 private:
  struct Split {
    std::vector<int32_t> depths;
    std::vector<int8_t> weights;
  };

  void split_steps(int64_t column);

  std::vector<Split> splits_;  // by panel, if the microkernel saturates
  const NarrowKernel* kernel_ = nullptr;
  int64_t depth_ = 0, column_bytes_ = 0, columns_ = 0;
  char *data_ = nullptr, *ones_ = nullptr;
  int32_t *sums_ = nullptr, *zero_points_ = nullptr;
};

}  // namespace treadle::core::cpu
