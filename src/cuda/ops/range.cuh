#include "cuda/ops/walk.cuh"

// EXACT is double or int64_t.
extern "C" __global__ void range(T* to, uint32_t count, EXACT start, EXACT delta) {
  begin_kernel();
  const uint32_t position = thread_position();
  if (position < count) to[position] = convert<T>(math::Add(start, math::Mul(static_cast<EXACT>(position), delta)));
}
