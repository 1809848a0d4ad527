#pragma once

#include <optional>
#include <string>
#include <vector>

#include "import/keras/module/config.h"

namespace treadle::core::keras {

// The Keras that saved a file, whose semantics the model keeps.
struct Version {
  int major = 0, minor = 0, patch = 0;
  bool is_tf_keras = false;  // TensorFlow's own copy of Keras 2, as against the one with several back ends
  bool is_theano = false;

  static Version parse(const std::string& text, const std::string& backend);
  bool at_least(int major, int minor = 0, int patch = 0) const;
};

// A layer, a model, or one of Keras 3's operations, as a file describes it.
struct Layer {
  std::string kind, name;  // the kind is the class's name
  Config config;
  Config calls;  // within a functional model, what it is applied to
  Version version;
  bool is_custom = false;  // its class is not Keras's own, whatever it is called
  bool names_its_module = false;
  bool is_operation = false;  // a function applied to symbolic tensors, as in `x + 1`
  // A model's layers; a wrapper's layer; Bidirectional's two; an RNN's cell; the cells of a stack.
  std::vector<Layer> parts;
  std::vector<Tensor> weights;  // its own, in the order in which Keras makes them
  Ints vocabulary;              // what a lookup has learnt by adapt()

  // From {"class_name": ..., "config": ...}, with no weights.
  static Layer parse(const Config& entry, const Version& version);

  // Whether its computation is the user's own Python code. An HDF5 file does not say, so there the name decides.
  bool is_python_code() const;
  bool is_model() const { return kind == "Sequential" || kind == "Functional" || kind == "Model"; }
};

// For a name such as "float32"; nothing for one that Treadle has no type for.
std::optional<DType> find_dtype(const std::string& name);

}  // namespace treadle::core::keras
