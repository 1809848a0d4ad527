// Quantisation, as QuantizeLinear and DequantizeLinear wherever this opset has them.
#include "ops/quantize.h"

#include <algorithm>

#include "export/writer.h"
#include "ops/compose.h"

namespace treadle::core::onnx {
namespace {

constexpr int kFloat8E4M3FN = 17;

// The scale and the zero point as scalars, or as vectors along `axis`.
struct Parameters {
  Value *scale, *zero_point;
  int64_t axis = 0;
};

std::optional<Parameters> parameters_of(Builder& b, const Node& n) {
  Value *x = n.input(kQuantizeX), *scale = n.input(kQuantizeScale), *zero_point = n.input(kQuantizeZeroPoint);
  const Attr* ties_up = n.attrs.find("ties_up");
  if (ties_up && n.attrs.flag("ties_up")) return std::nullopt;
  if (is_per_tensor(n)) return Parameters{reshape(b, scale, Ints{}), reshape(b, zero_point, Ints{})};
  if (size_of(zero_point->dtype()) != 1 || scale->dtype() == DType::f64 || !x->type.has_rank()) return std::nullopt;
  std::optional<int> axis;
  for (const Value* parameter : {scale, zero_point}) {
    const std::optional<Shape> shape = parameter->type.fixed_shape();
    if (!shape || shape->rank() > x->rank()) return std::nullopt;
    for (int own = 0; own < shape->rank(); ++own) {
      const int along = own + x->rank() - shape->rank();
      if ((*shape)[own] == 1) continue;
      if (axis.value_or(along) != along || x->dims()[along] != (*shape)[own]) return std::nullopt;
      axis = along;
    }
  }
  const auto vector = [&](Value* parameter) {
    return expand(b, reshape(b, parameter, Ints{-1}), b.ints({x->dims()[axis.value()].value()}));
  };
  return Parameters{vector(scale), vector(zero_point), axis.value()};
}

// The file types fp8 codes as floats, which only DequantizeLinear can then read.
bool has_typed_codes(Builder& b, const Value* codes) {
  const auto reads_codes = [&](const Node* user) {
    return user->is(op::Dequantize) && user->attrs.flag("fp8") && parameters_of(b, *user);
  };
  const Node* source = codes->producer(op::Quantize);
  return source && source->attrs.flag("fp8") && parameters_of(b, *source) && !codes->is_result() &&
         std::ranges::all_of(codes->users(), reads_codes);
}

Texts export_decomposed(Writer& w, Builder& b, Node& n) { return w(n.op().decompose(b, n)); }

Texts export_conversion(Writer& w, Builder& b, Node& n) {
  Value* x = n.input(kQuantizeX);
  const std::string name = n.is(op::Quantize) ? "QuantizeLinear" : "DequantizeLinear";
  const std::optional<Parameters> parameters = parameters_of(b, n);
  if (!parameters) return export_decomposed(w, b, n);
  const Attrs attrs = parameters->scale->rank() == 0 ? Attrs{} : Attrs{{"axis", parameters->axis}};
  if (!n.attrs.flag("fp8")) return w.emit(name, w({x, parameters->scale, parameters->zero_point}), attrs);

  const bool is_weights = n.is(op::Dequantize) && x->constant();
  if (!is_weights && !has_typed_codes(b, n.is(op::Quantize) ? n.output() : x)) return export_decomposed(w, b, n);
  const std::string zeros = w.typed_constant(Tensor(DType::u8, *parameters->scale->type.fixed_shape()), kFloat8E4M3FN);
  const std::string input = is_weights ? w.typed_constant(*x->constant(), kFloat8E4M3FN) : w(x);
  return w.emit(name, {input, w(parameters->scale), zeros}, attrs);
}

Texts export_dynamic(Writer& w, Builder&, Node& n) { return w.emit("DynamicQuantizeLinear", w(n.inputs()), {}, 3); }

const ExporterRegistration kExporters{
    {op::Quantize, export_conversion},
    {op::Dequantize, export_conversion},
    {op::DynamicQuantize, export_dynamic},
    {op::Unpack, export_decomposed},
};

}  // namespace
}  // namespace treadle::core::onnx
