#include "cuda/ops/quantize.h"

#include "cuda/mma_traits.h"
#include "cuda/ops/quantize.cuh"
#include "cuda/ops/walk.h"
#include "cuda/registry.h"
#include "ir/inference.h"
#include "lower/rewrite.h"

namespace treadle::core::cuda {
namespace {

// Quantize of 16-bit floats, whose scale stays float32.
constexpr OpHandle kQuantizeNarrow{"QuantizeNarrow"};

void infer_quantize_narrow(Inference& in) {
  Type type = in.in(0).without_value();
  type.dtype = levels_of(in.attrs()).value().dtype;
  in.set(type);
}

void absorb_cast(Node& node) {
  static const OpDef op{.name = kQuantizeNarrow, .attrs = {levels_attr({})}, .infer = infer_quantize_narrow};
  const Node* cast = node.is(op::Quantize) ? node.input(kQuantizeX)->producer(op::Cast) : nullptr;
  if (!cast || !is_float(cast->input(0)->dtype()) || size_of(cast->input(0)->dtype()) != 2) return;
  lower::replace_node(node, Builder(node).node(op, {cast->input(0)}, {levels_attr(Quantization::of(node))}).output());
}

class ConversionKernel : public Kernel {
 public:
  ConversionKernel(const Node& node, Target& target)
      : levels_((node.is(kQuantizeNarrow) ? levels_of(node.attrs) : Quantization::of(node)).value()) {
    Source source{"cuda/ops/quantize.cuh"};
    source.define("X", node.input(kQuantizeX)->dtype()).define("Y", node.output()->dtype());
    if (!node.is(op::Dequantize)) {
      source.define("QUANTIZE", quantize_code(levels_));
    } else {
      source.define("DEQUANTIZE", dequantize_code(levels_));
    }
    function_ = &target.function(source, "conversion");
  }

  Use use(int input) const override { return input == kQuantizeX ? Use::data : Use::shape; }

  void run(Call& call) const override {
    const ConversionArgs args{call.in(kQuantizeX).data, call.out().data, call.out().count(), byte_scale(levels_)};
    CudaStream::of(call).launch(*function_, thread_each(divide_up(args.count, kConvertedAtOnce)), args);
  }

 private:
  Quantization levels_;
  const Function* function_;
};

const LoweringRegistration kLowering(LoweringPhase::narrowed,
                                     [](Graph& graph, Target&) { lower::rewrite_nodes(graph, absorb_cast); });
const KernelRegistration kNarrow(kQuantizeNarrow, make_kernel<ConversionKernel>);
const KernelRegistration kQuantize(op::Quantize, make_kernel<ConversionKernel>);
const KernelRegistration kDequantize(op::Dequantize, make_kernel<ConversionKernel>);

}  // namespace

bool has_conversion_kernel(const Node& node, const Gpu& gpu) {
  const auto levels = node.is_any({op::Quantize, op::Dequantize}) ? Quantization::of(node) : std::nullopt;
  // Integers are dequantised as well by an elementwise group, which then does more in the same launch.
  return levels && (levels->fp8 ? mma_traits(Operand::e4m3).runs_on(gpu) : node.is(op::Quantize));
}

Attr levels_attr(const std::optional<Quantization>& levels) {
  if (!levels) return {"levels", Floats()};
  return {"levels", Floats{static_cast<double>(levels->dtype), levels->scale, static_cast<double>(levels->zero_point),
                           levels->fp8 ? 1.0 : 0.0}};
}

std::optional<Quantization> levels_of(const Attrs& attrs) {
  const Floats& numbers = attrs.reals("levels");
  if (numbers.empty()) return std::nullopt;
  return Quantization{static_cast<DType>(numbers[0]), static_cast<float>(numbers[1]), static_cast<int32_t>(numbers[2]),
                      numbers[3] != 0};
}

ByteScale byte_scale(const Quantization& levels) {
  return {levels.scale, 1 / levels.scale, static_cast<float>(levels.zero_point)};
}

std::string quantize_code(const Quantization& levels) {
  return levels.fp8 ? "quantize_fp8" : fmt::format("quantize_integers<{}>", type_code(levels.dtype));
}

std::string dequantize_code(const Quantization& levels) { return levels.fp8 ? "dequantize_fp8" : "dequantize_integer"; }

}  // namespace treadle::core::cuda
