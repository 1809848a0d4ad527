#pragma once

// The PTX that the persistent kernels need.

extern __shared__ uint4 shared_pieces[];

__forceinline__ uint32_t shared_address(const void* data) { return __cvta_generic_to_shared(data); }

// Volatile, so that it stays ahead of await_inputs() and is never repeated in place of keeping a register.
__forceinline__ uint4 load_constant(const uint4* from) {
  uint4 v;
  asm volatile("ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(from));
  return v;
}

// These two are how running blocks of different clusters talk.
__forceinline__ uint4 load_published(const uint4* from) {
  uint4 v;
  asm volatile("ld.relaxed.gpu.global.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from));
  return v;
}
__forceinline__ void publish(uint32_t* to, uint32_t word) {
  asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(to), "r"(word));
}

// The bits of a value of up to four bytes, in a register of their own. The compiler would pack narrow values together,
// and so wait for a load that is not needed until the next step.
template <class T>
__forceinline__ uint32_t load_bits(const T* from) {
  uint32_t bits;
  if constexpr (sizeof(T) == 1) asm volatile("ld.global.u8 %0, [%1];" : "=r"(bits) : "l"(from));
  if constexpr (sizeof(T) == 2) asm volatile("ld.global.u16 %0, [%1];" : "=r"(bits) : "l"(from));
  if constexpr (sizeof(T) == 4) asm volatile("ld.global.u32 %0, [%1];" : "=r"(bits) : "l"(from));
  return bits;
}

__forceinline__ uint32_t cycles() {
  uint32_t count;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(count));
  return count;
}

// Four matrices of eight rows, one piece each, as tensor core fragments. Each lane names one row.
__forceinline__ uint4 load_fragments(const uint4* row) {
  uint4 v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(shared_address(row))
               : "memory");
  return v;
}

__forceinline__ float round_to_tf32(float x) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return __uint_as_float(bits);
}

// accumulators += a . b, for 16 rows of a, 8 columns of b, and 8 words between them. A float is taken as tf32.
template <class T>
__forceinline__ void multiply_tile(float (&accumulators)[4], const uint4& a, uint32_t b0, uint32_t b1) {
#define MMA(shape, type)                                                                           \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                                      \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                       \
      : "+f"(accumulators[0]), "+f"(accumulators[1]), "+f"(accumulators[2]), "+f"(accumulators[3]) \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
  if constexpr (kSame<T, float>) {
    MMA("m16n8k8", "tf32");
  } else if constexpr (kSame<T, bfloat>) {
    MMA("m16n8k16", "bf16");
  } else {
#if __CUDA_ARCH__ >= 800
    MMA("m16n8k16", "f16");
#else
    const auto half_tile = [&](uint32_t a0, uint32_t a1, uint32_t b) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(accumulators[0]), "+f"(accumulators[1]), "+f"(accumulators[2]), "+f"(accumulators[3])
          : "r"(a0), "r"(a1), "r"(b));
    };
    half_tile(a.x, a.y, b0);
    half_tile(a.z, a.w, b1);
#endif
  }
#undef MMA
}

__forceinline__ float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__forceinline__ float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__forceinline__ void synchronize_cluster() {
  asm volatile(
      "barrier.cluster.arrive.aligned;"
      "barrier.cluster.wait.aligned;" ::
          : "memory");
}

// A phase of this barrier ends when one thread has called expect_bytes() and that many have been sent to it.
__forceinline__ void initialize_barrier(uint32_t barrier) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barrier) : "memory");
}
__forceinline__ void expect_bytes(uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}
__forceinline__ bool phase_ended(uint32_t barrier, int parity) {
  uint32_t ended;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
               : "=r"(ended)
               : "r"(barrier), "r"(parity)
               : "memory");
  return ended != 0;
}

__forceinline__ uint32_t address_in_block(uint32_t address, int block) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  return address;
}
__forceinline__ void store_to_cluster(uint32_t address, uint32_t barrier, uint32_t word) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %2, [%1];" ::"r"(address),
               "r"(barrier), "r"(word)
               : "memory");
}
__forceinline__ void store_to_cluster(uint32_t address, uint32_t barrier, const uint4& v) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(address),
      "r"(barrier), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w)
      : "memory");
}
