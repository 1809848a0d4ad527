#pragma once

#include "cpu/conv/layer.h"
#include "cpu/narrow/matrix.h"

namespace treadle::core::cpu {

// Copies the windows of a convolution into the rows of a GEMM (im2col), in the microkernel's input type.
class WindowGather {
 public:
  // `x` points to the first of `channels` that one group reads.
  WindowGather(const NarrowKernel& kernel, const NarrowInput& input, const Geometry& geometry, const View& x,
               Range channels);

  // Elements beyond the window's, up to `row_bytes`, are left finite.
  void run(Range pixels, Rows<char> to, int64_t row_bytes) const;

 private:
  void copy_run(const char* line, int64_t first_tap, int64_t taps, Range outputs, Rows<char> to) const;
  void pad(Rows<char> to, int64_t rows, int64_t bytes) const;

  const NarrowKernel& kernel_;
  const NarrowInput& input_;
  const Geometry& g_;
  const char* x_;
  int64_t channels_, pixel_bytes_, tap_bytes_;
};

}  // namespace treadle::core::cpu
