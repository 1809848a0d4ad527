#include "import/keras/module/layers/activation.h"

#include <cmath>

#include "import/selu.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

std::optional<Activation> find_activation(const std::string& name, const Version& version) {
  static const std::map<std::string, Activation> kActivations{
      {"linear", {}},
      {"relu", {Unary::Relu}},
      {"relu6", {Unary::Clip, 0, 6}},
      {"leakyrelu", {Unary::LeakyRelu, 0.2}},
      {"elu", {Unary::Elu, 1, 1}},
      {"celu", {Unary::Elu, 1, 1}},
      {"selu", kSelu},
      {"sigmoid", {Unary::Sigmoid}},
      {"hardsigmoid", {Unary::HardSigmoid, 1.0 / 6, 0.5}},
      {"sparsesigmoid", {Unary::HardSigmoid, 0.5, 0.5}},
      {"tanh", {Unary::Tanh}},
      {"hardtanh", {Unary::Clip, -1, 1}},
      {"softplus", {Unary::Softplus}},
      {"softsign", {Unary::Softsign}},
      {"swish", {Unary::Swish}},
      {"silu", {Unary::Swish}},
      {"hardswish", {Unary::HardSwish, 1.0 / 6, 0.5}},
      {"hardsilu", {Unary::HardSwish, 1.0 / 6, 0.5}},
      {"gelu", {Unary::Gelu}},
      {"mish", {Unary::Mish}},
      {"exponential", {Unary::Exp}},
  };
  if (name == "hardsigmoid" && version.major < 3) return Activation{Unary::HardSigmoid, 0.2, 0.5};
  // Before Keras had it, "gelu" was a user's own function, as often as not the approximation.
  if (name == "gelu" && !version.at_least(2, 4)) return std::nullopt;
  const auto found = kActivations.find(name);
  return found == kActivations.end() ? std::nullopt : std::optional(found->second);
}

// The function's name without underscores, and as the file spells it.
std::pair<std::string, std::string> function_name(const Config& activation) {
  const std::string name = activation.is_object() ? activation["config"].text() : activation.text("linear");
  // A function with no module is the user's own, whatever its name.
  const std::string module = activation.is_object() ? activation["module"].text("") : "keras";
  const bool is_standard =
      module.starts_with("keras") || module.starts_with("tf_keras") || module.starts_with("tensorflow");
  std::string plain = is_standard ? name : "";
  if (plain.ends_with("_v2")) plain.resize(plain.size() - 3);  // tf.nn.softmax
  std::erase(plain, '_');
  return {plain, name};
}

[[noreturn]] void refuse_activation(const std::string& name) {
  fail("the activation '{}' is not supported; if it is a custom function, export a SavedModel and load that", name);
}

Flows activation_layer(const Call& call) {
  const bool is_linear = call["activation"].is_text() && call["activation"].text() == "linear";
  return {{is_linear ? call.input() : activate(call, call.x(), call["activation"])}};
}

Flows relu(const Call& call) {
  Builder& b = call.b;
  Value* x = call.x();
  const double slope = call["negative_slope"].real(0), threshold = call["threshold"].real(0);
  const Config limit = call["max_value"].is_object() ? call["max_value"]["value"] : call["max_value"];
  if (threshold == 0 && !limit)
    return {{apply_unary(b, x, {slope == 0 ? Unary::Relu : Unary::LeakyRelu, slope == 0 ? 1 : slope})}};
  Value* y = threshold == 0 ? x : apply_unary(b, x, {Unary::ThresholdedRelu, threshold});
  if (limit) y = apply_unary(b, y, {Unary::Clip, 0, limit.real()});
  if (slope != 0) y = add(b, y, mul(b, apply_unary(b, sub(b, x, threshold), {Unary::Clip, -HUGE_VAL, 0}), slope));
  return {{y}};
}

Flows leaky_relu(const Call& call) {
  return {
      {apply_unary(call.b, call.x(), {Unary::LeakyRelu, call.layer.config.either("negative_slope", "alpha").real()})}};
}

Flows elu(const Call& call) { return {{apply_unary(call.b, call.x(), {Unary::Elu, call["alpha"].real(), 1})}}; }

Flows thresholded_relu(const Call& call) {
  return {{apply_unary(call.b, call.x(), {Unary::ThresholdedRelu, call["theta"].real()})}};
}

Flows prelu(const Call& call) { return {{call.b.op("PRelu", {call.x(), call.weight(0)})}}; }

Flows softmax(const Call& call) {
  const Ints axes = call["axis"] ? call["axis"].ints() : Ints{-1};
  require(axes.size() == 1, "a softmax over several axes, {}, is not supported", axes);
  Value* mask = call.version().at_least(2, 4) ? call.mask() : nullptr;
  Value* y = masked_softmax(call.b, call.x(), mask, axes[0]);
  if (mask != nullptr && call.version().at_least(3, 10)) y = where(call.b, mask, y, scalar_like(call.b, y, 0));
  return {{y}};
}

const LayerRegistration kLayers{
    {{"Activation"}, activation_layer, kKeepsMask | kInKeras1},
    {{"ReLU"}, relu, kKeepsMask},
    {{"LeakyReLU"}, leaky_relu, kKeepsMask | kInKeras1},
    {{"ELU"}, elu, kKeepsMask | kInKeras1},
    {{"ThresholdedReLU"}, thresholded_relu, kKeepsMask | kInKeras1},
    {{"PReLU"}, prelu, kKeepsMask, one_weight},
    {{"Softmax"}, softmax, kKeepsMask},
};

}  // namespace

Value* apply_unary(Builder& b, Value* x, const Activation& activation) {
  if (activation.is_identity()) return x;
  return b.op(op_name(activation.function), {x}, {{"alpha", activation.alpha}, {"beta", activation.beta}});
}

Value* masked_softmax(Builder& b, Value* x, Value* mask, int64_t axis) {
  // Far below any score, yet finite in float16.
  constexpr double kMaskedScore = -3e4;
  if (mask != nullptr) x = where(b, mask, x, scalar_like(b, x, kMaskedScore));
  return b.op("Softmax", {x}, {{"axis", axis}});
}

Value* apply_function(const Call& call, Value* x, const std::string& name) {
  Builder& b = call.b;
  if (const auto activation = find_activation(name, call.version())) return apply_unary(b, x, *activation);
  if (name == "softmax") return b.op("Softmax", {x});
  if (name == "logsoftmax") return b.op("LogSoftmax", {x});
  if (name == "logsigmoid") return b.op("Neg", {b.op("Softplus", {b.op("Neg", {x})})});
  if (name == "tanhshrink") return sub(b, x, b.op("Tanh", {x}));
  if (name == "softshrink") return sub(b, x, apply_unary(b, x, {Unary::Clip, -0.5, 0.5}));
  if (name == "squareplus") return mul(b, add(b, x, b.op("Sqrt", {add(b, mul(b, x, x), 4.0)})), 0.5);
  if (name != "glu") return nullptr;
  const Values halves = split_evenly(b, x, -1, 2);
  return mul(b, halves[0], b.op("Sigmoid", {halves[1]}));
}

Value* activate(const Call& call, Value* x, const Config& activation) {
  if (activation["config"].is_object()) {
    const Layer layer = Layer::parse(activation, call.version());
    return apply(call.of_part(layer, {{x}}))[0].value;
  }
  const auto [name, spelled] = function_name(activation);
  Value* y = apply_function(call, x, name);
  if (y == nullptr) refuse_activation(spelled);
  return y;
}

Activation cell_activation(const Call& call, const Config& activation) {
  if (activation["config"].is_object()) refuse_activation(activation["class_name"].text());
  const auto [name, spelled] = function_name(activation);
  const auto found = find_activation(name, call.version());
  if (!found) refuse_activation(spelled);
  return *found;
}

}  // namespace treadle::core::keras
