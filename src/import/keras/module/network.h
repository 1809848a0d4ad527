#pragma once

#include <functional>
#include <map>
#include <optional>

#include "import/keras/module/call.h"

namespace treadle::core::keras {

// An output of one step of a network.
struct Port {
  size_t step, output;

  auto operator<=>(const Port&) const = default;
};

// How a model's layers are wired: one step per application of a layer, and one per input.
class Network {
 public:
  struct Step {
    const Layer* layer;  // null for the input that a Sequential leaves implicit
    std::string name;    // the layer's, with "@1", "@2"... for its later applications
    Arguments arguments;
    std::optional<size_t> previous;  // in a Sequential, the step whose outputs it takes

    bool is_input() const { return layer == nullptr || layer->kind == "InputLayer"; }
  };
  using Bindings = std::map<Port, Flow>;

  explicit Network(const Layer& model);

  const Step& step(size_t index) const { return steps_[index]; }
  const std::vector<Port>& inputs() const { return inputs_; }
  // Empty for a Sequential, whose outputs are all those of its last step.
  const std::vector<Port>& outputs() const { return outputs_; }
  size_t last_step() const { return steps_.size() - 1; }

  // A step's name, with ":1", ":2"... for its later outputs.
  std::string name_of(const Port& port) const;
  Port find(const std::string& name) const;

  // The steps that `wanted` needs when the `given` tensors are supplied, in the order in which Keras runs them.
  std::vector<size_t> steps_for(const std::vector<Port>& wanted, const std::vector<Port>& given) const;
  // Applies those steps. With nothing wanted, gives the model's own outputs.
  Flows build(Builder& b, const Bindings& given, const std::vector<Port>& wanted, Conversion& conversion) const;
  // The tensors that `step` reads.
  std::vector<Port> reads(size_t step) const;

  // The tensors that an argument refers to.
  std::vector<Port> ports_in(const Config& argument) const;

 private:
  // Where a layer's steps begin, how many it has, and the number by which the file calls the first.
  struct Applications {
    size_t first, count;
    int64_t base = 0;
  };

  void wire_sequential(const Layer& model);
  void wire_functional(const Layer& model);
  void find_bases(const Config& outputs);
  Port port_of(const std::string& layer, int64_t call, int64_t output) const;

  std::vector<Step> steps_;
  std::map<std::string, Applications> by_layer_;
  std::vector<Port> inputs_, outputs_;
};

}  // namespace treadle::core::keras
