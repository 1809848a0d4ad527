#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "import/keras/module/layer.h"
#include "ir/builder.h"

namespace treadle::core::keras {

// A tensor on its way between layers, with the mask that Keras carries beside it.
struct Flow {
  Value* value = nullptr;
  Value* mask = nullptr;  // bool, usually over all axes but the last
};
using Flows = std::vector<Flow>;

// What a layer is applied to. Keras writes tensors and plain settings alike, nested in lists and objects.
struct Arguments {
  std::vector<Config> positional;
  Config keywords;
};

// Finds the tensors that arguments refer to.
class Scope {
 public:
  // Those in `argument`, flattened.
  virtual Flows tensors(const Config& argument) const = 0;

 protected:
  ~Scope() = default;
};

// What all the calls of one conversion share.
struct Conversion {
  // Nested models that share each other can multiply without bound, so there is a limit.
  int64_t calls_left = 100'000;
  // Tensors from which a layer has taken the mask, so that later layers see none.
  std::set<const Value*> unmasked;
  bool is_tolerant = false;
};

// One application of a layer.
struct Call {
  Builder& b;
  const Layer& layer;
  // The tensors of the first argument.
  Flows inputs;
  Conversion& conversion;
  Arguments arguments;
  const Scope* scope = nullptr;

  Config operator[](const std::string& key) const { return layer.config[key]; }
  const Version& version() const { return layer.version; }
  // Given in that position, or by that keyword, or else kept under that name in the configuration.
  Config argument(size_t position, const std::string& name) const;
  Flows tensors(const Config& argument) const;
  // The tensor given by that keyword; null if there is none.
  Value* keyword(const std::string& name) const;

  // What the layer computes in: float64 if it says so, and float32 for every narrower policy too.
  DType dtype() const;
  // The same, unless the layer names an integer type, as those that give ids do.
  DType output_dtype() const;
  // The only input: as it is, as a float, and as a float that must have this rank.
  Value* input() const;
  Value* x() const;
  Value* x(int rank) const;
  Value* mask() const { return inputs.empty() ? nullptr : inputs[0].mask; }
  Value* weight(size_t index) const;
  Value* weight(size_t index, int rank) const;
  // Null if the layer has no more weights than `index`.
  Value* optional_weight(size_t index) const { return index < layer.weights.size() ? weight(index) : nullptr; }

  // A call of one of the layer's parts.
  Call of_part(const Layer& part, Flows part_inputs) const { return {b, part, std::move(part_inputs), conversion}; }
  bool is_channels_first() const { return (*this)["data_format"].text("") == "channels_first"; }
};

// How many weights a layer has by its configuration. HDF5 files list all the trained ones before any others.
struct WeightCount {
  int trained = 0, fixed = 0;
};

enum LayerTrait : uint8_t {
  kKeepsMask = 1U << 0,  // its output has its input's mask
  kInKeras1 = 1U << 1,   // Keras 1 configured it in the same way
  kRandom = 1U << 2,     // it behaves differently when called with training=True
  kTakesInt8 = 1U << 3,  // once quantised, its first weight is int8, and one more weight holds the divisors
};

struct LayerKind {
  std::vector<std::string> names;
  Flows (*convert)(const Call&);
  unsigned traits = 0;
  WeightCount (*weights)(const Layer&) = nullptr;
  // A key that Keras's layer always has, for a name that people also give to layers of their own.
  const char* signature = nullptr;
};

// Each family's file holds one static instance. Operations go by their operation_name.
struct LayerRegistration {
  LayerRegistration(std::initializer_list<LayerKind> kinds);
};

// Null if the layer is not supported.
const LayerKind* find_kind(const Layer& layer);
bool is_int8(const Layer& layer);
WeightCount weight_count(const Layer& layer);
// Throws unless the file gave the layer as many weights as its configuration calls for.
void check_weights(const Layer& layer);
// The class, or for an operation the function.
std::string kind_label(const Layer& layer);
// Keras 3's "TrueDivide" and TensorFlow's "math.true_divide" both give "truedivide".
std::string operation_name(const Layer& layer);

// Adds the layer's nodes, and returns its outputs. Errors name the layer.
Flows apply(Call call);

// `count` weights, and a bias unless the layer has none.
template <int count>
WeightCount with_bias(const Layer& layer) {
  return {count + (layer.config.either("use_bias", "bias").flag(true) ? 1 : 0)};
}

inline WeightCount one_weight(const Layer&) { return {1}; }

}  // namespace treadle::core::keras
