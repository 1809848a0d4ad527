#pragma once

// Tensor cores. MmaTraits::define supplies MMA, the instruction, with MMA_ROWS, ACCUMULATOR and ACCUMULATE.

using Accumulator = ACCUMULATOR;

// accumulators [16, 8] += a [16, 32 bytes] x b [32 bytes, 8], on one warp.
__forceinline__ void warp_mma(Accumulator* d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  asm(MMA "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : ACCUMULATE(d[0]), ACCUMULATE(d[1]), ACCUMULATE(d[2]), ACCUMULATE(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#elif MMA_ROWS == 16
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    asm(MMA "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : ACCUMULATE(d[0]), ACCUMULATE(d[1]), ACCUMULATE(d[2]), ACCUMULATE(d[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i == 0 ? b0 : b1));
  }
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm(MMA "{%0, %1}, {%2}, {%3}, {%0, %1};"
        : ACCUMULATE(d[i % 2 * 2]), ACCUMULATE(d[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(i < 2 ? b0 : b1));
  }
#endif
}

// Four 8x8 matrices of 16-bit elements; each lane gives the address of one row.
template <bool kTransposed = false>
__forceinline__ void load_matrices(uint32_t (&words)[4], uint32_t address) {
#define LOAD_MATRICES(form)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])           \
               : "r"(address)                                                             \
               : "memory")
  if constexpr (kTransposed) {
    LOAD_MATRICES(".trans");
  } else {
    LOAD_MATRICES("");
  }
#undef LOAD_MATRICES
}

// Left to themselves, tensor cores truncate, and each layer would shrink its output a little.
__forceinline__ uint32_t round_to_tf32(float value) {
  uint32_t word;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(value));
  return word;
}

#if HAS_WGMMA

// A tile whose rows are 128 swizzled bytes, in groups of 8 that lie 1024 bytes apart.
__forceinline__ uint64_t describe_tile(uint32_t address) {
  return (address & 0x3ffff) >> 4 | uint64_t{1} << 16 | uint64_t{1024 >> 4} << 32 | uint64_t{1} << 62;
}

__forceinline__ void begin_wgmmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__forceinline__ void commit_wgmmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kRunning>
__forceinline__ void await_wgmmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kRunning) : "memory");
}

// Keeps the compiler from moving uses of accumulators across the asynchronous instructions.
template <int N>
__forceinline__ void pin(Accumulator (&accumulators)[N]) {
#pragma unroll
  for (Accumulator& value : accumulators) asm volatile("" : ACCUMULATE(value)::"memory");
}

// Shows what threads wrote to shared memory to wgmma and TMA.
__forceinline__ void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

#endif
