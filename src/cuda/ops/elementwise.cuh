// Runs a generated program once per element. Defined before this file: LOADS, OUTPUTS, WIDTH, and
//   template <int V, class Access> void compute(const Access&)
// which loads, computes and stores V neighbours.
#include "cuda/ops/walk.cuh"

// The loads, then the outputs, which are dense.
struct Tensors {
  Strided at[LOADS + OUTPUTS];
};

template <int V>
struct Access {
  const Walk& walk;
  const Tensors& tensors;
  uint32_t position;
  Offsets<LOADS> offsets;

  template <class T>
  __forceinline__ void load(int index, Pack<T, V>& pack) const {
    const T* from = reinterpret_cast<const T*>(tensors.at[index].data) + offsets.at[index];
    if (V == 1 || tensors.at[index].strides[walk.rank - 1] != 0) {
      pack = *reinterpret_cast<const Pack<T, V>*>(from);
    } else {
#pragma unroll
      for (int i = 0; i < V; ++i) pack.at[i] = *from;
    }
  }

  template <class T>
  __forceinline__ void store(int index, const Pack<T, V>& pack) const {
    reinterpret_cast<Pack<T, V>*>(tensors.at[LOADS + index].data)[position] = pack;
  }
};

template <int V>
__forceinline__ void run(const Walk& walk, const Tensors& tensors) {
  const uint32_t position = thread_position();
  const Access<V> access{walk, tensors, position, locate<LOADS>(walk, position, tensors.at)};
  begin_kernel();
  if (position < walk.count) compute<V>(access);
}

extern "C" __global__ void elementwise(const __grid_constant__ Walk walk, const __grid_constant__ Tensors tensors) {
  run<1>(walk, tensors);
}

extern "C" __global__ void elementwise_packed(const __grid_constant__ Walk walk,
                                              const __grid_constant__ Tensors tensors) {
  run<WIDTH>(walk, tensors);
}
