#include "import/keras/module/layers/operations.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

// tf.keras writes a constant first argument as ["_CONSTANT_VALUE", -1, value, keywords].
Config constant_in(const Config& argument) {
  const Config entry = argument.at(0).is_list() ? argument.at(0) : argument;
  return entry.at(0).is_text() ? entry.at(2) : argument;
}

}  // namespace

Config setting(const Call& call, size_t position, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (Config found = call.argument(position, name)) return found;
  }
  return {};
}

Values operands(const Call& call, const std::vector<Config>& arguments) {
  DType dtype = DType::boolean;
  const auto widen = [&](DType other) {
    const auto order = [](DType d) { return std::pair(is_float(d), d == DType::boolean ? 0 : size_of(d)); };
    if (order(other) > order(dtype)) dtype = other;
  };
  Values values;
  for (const Config& argument : arguments) {
    const Flows tensors = call.tensors(argument);
    values.push_back(tensors.empty() ? nullptr : tensors[0].value);
    if (!tensors.empty()) widen(tensors[0].value->dtype());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    Config leaf = constant_in(arguments[i]);
    while (leaf.is_list()) leaf = leaf.at(0);
    if (values[i] != nullptr || is_float(dtype) || leaf.is_flag()) continue;
    if (!leaf.is_integer() || dtype == DType::boolean) dtype = leaf.is_integer() ? DType::i32 : DType::f32;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = values[i] != nullptr ? cast(call.b, values[i], dtype)
                                     : call.b.constant(constant_in(arguments[i]).tensor(dtype));
  }
  return values;
}

Value* operand(const Call& call, size_t position, std::initializer_list<const char*> names) {
  return operands(call, {setting(call, position, names)})[0];
}

Value* sizes_of(const Call& call, const Config& sizes, int64_t for_null) {
  const Flows whole = sizes.at(0).is_text() ? call.tensors(sizes) : Flows();
  if (!whole.empty()) return whole[0].value;
  Values parts;
  for (const Config& size : sizes.is_list() ? sizes.items() : std::vector{sizes}) {
    const Flows tensors = call.tensors(size);
    parts.push_back(tensors.empty() ? call.b.integer(size.integer(for_null)) : tensors[0].value);
  }
  return int_vector(call.b, parts);
}

DType dtype_of(const Config& name, DType fallback) {
  if (!name) return fallback;
  const std::optional<DType> dtype = find_dtype(name.text());
  if (!dtype) fail("the type {} is not supported", name.text());
  return *dtype;
}

Flows flows_of(const Values& values) {
  Flows flows;
  for (Value* value : values) flows.push_back({value});
  return flows;
}

}  // namespace treadle::core::keras
