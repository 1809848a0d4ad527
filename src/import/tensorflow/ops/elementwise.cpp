// Constants and functions of each element.

#include <cmath>

#include "import/tensorflow/converter.h"
#include "import/tensorflow/tensors.h"
#include "ops/checks.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

constexpr std::pair<std::string_view, std::string_view> kRenamed[] = {
    {"Rint", "Round"},           {"Inv", "Reciprocal"},        {"LogicalNot", "Not"},
    {"Invert", "Not"},           {"IsNan", "IsNaN"},           {"AddV2", "Add"},
    {"RealDiv", "Div"},          {"FloorMod", "Mod"},          {"Mod", "Fmod"},
    {"TruncateMod", "Fmod"},     {"Minimum", "Min"},           {"Maximum", "Max"},
    {"LogicalAnd", "And"},       {"BitwiseAnd", "And"},        {"LogicalOr", "Or"},
    {"BitwiseOr", "Or"},         {"BitwiseXor", "Xor"},        {"LeftShift", "ShiftLeft"},
    {"SelectV2", "Where"},       {"RightShift", "ShiftRight"}, {"BiasAddV1", "Add"},
    {"LessEqual", "LessOrEqual"}};

std::string_view own_name(const SourceNode& node) {
  for (const auto& [theirs, ours] : kRenamed)
    if (node.op == theirs) return ours;
  return node.op;
}

Value* same_op(Call& c) { return c.b.op(own_name(c.node), c.inputs()); }

Value* division(Call& c) { return c.b.op(own_name(c.node), {c.in(0), checked_divisor(c.b, c.in(1))}); }

Value* convert(Call& c) {
  const DType from = c.in(0)->dtype();
  const DType to = c.node.dtype("DstT");
  const bool rounds = is_float(from) && is_float(to) && from != to && size_of(to) <= size_of(from);
  require(!rounds || !c.node.flag("Truncate"), "a cast that truncates the mantissa is not supported");
  return cast(c.b, c.in(0), to);
}

Value* rounding(Call& c) { return is_float(c.in(0)->dtype()) ? same_op(c) : c.in(0); }

Value* one_minus(Builder& b, Value* x) { return sub(b, scalar_like(b, x, 1), x); }

Value* square(Builder& b, Value* x) { return mul(b, x, x); }

// `result`, but 0 wherever `operand` is 0.
Value* zero_with(Builder& b, Value* operand, Value* result) {
  Value* zero = scalar_like(b, operand, 0);
  return where(b, b.op("Equal", {operand, zero}), zero, result);
}

Value* truncated_quotient(Call& c) {
  Value* quotient = div(c.b, c.in(0), checked_divisor(c.b, c.in(1)));
  if (!is_float(quotient->dtype())) return quotient;
  return mul(c.b, c.b.op("Sign", {quotient}), c.b.op("Floor", {c.b.op("Abs", {quotient})}));
}

Value* sum_of_inputs(Call& c) {
  Value* sum = c.in(0);
  for (int i = 1; i < c.count(); ++i) sum = add(c.b, sum, c.in(i));
  return sum;
}

// Unlike SelectV2's, a vector of conditions chooses along the first axis.
Value* select(Call& c) {
  Value *condition = c.in(0), *x = c.in(1), *y = c.in(2);
  Value* ranked = x->type.has_rank() ? x : y;
  if (condition->type.has_rank() && ranked->type.has_rank()) {
    if (condition->rank() == 1) condition = along_axis(c.b, condition, ranked, 0);
  } else if (!condition->type.has_rank() || condition->rank() == 1) {
    Value* ones = fill(c.b, int_vector(c.b, {sub(c.b, rank_of(c.b, x), rank_of(c.b, condition))}), DType::i64, 1);
    condition = reshape(c.b, condition, int_vector(c.b, {shape_of(c.b, condition), ones}));
  }
  return where(c.b, condition, x, y);
}

Value* bitcast(Call& c) {
  const DType to = c.node.dtype("type");
  require(size_of(to) == size_of(c.in(0)->dtype()), "{} and {} differ in size", c.in(0)->dtype(), to);
  return c.b.op("BitCast", {c.in(0)}, {{"to", to}});
}

Value* bucketize(Call& c) {
  const Floats bounds = c.node.reals("boundaries");
  Value* edges = c.b.constant(Tensor::from_doubles(DType::f32, {std::ssize(bounds)}, bounds));
  Value* passed = c.b.op("LessOrEqual", {edges, unsqueeze(c.b, cast(c.b, c.in(0), DType::f32), {-1})});
  return reduce(c.b, "ReduceSum", cast(c.b, passed, DType::i32), {-1}, false);
}

Value* approximately_equal(Call& c) {
  Value* distance = c.b.op("Abs", {sub(c.b, c.in(0), c.in(1))});
  return c.b.op("Less", {distance, scalar_like(c.b, distance, c.node.real("tolerance", 1e-5))});
}

constexpr double kSeluAlpha = 1.6732632423543772, kSeluScale = 1.0507009873554805;

const ConverterRegistration kConverters{
    {"Const HostConst", [](Call& c) { return to_value(c.b, c.node.at("value").tensor()); }},
    {"Abs Neg Sign Reciprocal Inv Sqrt Rsqrt Exp Expm1 Log Log1p Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh "
     "Acosh Atanh Relu Sigmoid Softplus Softsign Elu LogicalNot Invert IsNan IsInf",
     same_op},
    {"Add AddV2 BiasAddV1 Sub Mul Pow Minimum Maximum Atan2 LogicalAnd "
     "LogicalOr BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift Equal Less LessEqual SelectV2",
     same_op},
    {"Div RealDiv FloorDiv FloorMod Mod TruncateMod", division},
    {"Floor Ceil Round Rint", rounding},
    {"Relu6", [](Call& c) { return c.b.op("Clip", {c.in(0)}, {{"alpha", 0.0}, {"beta", 6.0}}); }},
    {"LeakyRelu", [](Call& c) { return c.b.op("LeakyRelu", {c.in(0)}, {{"alpha", c.node.real("alpha", 0.2)}}); }},
    {"Selu", [](Call& c) { return c.b.op("Elu", {c.in(0)}, {{"alpha", kSeluAlpha}, {"beta", kSeluScale}}); }},
    {"Erfc", [](Call& c) { return one_minus(c.b, c.b.op("Erf", {c.in(0)})); }},
    {"Square", [](Call& c) { return square(c.b, c.in(0)); }},
    {"IsFinite",
     [](Call& c) { return c.b.op("Less", {c.b.op("Abs", {c.in(0)}), scalar_like(c.b, c.in(0), HUGE_VAL)}); }},
    {"Greater", [](Call& c) { return c.b.op("Less", {c.in(1), c.in(0)}); }},
    {"GreaterEqual", [](Call& c) { return c.b.op("LessOrEqual", {c.in(1), c.in(0)}); }},
    {"NotEqual", [](Call& c) { return c.b.op("Not", {c.b.op("Equal", c.inputs())}); }},
    {"ApproximateEqual", approximately_equal},
    {"SquaredDifference", [](Call& c) { return square(c.b, sub(c.b, c.in(0), c.in(1))); }},
    {"TruncateDiv", truncated_quotient},
    {"DivNoNan", [](Call& c) { return zero_with(c.b, c.in(1), div(c.b, c.in(0), c.in(1))); }},
    {"MulNoNan", [](Call& c) { return zero_with(c.b, c.in(1), mul(c.b, c.in(0), c.in(1))); }},
    {"Xdivy", [](Call& c) { return zero_with(c.b, c.in(0), div(c.b, c.in(0), c.in(1))); }},
    {"Xlogy", [](Call& c) { return zero_with(c.b, c.in(0), mul(c.b, c.in(0), c.b.op("Log", {c.in(1)}))); }},
    {"Xlog1py", [](Call& c) { return zero_with(c.b, c.in(0), mul(c.b, c.in(0), c.b.op("Log1p", {c.in(1)}))); }},
    {"AddN AccumulateNV2", sum_of_inputs},
    {"ClipByValue", [](Call& c) { return clamp(c.b, c.in(0), c.in(1), c.in(2)); }},
    {"Select", select},
    {"Cast", convert},
    {"Bitcast", bitcast},
    {"Bucketize", bucketize},
};

}  // namespace
}  // namespace treadle::core::tensorflow
