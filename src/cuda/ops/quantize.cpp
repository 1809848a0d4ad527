#include "cuda/ops/quantize.h"

#include <map>
#include <mutex>
#include <ranges>

#include "cuda/mma_traits.h"
#include "cuda/ops/quantize.cuh"
#include "cuda/ops/walk.h"
#include "cuda/registry.h"
#include "ir/inference.h"
#include "lower/attention.h"
#include "lower/ops.h"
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

// The op with one more attribute, "levels".
const OpDef& with_levels(const OpDef& op) {
  static std::mutex mutex;
  static std::map<const OpDef*, OpDef> ops;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = ops.try_emplace(&op, op);
  if (is_new) entry->second.attrs.set(levels_attr({}));
  return entry->second;
}

bool can_store_bytes(const Node& node) {
  if (!node.is(lower::FusedConv::kOp)) return node.is(lower::FusedAttention::kOp);
  const lower::FusedConv conv = lower::FusedConv::of(node);
  const Shape& weights = node.input(lower::kGemmWeights)->constant()->shape;
  return conv.pool[0] * conv.pool[1] == 1 && (conv.groups == 1 || (weights[0] == conv.groups && weights[3] == 1));
}

// Makes the node whose output alone reaches this Quantize store bytes. False if there is none that can.
bool join_producer(Node& quantize) {
  const auto is_passed = [](const Node& step) {
    return step.op().has(kView) || (step.is(op::Cast) && is_float(step.input(0)->dtype()));
  };
  std::vector<Node*> path;  // last first
  for (const Value* x = quantize.input(kQuantizeX); path.empty() || is_passed(*path.back());
       x = path.back()->input(0)) {
    if (!x->producer() || x->is_result() || lower::data_uses(x) != 1) return false;
    path.push_back(x->producer());
  }
  Node& producer = *path.back();
  const std::optional<Quantization> levels = Quantization::of(quantize);
  if (!levels || !can_store_bytes(producer)) return false;
  const Attrs attrs = Attrs(producer.attrs).set({"to", levels->dtype}).set(levels_attr(levels));
  Graph& graph = quantize.graph();
  graph.replace(producer.output(),
                Builder(producer).node(with_levels(producer.op()), producer.inputs(), attrs).output());
  for (Node* step : std::views::reverse(path)) {
    if (step->is(op::Cast)) graph.replace(step->output(), step->input(0));
    if (step->op().has(kView)) infer(*step);
  }
  graph.replace(quantize.output(), quantize.input(kQuantizeX));
  return true;
}

void lower_quantize(Node& node) {
  static const OpDef op{.name = kQuantizeNarrow, .attrs = {levels_attr({})}, .infer = infer_quantize_narrow};
  if (!node.is(op::Quantize) || join_producer(node)) return;
  const Node* cast = node.input(kQuantizeX)->producer(op::Cast);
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
                                     [](Graph& graph, Target&) { lower::rewrite_nodes(graph, lower_quantize); });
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

std::optional<Quantization> output_levels(const Node& node) {
  return node.attrs.find("levels") ? levels_of(node.attrs) : std::nullopt;
}

ByteScale byte_scale(const Quantization& levels) {
  return {levels.scale, 1 / levels.scale, static_cast<float>(levels.zero_point)};
}

std::string quantize_code(const Quantization& levels) {
  return levels.fp8 ? "quantize_fp8" : fmt::format("quantize_integers<{}>", type_code(levels.dtype));
}

std::string dequantize_code(const Quantization& levels) { return levels.fp8 ? "dequantize_fp8" : "dequantize_integer"; }

}  // namespace treadle::core::cuda
