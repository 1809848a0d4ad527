#pragma once

#include <array>

#include "cpu/kernel.h"

namespace treadle::core::cpu {

// The sizes, or the strides, of a two-dimensional block of elements.
struct Block {
  int64_t rows, columns;
};

// Copies a block of elements of `bytes` each, on the calling thread.
void copy_block(const Routines& routines, int bytes, const void* from, Block from_strides, void* to, Block to_strides,
                Block size);

// A copy between two strided layouts: planned when sizes are bound, and then run any number of times.
class StridedCopy {
 public:
  // Offsets and strides count elements.
  void begin(DType dtype, int64_t from_offset = 0, int64_t to_offset = 0);
  // The next axis, outermost first. There may be twice as many as a tensor has.
  void add_axis(int64_t size, int64_t from_stride, int64_t to_stride);
  void end(const Routines& routines);

  void run(const Routines& routines, ThreadPool& pool, const void* from, void* to) const;

 private:
  struct Axis {
    int64_t size, from, to;
  };

  // Copies the axes from `axis` on, and of the axis `split_` only `count` elements.
  void copy_from(const Routines& routines, int axis, int64_t count, const char* from, char* to) const;

  int bytes_, rank_, split_;
  int64_t from_offset_, to_offset_;  // in bytes
  int64_t cycles_;
  bool is_empty_;
  std::array<Axis, 2 * kMaxRank + 1> axes_;
};

}  // namespace treadle::core::cpu
