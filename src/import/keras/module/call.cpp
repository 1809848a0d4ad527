#include "import/keras/module/call.h"

#include <cctype>

#include "import/foreign.h"
#include "import/keras/module/known_settings.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

std::map<std::string, LayerKind>& kinds() {
  static std::map<std::string, LayerKind> kinds;
  return kinds;
}

std::string policy_of(const Layer& layer) {
  const Config policy = layer.config["dtype"];
  if (!policy.is_object()) return policy.text("");
  return policy["config"]["mode"] ? policy["config"]["mode"].text() + "_from_float" : policy["config"]["name"].text("");
}

Flows with_remaining_masks(const Conversion& conversion, Flows flows) {
  for (Flow& flow : flows) {
    if (conversion.unmasked.contains(flow.value)) flow.mask = nullptr;
  }
  return flows;
}

// A `mask` argument takes the place of the masks that the inputs carry.
void use_given_masks(Call& call) {
  const Config given = call.arguments.keywords["mask"];
  const bool is_one_each = given.size() == call.inputs.size() && !given.at(0).is_text() && given.is_list();
  for (size_t i = 0; i < (is_one_each ? call.inputs.size() : std::min<size_t>(call.inputs.size(), 1)); ++i) {
    const Flows masks = call.tensors(is_one_each ? given.at(i) : given);
    if (!masks.empty()) call.inputs[i].mask = cast(call.b, masks[0].value, DType::boolean);
  }
}

Flows convert(Call& call) {
  const Layer& layer = call.layer;
  const LayerKind* kind = find_kind(layer);
  require(kind != nullptr, "this kind of layer is not supported here");
  require(--call.conversion.calls_left >= 0, "the model applies too many layers");
  const Config training = call.arguments.keywords["training"];
  require((kind->traits & kRandom) == 0 || !training.is_flag() || !training.flag(),
          "it is called with training=True, and only inference is supported");
  require_known_settings(call);
  check_weights(layer);
  call.inputs = with_remaining_masks(call.conversion, call.inputs);
  use_given_masks(call);
  // Layers compute in their own float type, whichever they are given.
  for (Flow& input : call.inputs) {
    if (is_float(input.value->dtype()) && !layer.is_operation && !layer.is_model() &&
        layer.kind != "TensorFlowOpLayer") {
      input.value = cast(call.b, input.value, call.dtype());
    }
  }
  Flows outputs = kind->convert(call);
  require(!outputs.empty(), "it has no output");
  if ((kind->traits & kKeepsMask) != 0) outputs[0].mask = call.mask();
  // A layer that changes nothing, as Masking may, gives its input's value a mask again.
  if (outputs[0].mask != nullptr) call.conversion.unmasked.erase(outputs[0].value);
  return outputs;
}

}  // namespace

Config Call::argument(size_t position, const std::string& name) const {
  if (position < arguments.positional.size()) return arguments.positional[position];
  return arguments.keywords[name] || !layer.config[name] ? arguments.keywords[name] : layer.config[name];
}

Flows Call::tensors(const Config& argument) const {
  return scope == nullptr ? Flows() : with_remaining_masks(conversion, scope->tensors(argument));
}

Value* Call::keyword(const std::string& name) const {
  const Flows found = tensors(arguments.keywords[name]);
  return found.empty() ? nullptr : found[0].value;
}

DType Call::dtype() const { return policy_of(layer) == "float64" ? DType::f64 : DType::f32; }

DType Call::output_dtype() const {
  const std::optional<DType> named = find_dtype(policy_of(layer));
  return named && !is_float(*named) ? *named : dtype();
}

Value* Call::input() const {
  require(inputs.size() == 1, "it takes one input, not {}", inputs.size());
  return inputs[0].value;
}

Value* Call::x() const { return cast(b, input(), dtype()); }

Value* Call::x(int rank) const {
  require(input()->rank() == rank, "it takes an input with {} axes, not {}", rank, input()->type);
  return x();
}

Value* Call::weight(size_t index) const {
  require(index < layer.weights.size(), "weight {} is missing from the file", index);
  return b.constant(layer.weights[index].converted(dtype()));
}

Value* Call::weight(size_t index, int rank) const {
  Value* value = weight(index);
  require(value->rank() == rank, "weight {} should have {} axes, but is {}", index, rank, value->type);
  return value;
}

LayerRegistration::LayerRegistration(std::initializer_list<LayerKind> family) {
  for (const LayerKind& kind : family) {
    for (const std::string& name : kind.names) kinds().emplace(name, kind);
  }
}

std::string kind_label(const Layer& layer) {
  if (layer.kind == "TensorFlowOpLayer") return layer.config["node_def"]["op"].text(layer.kind);
  return layer.is_operation && layer.config["function"].is_text() ? layer.config["function"].text() : layer.kind;
}

std::string operation_name(const Layer& layer) {
  const std::string label = kind_label(layer);
  std::string name;
  for (const unsigned char c : label.substr(label.rfind('.') + 1)) {
    if (c != '_') name += static_cast<char>(std::tolower(c));
  }
  return name;
}

const LayerKind* find_kind(const Layer& layer) {
  // Operations are registered in lower case, and a layer's class cannot pass for one.
  if (!layer.is_operation && std::islower(static_cast<unsigned char>(layer.kind[0])) != 0) return nullptr;
  const auto found = kinds().find(layer.is_operation ? operation_name(layer) : layer.kind);
  if (layer.is_custom || found == kinds().end()) return nullptr;
  const LayerKind& kind = found->second;
  if (layer.version.major == 1 && (kind.traits & kInKeras1) == 0) return nullptr;
  return kind.signature == nullptr || layer.config[kind.signature] ? &kind : nullptr;
}

bool is_int8(const Layer& layer) {
  const LayerKind* kind = find_kind(layer);
  return kind != nullptr && (kind->traits & kTakesInt8) != 0 && policy_of(layer).starts_with("int8_from_");
}

WeightCount weight_count(const Layer& layer) {
  const LayerKind* kind = find_kind(layer);
  const WeightCount count = kind != nullptr && kind->weights != nullptr ? kind->weights(layer) : WeightCount{};
  return is_int8(layer) ? WeightCount{count.trained - 1, count.fixed + 2} : count;
}

void check_weights(const Layer& layer) {
  require(is_int8(layer) || policy_of(layer).find("_from_") == std::string::npos,
          "its weights are quantized in a way that is not supported; only Dense and Embedding are read, in int8");
  const auto [trained, fixed] = weight_count(layer);
  require(std::ssize(layer.weights) == trained + fixed,
          "its configuration calls for {} weights, but the file has {} that can be matched to it", trained + fixed,
          layer.weights.size());
}

Flows apply(Call call) {
  const std::vector<std::string> outer = call.b.sources;
  const std::string& name = call.layer.name;
  call.b.sources = {outer.empty() ? name : outer[0] + "/" + name};
  const std::string path = call.b.sources[0];
  try {
    Flows outputs = convert(call);
    for (size_t i = 0; i < outputs.size(); ++i)
      if (outputs[i].value->name.empty()) outputs[i].value->name = i == 0 ? path : fmt::format("{}:{}", path, i);
    call.b.sources = outer;
    return outputs;
  } catch (const Error& error) {
    if (call.conversion.is_tolerant) {
      Values inputs;
      for (const Flow& input : call.inputs) inputs.push_back(input.value);
      call.b.sources = {path};
      const Values outputs = add_stand_in(call.b, kind_label(call.layer), find_kind(call.layer), inputs, 1);
      call.b.sources = outer;
      return {{outputs[0]}};
    }
    if (std::string_view(error.what()).starts_with(path)) throw;
    fail("{} ({}): {}", path, kind_label(call.layer), error.what());
  }
}

}  // namespace treadle::core::keras
