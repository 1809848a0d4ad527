#include "cpu/narrow/select.h"
#include "cpu/recurrent/narrow.h"
#include "ir/inference.h"
#include "lower/narrow_weights.h"
#include "lower/quantized.h"

namespace treadle::core::cpu {
namespace {

// With fewer recurrent weights in a direction, rounding h costs as much as the narrow weights save.
constexpr int64_t kMinWeights = 32768;

void infer_narrow(Inference& narrow) {
  const Type w(DType::f32, narrow.in(kRecurrentW).dims()), r(DType::f32, narrow.in(kRecurrentR).dims());
  std::vector<const Type*> inputs;
  for (int i = 0; i < narrow.input_count(); ++i) inputs.push_back(narrow.has(i) ? &narrow.in(i) : nullptr);
  inputs[kRecurrentW] = &w;
  inputs[kRecurrentR] = &r;
  Inference layer(narrow.node(), inputs);
  find_op(Cell::of(narrow.node()).op_name())->infer(layer);
  narrow.checks() = layer.checks();
  narrow.outputs() = layer.outputs();
}

// The scales and the zero points have an element for each row of the weights, and are empty for bfloat16.
const OpDef& narrow_op(Cell::Kind kind) {
  const auto define = [](Cell::Kind of) {
    Attrs attrs = Cell{.kind = of}.attrs();
    for (const char* name : {"w_scales", "w_zero_points", "r_scales", "r_zero_points"}) attrs.set({name, Floats{}});
    return OpDef{.name = kNarrowRecurrence,
                 .max_inputs = kRecurrentInputCount,
                 .attrs = attrs,
                 .infer = infer_narrow,
                 .code = static_cast<int>(of)};
  };
  static const OpDef ops[] = {define(Cell::Kind::LSTM), define(Cell::Kind::GRU), define(Cell::Kind::RNN)};
  return ops[static_cast<int>(kind)];
}

bool can_be_narrow(const Node& node) {
  if (!is_recurrent(node) || node.output()->dtype() != DType::f32) return false;
  for (const int input : {kRecurrentBias, kRecurrentPeephole, kRecurrentProjection, kRecurrentResetBias}) {
    if (node.input(input) && !node.input(input)->constant()) return false;
  }
  const std::optional<Shape> w = node.input(kRecurrentW)->type.fixed_shape();
  const std::optional<Shape> r = node.input(kRecurrentR)->type.fixed_shape();
  return w && r && w->count() > 0 && r->count(1, 3) >= kMinWeights &&
         std::max(w->back(), r->back()) <= lower::QuantizedGemm::kMaxDepth;
}

void replace_weights(Node& node, const Tensor& w, const Tensor& r, const Attrs& attrs) {
  Builder b(node);
  Values inputs = node.inputs();
  inputs[kRecurrentW] = b.constant(w);
  inputs[kRecurrentR] = b.constant(r);
  const Node& narrow = b.node(narrow_op(Cell::of(node).kind), inputs, attrs);
  for (int i = 0; i < node.output_count(); ++i) node.graph().replace(node.output(i), narrow.output(i));
  node.graph().erase(node);
}

std::optional<lower::NarrowWeights> integer_weights(const Value* value) {
  const Node* source = value->producer(op::Dequantize);
  auto weights = source && source->attrs.flag("rounds_input") ? lower::NarrowWeights::of(value) : std::nullopt;
  return weights && !weights->fp8 && weights->scale.shape[2] == 1 ? weights : std::nullopt;
}

Floats by_row(const lower::NarrowWeights& weights, const Tensor& parameter) {
  Floats numbers;
  for (int64_t direction = 0; direction < weights.values.shape[0]; ++direction) {
    for (int64_t row = 0; row < weights.values.shape[1]; ++row)
      numbers.push_back(parameter.get(direction / weights.block[0] * parameter.shape[1] + row / weights.block[1]));
  }
  return numbers;
}

}  // namespace

void quantize_recurrence(Node& node, const Routines& routines) {
  if (!can_be_narrow(node)) return;
  const auto w = integer_weights(node.input(kRecurrentW)), r = integer_weights(node.input(kRecurrentR));
  if (!w || !r || find_microkernel(routines, DType::i8) == nullptr) return;
  Attrs attrs = node.attrs;
  attrs.set({"w_scales", by_row(*w, w->scale)}).set({"w_zero_points", by_row(*w, w->zero_point)});
  attrs.set({"r_scales", by_row(*r, r->scale)}).set({"r_zero_points", by_row(*r, r->zero_point)});
  replace_weights(node, w->values, r->values, attrs);
}

void round_recurrence(Node& node, const Routines& routines) {
  if (!can_be_narrow(node) || find_microkernel(routines, DType::bf16) == nullptr) return;
  const Tensor *w = node.input(kRecurrentW)->constant(), *r = node.input(kRecurrentR)->constant();
  if (w && r) replace_weights(node, to_bfloat(*w), to_bfloat(*r), node.attrs);
}

}  // namespace treadle::core::cpu
