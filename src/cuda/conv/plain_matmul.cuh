// MatMul of integers and doubles, with a thread to each output element. Defines: X; SUM, the type of accumulators.
#include "cuda/conv/args.cuh"

extern "C" __global__ void plain_matmul(const __grid_constant__ GemmArgs args) {
  begin_kernel();
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x, columns = args.out.channels;
  if (index >= args.batches * args.y_batch_stride) return;
  uint32_t batch = index / args.y_batch_stride;
  const X* a = static_cast<const X*>(args.x) + index % args.y_batch_stride / columns * args.depth;
  const X* b = static_cast<const X*>(args.weights) + index % columns;
  for (int axis = 0; axis < args.batch_axes; ++axis) {
    const int64_t at = args.batch[axis].size.peel(batch);
    a += at * args.batch[axis].x_stride;
    b += at * args.batch[axis].weights_stride;
  }
  SUM sum = 0;
  for (int k = 0; k < args.depth; ++k) sum += convert<SUM>(a[k]) * convert<SUM>(b[k * columns]);
  static_cast<X*>(args.out.y)[index] = convert<X>(sum);
}
