#include <cmath>
#include <numbers>

#include "export/writer.h"
#include "import/onnx/element_type.h"
#include "ir/formula.h"
#include "ops/compose.h"
#include "ops/math.h"

namespace treadle::core::onnx {
namespace {

Texts export_unary(Writer& w, Builder& b, const Activation& f, Value* x) {
  const std::string name(op_name(f.function));
  const auto bound = [&](double limit) { return std::isinf(limit) ? "" : w(scalar_like(b, x, limit)); };
  const auto scaled = [&](Value* y, double factor) { return factor == 1 ? y : mul(b, y, factor); };
  switch (f.function) {
    case Unary::Linear: return {w(add(b, scaled(x, f.alpha), f.beta))};
    case Unary::LeakyRelu:
    case Unary::ThresholdedRelu: return w.emit(name, {w(x)}, {{"alpha", f.alpha}});
    case Unary::Clip: return w.emit(name, {w(x), bound(f.alpha), bound(f.beta)});
    case Unary::HardSigmoid: return w.emit(name, {w(x)}, {{"alpha", f.alpha}, {"beta", f.beta}});
    case Unary::HardSwish: return {w(mul(b, x, b.op("HardSigmoid", {x}, {{"alpha", f.alpha}, {"beta", f.beta}})))};
    case Unary::Swish: return {w(mul(b, x, b.op("Sigmoid", {scaled(x, f.alpha)})))};
    case Unary::ScaledTanh: return {w(scaled(b.op("Tanh", {scaled(x, f.beta)}), f.alpha))};
    case Unary::Elu:
      return f.beta == 1 ? w.emit(name, {w(x)}, {{"alpha", f.alpha}})
                         : w.emit("Selu", {w(x)}, {{"alpha", f.alpha}, {"gamma", f.beta}});
    case Unary::GeluTanh: return w.emit("Gelu", {w(x)}, {{"approximate", "tanh"}});
    case Unary::Rsqrt: return {w(b.op("Reciprocal", {b.op("Sqrt", {x})}))};
    case Unary::Expm1: return {w(sub(b, b.op("Exp", {x}), 1))};
    case Unary::Log1p: return {w(b.op("Log", {add(b, x, 1)}))};
    case Unary::Not: return w.emit(x->dtype() == DType::boolean ? name : "Bitwise" + name, {w(x)});
    default: return w.emit(name, {w(x)});
  }
}

Value* atan2(Builder& b, Value* y, Value* x) {
  const auto is_negative = [&](Value* value) { return b.op("Less", {value, scalar_like(b, value, 0)}); };
  Value* angle = b.op("Atan", {div(b, y, x)});
  angle = where(b, b.op("Equal", {y, scalar_like(b, y, 0)}), scalar_like(b, y, 0), angle);
  Value* turn = where(b, is_negative(y), scalar_like(b, y, -std::numbers::pi), scalar_like(b, y, std::numbers::pi));
  return where(b, is_negative(x), add(b, angle, turn), angle);
}

Texts export_binary(Writer& w, Builder& b, Binary function, Value* x, Value* y) {
  const std::string name(op_name(function));
  const bool floats = is_float(x->dtype()), bools = x->dtype() == DType::boolean;
  const auto as = [&](const std::string& op, const Attrs& attrs = {}) { return w.emit(op, {w(x), w(y)}, attrs); };
  switch (function) {
    case Binary::FloorDiv:
      return {w(floats ? b.op("Floor", {div(b, x, y)}) : div(b, sub(b, x, b.op("Mod", {x, y})), y))};
    case Binary::Mod: return floats ? Texts{w(sub(b, x, mul(b, b.op("FloorDiv", {x, y}), y)))} : as(name);
    case Binary::Fmod: return as("Mod", {{"fmod", 1}});
    case Binary::Atan2: return {w(atan2(b, x, y))};
    case Binary::Min: return as(bools ? "And" : name);
    case Binary::Max: return as(bools ? "Or" : name);
    case Binary::And:
    case Binary::Or:
    case Binary::Xor: return as(bools ? name : "Bitwise" + name);
    case Binary::ShiftLeft:
    case Binary::ShiftRight:
      require(is_unsigned(x->dtype()), "the standard shifts only unsigned integers");
      return as("BitShift", {{"direction", function == Binary::ShiftLeft ? "LEFT" : "RIGHT"}});
    default: return as(name);
  }
}

Texts export_where(Writer& w, Builder& b, Node& n) {
  if (n.output()->dtype() != DType::boolean) return w.emit("Where", w(n.inputs()));
  // Few runtimes select among bools.
  return {w(b.op("Or", {b.op("And", {n.input(0), n.input(1)}), b.op("And", {b.op("Not", {n.input(0)}), n.input(2)})}))};
}

Texts export_cast(Writer& w, Builder&, Node& n) {
  return w.emit("Cast", w(n.inputs()), {{"to", element_type(n.output()->dtype()).number}});
}

// Each formula as arithmetic on vectors of one element.
Texts export_sizes(Writer& w, Builder& b, Node& n) {
  using enum formula_code::Instruction;
  const Ints &code = n.attrs.ints("formulas"), &axes = n.attrs.ints("axes");
  const auto emit = [&](const char* op, const Texts& inputs) { return w.emit(op, inputs)[0]; };
  const auto number = [&](int64_t value) { return w(b.ints({value})); };
  Texts stack;
  for (size_t i = 0; i < code.size(); ++i) {
    if (code[i] == kConstant) {
      stack.push_back(number(code[++i]));
    } else if (code[i] == kVariable) {
      const int64_t axis = axes[code[++i]];
      const Attrs range{{"start", axis}, {"end", axis == -1 ? kMaxRank : axis + 1}};
      stack.push_back(w.emit("Shape", {w(n.input(code[i]))}, range)[0]);
    } else {
      const std::string y = stack.back();
      stack.pop_back();
      std::string& x = stack.back();
      if (code[i] == kFloorDiv)
        x = emit("Div", {emit("Sub", {x, emit("Mod", {x, y})}), y});
      else if (code[i] == kBroadcast)
        x = emit("Where", {emit("Equal", {x, number(1)}), y, x});
      else
        x = emit(code[i] == kAdd ? "Add" : code[i] == kMultiply ? "Mul" : code[i] == kMin ? "Min" : "Max", {x, y});
    }
  }
  std::string sizes = stack.size() == 1 ? stack[0] : w.emit("Concat", stack, {{"axis", 0}})[0];
  if (n.output()->rank() != 1) sizes = emit("Reshape", {sizes, w(b.ints(n.attrs.ints("shape")))});
  const DType dtype = n.output()->dtype();
  return dtype == DType::i64 ? Texts{sizes} : w.emit("Cast", {sizes}, {{"to", element_type(dtype).number}});
}

const ExporterRegistration kExporters{{"Where", export_where}, {"Cast", export_cast}, {"Sizes", export_sizes}};

}  // namespace

Texts export_elementwise(Writer& w, Builder& b, Node& node) {
  if (const std::optional<Activation> function = as_unary(node)) return export_unary(w, b, *function, node.input(0));
  return export_binary(w, b, as_binary(node).value(), node.input(0), node.input(1));
}

}  // namespace treadle::core::onnx
