// TensorFlow 2.0 to 2.3 saved each plain op as a layer that holds its node, in protobuf's JSON.

#include "base/text_file.h"
#include "import/keras/module/layers/operations.h"
#include "import/tensorflow/single_op.h"
#include "import/tensorflow/tensors.h"

namespace treadle::core::keras {
namespace {

// That JSON has 64-bit integers as strings.
int64_t integer_of(const Config& value) {
  if (!value.is_text()) return value.wide_integer();
  const std::optional<int64_t> number = parse_integer(value.text());
  require(number.has_value(), "expected an integer, found '{}'", value.text());
  return *number;
}

// And bytes in base 64.
std::string bytes_of(const Config& value) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : value.text()) {
    if (digit == '=') break;
    require(kDigits.find(digit) != std::string_view::npos, "'{}' is not base 64", value.text());
    bits = bits << 6 | static_cast<uint32_t>(kDigits.find(digit));
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

Attrs attrs_of(const Config& entries) {
  Attrs attrs;
  for (const std::string& name : entries.keys()) {
    const Config value = entries[name];
    Ints ints;
    for (const Config& item : value["list"]["i"].items()) ints.push_back(integer_of(item));
    if (value["type"]) attrs.set({name, tensorflow::dtype_number(value["type"].text())});
    if (value["i"]) attrs.set({name, integer_of(value["i"])});
    if (value["b"]) attrs.set({name, value["b"].flag()});
    if (value["f"]) attrs.set({name, value["f"].real()});
    if (value["s"]) attrs.set({name, bytes_of(value["s"])});
    if (value["list"]["f"]) attrs.set({name, value["list"]["f"].tensor(DType::f64).doubles()});
    if (!ints.empty()) attrs.set({name, ints});
  }
  return attrs;
}

// A constant is saved without its dtype. Floats are written with a point; integers are data only in an op on them.
DType constant_dtype(const Config& constant, const Attrs& attrs) {
  Config leaf = constant;
  while (leaf.is_list()) leaf = leaf.at(0);
  if (leaf.is_flag()) return DType::boolean;
  const bool has_integers = !leaf || leaf.is_integer();
  const Attr* type = attrs.find("T") != nullptr ? attrs.find("T") : attrs.find("Tparams");
  if (type != nullptr) {
    const DType dtype = tensorflow::to_dtype(static_cast<int>(attrs.integer(type->name)));
    if (has_integers ? is_integer(dtype) : is_float(dtype)) return dtype;
  }
  return has_integers ? DType::i32 : DType::f32;
}

Flows tensorflow_op(const Call& call) {
  const Config node = call["node_def"], constants = call["constants"];
  const Attrs attrs = attrs_of(node["attr"]);
  Values inputs;
  auto tensor = call.inputs.begin();
  for (size_t i = 0; i < call.inputs.size() + constants.size(); ++i) {
    const Config constant = constants[std::to_string(i)];
    require(constant || tensor != call.inputs.end(), "input {} is missing", i);
    inputs.push_back(constant ? call.b.constant(constant.tensor(constant_dtype(constant, attrs))) : tensor++->value);
  }
  const std::string op = node["op"].text();
  if (op == "Identity" || op == "StopGradient" || op == "EnsureShape") return {{call.input()}};
  return flows_of(tensorflow::convert_op(call.b, op, inputs, attrs));
}

const LayerRegistration kLayers{{{"TensorFlowOpLayer"}, tensorflow_op}};

}  // namespace
}  // namespace treadle::core::keras
