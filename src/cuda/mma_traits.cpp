#include "cuda/mma_traits.h"

#include <algorithm>

namespace treadle::core::cuda {
namespace {

constexpr int kDepthBytes = 32;

constexpr MmaTraits kTraits[] = {
    {Operand::f32, DType::f32, DType::f32},
    {Operand::tf32, DType::f32, DType::f32, "tf32", "tf32", 80, ", 1, 1"},
    {Operand::f16, DType::f16, DType::f32, "f16", "f16", 75, ", 1, 1, 0, 0"},
    {Operand::bf16, DType::bf16, DType::f32, "bf16", "bf16", 80, ", 1, 1, 0, 0"},
    {Operand::s8, DType::i8, DType::i32, "s8", "s8", 75, ""},
    {Operand::u8, DType::u8, DType::i32, "u8", "s8", 75, ""},
    {Operand::e4m3, DType::u8, DType::f32, "e4m3", "e4m3", 89, ", 1, 1"},
};

const char* accumulator_type(const MmaTraits& traits) { return traits.accumulator == DType::i32 ? "s32" : "f32"; }
const char* constraint(const MmaTraits& traits) { return traits.accumulator == DType::i32 ? "+r" : "+f"; }

}  // namespace

void MmaTraits::define(Source& source, const Gpu& gpu) const {
  // sm_75 takes half the depth at a time, and of integers half the rows too.
  const bool is_halved = gpu.architecture < 80;
  const int rows = is_halved && accumulator == DType::i32 ? 8 : 16;
  const int depth = kDepthBytes / size_of(stored) / (is_halved ? 2 : 1);
  source.define("ACCUMULATOR", accumulator).define("ACCUMULATE", fmt::format("\"{}\"", constraint(*this)));
  source.define("MMA_ROWS", rows);
  source.define("MMA", fmt::format("\"mma.sync.aligned.m{0}n8k{1}.row.col.{2}.{3}.{4}.{2} \"", rows, depth,
                                   accumulator_type(*this), x_type, weights_type));
}

// The instruction names each of its accumulators, so there is a text per width.
std::string MmaTraits::wgmma_code(std::string_view name, int columns, bool from_registers) const {
  const int count = columns / 2;
  std::string names, outputs;
  for (int i = 0; i < count; ++i) {
    names += fmt::format("{}%{}", i > 0 ? ", " : "", i);
    outputs += fmt::format("{}\"{}\"(accumulators[{}])", i > 0 ? ", " : "", constraint(*this), i);
  }
  const std::string x = from_registers
                            ? fmt::format("{{%{}, %{}, %{}, %{}}}", count + 2, count + 3, count + 4, count + 5)
                            : fmt::format("%{}", count + 2);
  return fmt::format(
      R"(__forceinline__ void {name}({type}* accumulators, {x_type} x, uint64_t weights, bool accumulates = true) {{
  asm volatile("{{\n.reg .pred p;\nsetp.ne.b32 p, %{flag}, 0;\n"
               "wgmma.mma_async.sync.aligned.m64n{columns}k{depth}.{types} {{{names}}}, {x}, %{weights}, p{flags};\n}}"
               : {outputs} : "r"(int{{accumulates}}), "l"(weights), {x_inputs} : "memory");
}}
)",
      fmt::arg("name", name), fmt::arg("type", type_code(accumulator)),
      fmt::arg("x_type", from_registers ? "const uint32_t*" : "uint64_t"), fmt::arg("flag", count),
      fmt::arg("columns", columns), fmt::arg("depth", kDepthBytes / size_of(stored)),
      fmt::arg("types", fmt::format("{}.{}.{}", accumulator_type(*this), x_type, weights_type)),
      fmt::arg("names", names), fmt::arg("x", x), fmt::arg("weights", count + 1),
      fmt::arg("flags", from_registers ? ", 1, 1, 1" : wgmma_flags), fmt::arg("outputs", outputs),
      fmt::arg("x_inputs", from_registers ? R"("r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]))" : R"("l"(x))"));
}

const MmaTraits& mma_traits(Operand operand) {
  const MmaTraits* traits = std::ranges::find(kTraits, operand, &MmaTraits::operand);
  require(traits != std::end(kTraits), "the GPU has no GEMM for operand type {}", static_cast<int>(operand));
  return *traits;
}

Operand operand_of(Precision precision) {
  switch (precision) {
    case Precision::fp32: return Operand::f32;
    case Precision::tf32: return Operand::tf32;
    case Precision::fp16: return Operand::f16;
    case Precision::bf16: return Operand::bf16;
    default: fail("the GPU has no GEMM of floats in {}", to_string(precision));
  }
}

}  // namespace treadle::core::cuda
