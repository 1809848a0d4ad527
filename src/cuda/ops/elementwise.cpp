// Elementwise groups, and the lone nodes that grouping leaves, as generated kernels.

#include <algorithm>

#include "cuda/ops/walk.h"
#include "cuda/registry.h"
#include "lower/ops.h"

namespace treadle::core::cuda {
namespace {

using lower::Elementwise;
using Step = Elementwise::Step;

// Below this many elements, more threads finish sooner than wider ones.
constexpr uint32_t kFewestPacked = 1 << 14;

Elementwise program_of(const Node& node) {
  if (node.is(Elementwise::kOp)) return Elementwise::of(node);
  Elementwise program;
  Step last{.kind = node.is(op::Where) ? Step::Kind::where : Step::Kind::cast, .dtype = node.output()->dtype()};
  if (const auto unary = as_unary(node)) {
    last.kind = Step::Kind::unary;
    last.unary = *unary;
  } else if (const auto binary = as_binary(node)) {
    last.kind = Step::Kind::binary;
    last.binary = *binary;
  }
  for (const Value* input : node.inputs()) {
    const int index = static_cast<int>(program.steps.size());
    program.steps.push_back({.dtype = input->dtype(), .input = index});
    last.operands[index] = index;
  }
  program.outputs = {static_cast<int>(program.steps.size())};
  program.steps.push_back(last);
  return program;
}

std::string literal(double value, DType dtype) {
  return fmt::format("convert<Wide<{}>>({})", type_code(dtype), real_code(value, DType::f64));
}

// Step i's value is the variable vi.
std::string expression(const Elementwise& program, size_t index) {
  const Step& step = program.steps[index];
  const auto [a, b, c] = step.operands;
  switch (step.kind) {
    case Step::Kind::load: return fmt::format("in{}.at[i]", index);
    case Step::Kind::constant: return literal(step.value, step.dtype);
    case Step::Kind::unary:
      return fmt::format("math::{}(widen(v{}), {}, {})", op_name(step.unary.function), a,
                         literal(step.unary.alpha, program.steps[a].dtype),
                         literal(step.unary.beta, program.steps[a].dtype));
    case Step::Kind::binary: return fmt::format("math::{}(widen(v{}), widen(v{}))", op_name(step.binary), a, b);
    case Step::Kind::where: return fmt::format("v{} ? v{} : v{}", a, b, c);
    case Step::Kind::cast: break;
  }
  return fmt::format("v{}", a);
}

std::string compute_code(const Elementwise& program) {
  std::string before, body, after;
  int loads = 0;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const std::string type = type_code(program.steps[i].dtype);
    if (program.steps[i].kind == Step::Kind::load) {
      before += fmt::format("  Pack<{0}, V> in{1};\n  access.load({2}, in{1});\n", type, i, loads++);
    }
    body += fmt::format("    const auto v{} = convert<{}>({});\n", i, type, expression(program, i));
  }
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    before += fmt::format("  Pack<{}, V> out{};\n", type_code(program.steps[program.outputs[i]].dtype), i);
    body += fmt::format("    out{}.at[i] = v{};\n", i, program.outputs[i]);
    after += fmt::format("  access.store({0}, out{0});\n", i);
  }
  return fmt::format(
      "template <int V, class Access>\n__forceinline__ void compute(const Access& access) {{\n"
      "{}#pragma unroll\n  for (int i = 0; i < V; ++i) {{\n{}  }}\n{}}}\n",
      before, body, after);
}

class ElementwiseKernel : public Kernel {
 public:
  ElementwiseKernel(const Node& node, Target& target) {
    const Elementwise program = program_of(node);
    for (const Step& step : program.steps) {
      if (step.kind == Step::Kind::load) loads_.push_back(step);
      if (is_float(step.dtype) && size_of(step.dtype) == 2) width_ = 8;
    }
    Source source{.file = "cuda/ops/elementwise.cuh", .code = compute_code(program)};
    source.define("LOADS", std::ssize(loads_)).define("OUTPUTS", node.output_count()).define("WIDTH", width_);
    single_ = &target.function(source, "elementwise");
    packed_ = &target.function(source, "elementwise_packed");
  }

  size_t bind(Call& call) const override {
    call.state<std::vector<Strided>>().resize(loads_.size() + call.output_count());
    return 0;
  }

  void run(Call& call) const override {
    auto& tensors = call.state<std::vector<Strided>>();
    const Shape& shape = call.out().shape;
    for (size_t i = 0; i < loads_.size(); ++i) {
      tensors[i] = broadcast(call.in(loads_[i].input), shape.rank());
      tensors[i].offset = static_cast<int32_t>(loads_[i].begin);
      if (loads_[i].length == 1) tensors[i].strides[shape.rank() - 1] = 0;
    }
    for (int i = 0; i < call.output_count(); ++i) tensors[loads_.size() + i] = broadcast(call.out(i), shape.rank());
    Walk walk = make_walk(shape, tensors);
    const bool packs = walk.count >= kFewestPacked && std::ranges::all_of(tensors, [&](const Strided& tensor) {
                         return inner_stride(walk, tensor) == 0 || pack_width(walk, tensor, width_) == width_;
                       });
    if (packs) pack_walk(walk, tensors, width_);
    const void* args[] = {&walk, tensors.data()};
    CudaStream::of(call).launch_packed(packs ? *packed_ : *single_, thread_each(walk.count), args);
  }

 private:
  std::vector<Step> loads_;
  int width_ = 4;
  const Function *single_, *packed_;
};

std::vector<KernelRegistration> register_ops() {
  std::vector<std::string_view> names{Elementwise::kOp, "Where", "Cast"};
  for (int i = 0; i <= static_cast<int>(Unary::IsInf); ++i) names.push_back(op_name(static_cast<Unary>(i)));
  for (int i = 0; i <= static_cast<int>(Binary::LessOrEqual); ++i) names.push_back(op_name(static_cast<Binary>(i)));
  std::vector<KernelRegistration> registrations;
  for (const std::string_view name : names) registrations.emplace_back(name, make_kernel<ElementwiseKernel>);
  return registrations;
}

const auto kRegistrations = register_ops();

}  // namespace
}  // namespace treadle::core::cuda
