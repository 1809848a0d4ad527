// Constants, and tensors that hold sizes.
#include "ops/sizes.h"

#include <algorithm>

#include "ir/formula.h"
#include "ir/inference.h"
#include "ir/operands.h"

namespace treadle::core {
namespace {

void infer_const(Inference& c) {
  const Tensor& value = c.attrs().tensor("value");
  require(static_cast<bool>(value), "a constant has no value");
  c.set(Type::of_constant(value));
}

void infer_shape(Inference& c) {
  const Type& x = c.in(0);
  Type type(DType::i64, {x.has_rank() ? Dim(x.rank()) : Inference::fresh()});
  type.contents = x.shape;
  c.set(type);
}

void run_shape(Operands& o) { std::copy(o.in(0).shape.begin(), o.in(0).shape.end(), o.out().as<int64_t>()); }

void infer_sizes(Inference& c) {
  const Ints& axes = c.attrs().ints("axes");
  require(std::ssize(axes) == c.input_count(), "there are {} axes for {} inputs", axes.size(), c.input_count());
  const Shape shape(c.attrs().ints("shape"));
  Type type(c.attrs().dtype("dtype"), to_dims(shape));
  checked_bytes(type.dtype, shape);
  Dims variables;
  for (int i = 0; i < c.input_count(); ++i)
    variables.push_back(c.in(i).has_rank() ? c.in(i).dim(axes[i]) : Inference::fresh());
  type.contents = decode_formulas(c.attrs().ints("formulas"), variables);
  require(std::ssize(*type.contents) == shape.count(), "there are {} formulas for the shape {}", type.contents->size(),
          shape);
  c.set(type);
}

void run_sizes(Operands& o) {
  Dims variables;
  for (int i = 0; i < o.input_count(); ++i)
    variables.emplace_back(o.in(i).shape[normalize_axis(o.attrs().ints("axes")[i], o.in(i).rank())]);
  int64_t index = 0;
  for (const Dim& size : decode_formulas(o.attrs().ints("formulas"), variables)) o.out().set_int(index++, size.value());
}

const OpRegistration kOps{
    {.name = "Const", .min_inputs = 0, .max_inputs = 0, .attrs = {{"value", Tensor()}}, .infer = infer_const},
    {.name = "Identity", .traits = kView, .infer = [](Inference& c) { c.set(c.in(0)); }},
    // Shape(x) is int64[rank].
    {.name = "Shape", .traits = kShapeOnly, .infer = infer_shape, .reference = run_shape},
    // Sizes(x...) is what arithmetic on shapes folds to: each element is a formula (ir/formula.h) whose variable i
    // is the size of input i along axes[i].
    {.name = "Sizes",
     .min_inputs = 0,
     .max_inputs = kVariadic,
     .attrs = {{"axes", Ints()}, {"formulas", Ints()}, {"shape", Ints()}, {"dtype", DType::i64}},
     .traits = kShapeOnly,
     .infer = infer_sizes,
     .reference = run_sizes},
};

}  // namespace

void SymbolOrigins::note(Value* value) {
  if (!value->type.has_rank() || value->type.is_list) return;
  for (int axis = 0; axis < value->rank(); ++axis)
    if (const std::optional<int64_t> id = value->dims()[axis].symbol_id()) origins_.emplace(*id, Origin{value, axis});
}

const SymbolOrigins::Origin* SymbolOrigins::find(const Dim& symbol) const {
  const auto found = origins_.find(*symbol.symbol_id());
  return found == origins_.end() ? nullptr : &found->second;
}

Value* sizes_like(Builder& builder, const Type& type, const SymbolOrigins& origins) {
  Dims symbols;
  Values inputs;
  Ints axes, formulas;
  const VariableOf variable = [&](const Dim& symbol) -> std::optional<int64_t> {
    const int64_t number = std::find(symbols.begin(), symbols.end(), symbol) - symbols.begin();
    if (number < std::ssize(symbols)) return number;
    const SymbolOrigins::Origin* origin = origins.find(symbol);
    if (!origin) return std::nullopt;
    symbols.push_back(symbol);
    inputs.push_back(origin->value);
    axes.push_back(origin->axis);
    return number;
  };
  for (const Dim& element : type.contents.value())
    if (!encode_formula(element, variable, formulas)) return nullptr;
  return builder.op(
      "Sizes", inputs,
      {{"axes", axes}, {"formulas", formulas}, {"shape", to_ints(type.dims()).value()}, {"dtype", type.dtype}});
}

}  // namespace treadle::core
