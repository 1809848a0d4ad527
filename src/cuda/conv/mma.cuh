#pragma once

// sums [16, 8] += a [16, 32 bytes] x b [32 bytes, 8], on one warp's tensor core. A float is a tf32.
template <class T>
__forceinline__ void warp_mma(float* sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define WARP_MMA(shape_and_types)                                                                                \
  asm("mma.sync.aligned." shape_and_types ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                               \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, half>) {
    WARP_MMA("m16n8k16.row.col.f32.f16.f16");
  } else if constexpr (kSame<T, bfloat>) {
    WARP_MMA("m16n8k16.row.col.f32.bf16.bf16");
  } else {
    WARP_MMA("m16n8k8.row.col.f32.tf32.tf32");
  }
#else
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i == 0 ? b0 : b1));
  }
#endif
#undef WARP_MMA
}
