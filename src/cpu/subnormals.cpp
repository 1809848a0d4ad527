#include "cpu/subnormals.h"

#include "cpu/conv/chain.h"
#include "cpu/recurrent/stack.h"
#include "lower/attention.h"
#include "lower/ops.h"
#include "runtime/backend.h"

namespace treadle::core::cpu {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kFlushBits = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero
constexpr uint32_t kStatusBits = 0x3f;
#elif defined(__aarch64__)
constexpr uint32_t kFlushBits = 1U << 24;  // FPCR's flush-to-zero
#else
constexpr uint32_t kFlushBits = 0;
#endif

class Flushing {
 public:
  Flushing() { set_float_mode(before_ | kFlushBits); }
  Flushing(const Flushing&) = delete;
  Flushing& operator=(const Flushing&) = delete;
  ~Flushing() { set_float_mode(before_); }

 private:
  uint32_t before_ = float_mode();
};

class FlushingKernel final : public Kernel {
 public:
  explicit FlushingKernel(std::unique_ptr<Kernel> kernel) : kernel_(std::move(kernel)) {}

  Use use(int input) const override { return kernel_->use(input); }
  size_t bind(Call& call) const override { return kernel_->bind(call); }
  std::string describe(Call& call) const override { return kernel_->describe(call); }
  void run(Call& call) const override {
    const Flushing flushing;
    kernel_->run(call);
  }

 private:
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace

uint32_t float_mode() {
#if defined(__x86_64__)
  return __builtin_ia32_stmxcsr() & ~kStatusBits;
#elif defined(__aarch64__)
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return static_cast<uint32_t>(mode);
#else
  return 0;
#endif
}

void set_float_mode([[maybe_unused]] uint32_t mode) {
#if defined(__x86_64__)
  const uint32_t now = __builtin_ia32_stmxcsr();
  if ((now & ~kStatusBits) != mode) __builtin_ia32_ldmxcsr(mode | (now & kStatusBits));
#elif defined(__aarch64__)
  if (float_mode() != mode) asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode}));
#endif
}

std::unique_ptr<Kernel> flush_subnormals(const Node& node, std::unique_ptr<Kernel> kernel) {
  const bool multiplies = node.is_any({lower::FusedConv::kOp, lower::Dense::kOp, OpHandle(kChain), op::MatMul, op::Conv,
                                       op::ConvTranspose, op::LSTM, op::GRU, op::RNN, kRecurrentStack,
                                       lower::FusedAttention::kOp, lower::CachedAttention::kOp});
  if (!kernel || !multiplies) return kernel;
  return std::make_unique<FlushingKernel>(std::move(kernel));
}

}  // namespace treadle::core::cpu
