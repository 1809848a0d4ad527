#pragma once

// Kernels that read or write at indices of type INDEX. With a reduction, scatter also needs T and COMBINE.
#include "cuda/ops/walk.cuh"

namespace treadle::core::cuda {

// Pairs each position of a dense tensor with one of `indexed`, which `depth` neighbouring indices complete.
struct IndexArgs {
  Walk walk;
  Strided tensors[2];  // indexed, indices
  char* dense;
  int depth;
  int32_t sizes[kMaxAxes], strides[kMaxAxes];  // of the indexed axes
  int element_bytes, unit_bytes;
  bool from_end;
  Fault fault;
};

struct ReverseArgs {
  Walk walk;
  Strided tensors[3];  // x, the lengths, and one whose offset is the step
  char* to;
  int32_t steps, step_stride;
  int element_bytes, unit_bytes;
  Fault fault;
};

#ifdef __CUDACC_RTC__

// Null if an index is out of range.
inline char* find_indexed(const IndexArgs& args, uint32_t position) {
  const Offsets<2> offsets = locate<2>(args.walk, position, args.tensors);
  const INDEX* indices = reinterpret_cast<const INDEX*>(args.tensors[1].data) + offsets.at[1];
  int64_t offset = offsets.at[0];
  for (int k = 0; k < args.depth; ++k) {
    const int64_t index = indices[k], size = args.sizes[k];
    if (index < (kIsSigned<INDEX> && args.from_end ? -size : 0) || index >= size) {
      report_bad_index(args.fault, index, size);
      return nullptr;
    }
    offset += (index < 0 ? index + size : index) * args.strides[k];
  }
  return args.tensors[0].data + offset * args.element_bytes;
}

extern "C" __global__ void gather(const __grid_constant__ IndexArgs args) {
  begin_kernel();
  const uint32_t position = thread_position();
  if (position >= args.walk.count) return;
  move_unit(args.dense + int64_t{position} * args.unit_bytes, find_indexed(args, position), args.unit_bytes);
}

#ifdef COMBINE
// Elements of under four bytes are swapped as part of the aligned word around them, whose other bytes keep their
// values.
template <class Word>
inline void combine_into(char* element, T update) {
  const uint64_t address = reinterpret_cast<uint64_t>(element);
  Word* word = reinterpret_cast<Word*>(address - address % sizeof(Word));
  const int shift = 8 * (address % sizeof(Word));
  for (Word seen = *word;;) {
    Word bits = seen >> shift;
    const Word before = bits;
    T value;
    memcpy(&value, &bits, sizeof value);
    value = convert<T>(COMBINE(widen(value), widen(update)));
    memcpy(&bits, &value, sizeof value);
    const Word found = atomicCAS(word, seen, seen ^ (before ^ bits) << shift);
    if (found == seen) return;
    seen = found;
  }
}
#endif

extern "C" __global__ void scatter(const __grid_constant__ IndexArgs args) {
  begin_kernel();
  const uint32_t position = thread_position();
  char* target = position < args.walk.count ? find_indexed(args, position) : nullptr;
  if (!target) return;
  const char* update = args.dense + int64_t{position} * args.unit_bytes;
#ifndef COMBINE
  move_unit(target, update, args.unit_bytes);
#else
  const T value = *reinterpret_cast<const T*>(update);
  sizeof(T) == 8 ? combine_into<unsigned long long>(target, value) : combine_into<uint32_t>(target, value);
#endif
}

extern "C" __global__ void reverse_sequence(const __grid_constant__ ReverseArgs args) {
  begin_kernel();
  const uint32_t position = thread_position();
  if (position >= args.walk.count) return;
  const Offsets<3> offsets = locate<3>(args.walk, position, args.tensors);
  const int64_t length = reinterpret_cast<const INDEX*>(args.tensors[1].data)[offsets.at[1]], step = offsets.at[2];
  int64_t source = offsets.at[0];
  if (length < 0 || length > args.steps) {
    report_bad_index(args.fault, length, args.steps);
  } else if (step < length) {
    source += (length - 1 - 2 * step) * args.step_stride;
  }
  move_unit(args.to + int64_t{position} * args.unit_bytes, args.tensors[0].data + source * args.element_bytes,
            args.unit_bytes);
}

#endif

}  // namespace treadle::core::cuda
