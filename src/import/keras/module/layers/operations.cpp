// Functions applied straight to a model's tensors, as in `x[:, -1] * 2`. Keras 3 saves them as operations, with their
// settings in the configuration, and tf.keras as TFOpLambda layers, with theirs among the arguments.

#include "import/keras/module/layers/operations.h"

#include <algorithm>

#include "import/keras/module/layers/activation.h"
#include "import/keras/module/layers/normalization.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

// The operation that a call is of, by the name under which it is registered.
template <class Table>
const typename Table::mapped_type& entry_of(const Table& table, const Call& call) {
  return table.at(operation_name(call.layer));
}

template <class Table>
std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  for (const auto& entry : table) names.push_back(entry.first);
  return names;
}

Values two_operands(const Call& call) {
  return operands(call, {setting(call, 0, {"x1", "x"}), setting(call, 1, {"x2", "y", "b", "other"})});
}

Value* as_float(Builder& b, Value* x) { return is_float(x->dtype()) ? x : cast(b, x, DType::f32); }

struct BinaryForm {
  enum Kind : uint8_t { plain, swapped, negated, of_floats, of_bools };
  const char* op;
  Kind kind = plain;
};

const std::map<std::string, BinaryForm> kBinary{
    {"add", {"Add"}},
    {"subtract", {"Sub"}},
    {"multiply", {"Mul"}},
    {"divide", {"Div", BinaryForm::of_floats}},
    {"truedivide", {"Div", BinaryForm::of_floats}},
    {"truediv", {"Div", BinaryForm::of_floats}},
    {"floordivide", {"FloorDiv"}},
    {"floordiv", {"FloorDiv"}},
    {"mod", {"Mod"}},
    {"floormod", {"Mod"}},
    {"power", {"Pow"}},
    {"pow", {"Pow"}},
    {"maximum", {"Max"}},
    {"minimum", {"Min"}},
    {"equal", {"Equal"}},
    {"eq", {"Equal"}},
    {"notequal", {"Equal", BinaryForm::negated}},
    {"ne", {"Equal", BinaryForm::negated}},
    {"less", {"Less"}},
    {"lessequal", {"LessOrEqual"}},
    {"greater", {"Less", BinaryForm::swapped}},
    {"greaterequal", {"LessOrEqual", BinaryForm::swapped}},
    {"logicaland", {"And", BinaryForm::of_bools}},
    {"logicalor", {"Or", BinaryForm::of_bools}},
    {"logicalxor", {"Xor", BinaryForm::of_bools}},
};

Flows binary(const Call& call) {
  const auto [op, kind] = entry_of(kBinary, call);
  Values values = two_operands(call);
  if (kind == BinaryForm::swapped) std::swap(values[0], values[1]);
  for (Value*& value : values) {
    if (kind == BinaryForm::of_floats) value = as_float(call.b, value);
    if (kind == BinaryForm::of_bools) value = cast(call.b, value, DType::boolean);
  }
  Value* y = call.b.op(op, values);
  return {{kind == BinaryForm::negated ? call.b.op("Not", {y}) : y}};
}

const std::map<std::string, const char*> kUnary{
    {"abs", "Abs"},           {"absolute", "Abs"},
    {"negative", "Neg"},      {"sign", "Sign"},
    {"floor", "Floor"},       {"ceil", "Ceil"},
    {"sqrt", "Sqrt"},         {"rsqrt", "Rsqrt"},
    {"exp", "Exp"},           {"expm1", "Expm1"},
    {"log", "Log"},           {"log1p", "Log1p"},
    {"erf", "Erf"},           {"sin", "Sin"},
    {"cos", "Cos"},           {"reciprocal", "Reciprocal"},
    {"logicalnot", "Not"},    {"stopgradient", "Identity"},
    {"identity", "Identity"}, {"ensureshape", "Identity"},
    {"copy", "Identity"},     {"tan", "Tan"},
    {"sinh", "Sinh"},         {"cosh", "Cosh"},
    {"asin", "Asin"},         {"arcsin", "Asin"},
    {"acos", "Acos"},         {"arccos", "Acos"},
    {"atan", "Atan"},         {"arctan", "Atan"},
    {"asinh", "Asinh"},       {"arcsinh", "Asinh"},
    {"acosh", "Acosh"},       {"arccosh", "Acosh"},
    {"atanh", "Atanh"},       {"arctanh", "Atanh"},
    {"isnan", "IsNaN"},       {"isinf", "IsInf"},
};

Flows unary(const Call& call) {
  const std::string_view op = entry_of(kUnary, call);
  return {{call.b.op(op, {op == "Not" ? cast(call.b, call.input(), DType::boolean) : call.input()})}};
}

Flows square(const Call& call) { return {{mul(call.b, call.input(), call.input())}}; }
Flows function(const Call& call) { return {{apply_function(call, call.input(), operation_name(call.layer))}}; }

Flows silu(const Call& call) {
  const double beta = call.arguments.keywords["beta"].real(1);
  if (beta == 1) return function(call);
  return {{mul(call.b, call.input(), call.b.op("Sigmoid", {mul(call.b, call.input(), beta)}))}};
}

Flows gelu(const Call& call) {
  return {{call.b.op(setting(call, 1, {"approximate"}).flag() ? "GeluTanh" : "Gelu", {call.input()})}};
}

Flows leaky_relu(const Call& call) {
  return {
      {apply_unary(call.b, call.input(), {Unary::LeakyRelu, setting(call, 1, {"negative_slope", "alpha"}).real(0.2)})}};
}

Flows softmax(const Call& call) {
  const std::string_view op = operation_name(call.layer) == "softmax" ? "Softmax" : "LogSoftmax";
  return {{call.b.op(op, {call.input()}, {{"axis", setting(call, 1, {"axis"}).integer(-1)}})}};
}

Flows clip(const Call& call) {
  const Values values = operands(call, {call.argument(0, "x"), setting(call, 1, {"x_min", "clip_value_min"}),
                                        setting(call, 2, {"x_max", "clip_value_max"})});
  return {{clamp(call.b, values[0], values[1], values[2])}};
}

Flows select(const Call& call) {
  const Values values = operands(call, {setting(call, 1, {"x1", "x"}), setting(call, 2, {"x2", "y"})});
  return {{where(call.b, cast(call.b, call.input(), DType::boolean), values[0], values[1])}};
}

Flows matmul(const Call& call) {
  Values values = two_operands(call);
  const Config& given = call.arguments.keywords;
  if (given["transpose_a"].flag() || given["adjoint_a"].flag()) values[0] = swap_axes(call.b, values[0], -1, -2);
  if (given["transpose_b"].flag() || given["adjoint_b"].flag()) values[1] = swap_axes(call.b, values[1], -1, -2);
  return {{call.b.op("MatMul", values)}};
}

const std::map<std::string, const char*> kReductions{
    {"sum", "ReduceSum"},         {"mean", "ReduceMean"},     {"max", "ReduceMax"},       {"min", "ReduceMin"},
    {"prod", "ReduceProd"},       {"any", "ReduceMax"},       {"all", "ReduceMin"},       {"reducesum", "ReduceSum"},
    {"reducemean", "ReduceMean"}, {"reducemax", "ReduceMax"}, {"reducemin", "ReduceMin"}, {"reduceprod", "ReduceProd"},
    {"reduceany", "ReduceMax"},   {"reduceall", "ReduceMin"}, {"amax", "ReduceMax"},      {"amin", "ReduceMin"},
};

Flows reduction(const Call& call) {
  const std::string name = operation_name(call.layer);
  Value* x = name.ends_with("any") || name.ends_with("all") ? cast(call.b, call.input(), DType::boolean) : call.input();
  if (name == "mean") x = as_float(call.b, x);
  const Config axes = setting(call, 1, {"axis"});
  Value* y = call.b.op(entry_of(kReductions, call), {x, axes ? call.b.ints(axes.ints()) : nullptr},
                       {{"keep_dims", setting(call, 2, {"keepdims"}).flag()}});
  if (!call["initial"]) return {{y}};
  return {{call.b.op(name.ends_with("max") ? "Max" : "Min", {y, scalar_like(call.b, y, call["initial"].real())})}};
}

Flows arg_extreme(const Call& call) {
  const bool is_keras3 = call.version().major >= 3;
  const Config axis = setting(call, 1, {"axis"});
  require(axis || !is_keras3, "it needs an axis");
  Value* y = call.b.op(operation_name(call.layer) == "argmax" ? op::ArgMax : op::ArgMin, {call.input()},
                       {{"axis", axis.integer(0)}, {"keep_dims", call["keepdims"].flag()}});
  const bool is_int32 = is_keras3 || call.arguments.keywords["output_type"].text("") == "int32";
  return {{is_int32 ? cast(call.b, y, DType::i32) : y}};
}

Flows normalize(const Call& call) {
  require(call["order"].integer(2) == 2, "only order 2 is supported");
  const double epsilon = setting(call, 2, {"epsilon"}).real(call.version().major >= 3 ? 1e-7 : 1e-12);
  const double least = call.version().major >= 3 ? epsilon * epsilon : epsilon;
  return {{l2_normalize(call.b, call.input(), setting(call, 1, {"axis"}).ints(), least)}};
}

DType dtype_setting(const Call& call) { return dtype_of(setting(call, 1, {"dtype"}), call.input()->dtype()); }

Flows convert(const Call& call) { return {{cast(call.b, call.input(), dtype_setting(call))}}; }

Flows constant_like(const Call& call) {
  const double value = operation_name(call.layer) == "oneslike" ? 1 : 0;
  return {{fill(call.b, shape_of(call.b, call.input()), dtype_setting(call), value)}};
}

const LayerRegistration kLayers{
    {names_in(kBinary), binary},
    {names_in(kUnary), unary},
    {names_in(kReductions), reduction},
    {{"square"}, square},
    {{"relu", "relu6", "sigmoid", "tanh", "softplus", "softsign", "selu", "hardsigmoid", "hardsilu", "logsigmoid"},
     function},
    {{"silu", "swish"}, silu},
    {{"gelu"}, gelu},
    {{"leakyrelu"}, leaky_relu},
    {{"softmax", "logsoftmax"}, softmax},
    {{"clip", "clipbyvalue"}, clip},
    {{"where"}, select},
    {{"matmul"}, matmul},
    {{"argmax", "argmin"}, arg_extreme},
    {{"normalize", "l2normalize"}, normalize},
    {{"cast", "converttotensor"}, convert},
    {{"oneslike", "zeroslike"}, constant_like},
};

}  // namespace
}  // namespace treadle::core::keras
