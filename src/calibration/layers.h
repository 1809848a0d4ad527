#pragma once

#include "ir/model.h"

namespace treadle::core::calibration {

// A node with constant float32 weights that are worth quantising.
struct Layer {
  enum class Kind : uint8_t {
    gemm,        // a Conv or a MatMul, whose input is quantised with a calibrated range
    recurrence,  // rounds its inputs as it runs
    table,       // a Gather of rows
    weights,     // any other convolution or matmul, whose input stays in floats
  };

  Node* node;
  Kind kind;

  Value* input() const { return node->input(0); }
  int channel_axis() const { return node->is(op::Conv) ? 1 : -1; }  // of a GEMM's input
  std::string name() const;
};

// In the order of the graph, so that a clone has the same list. Those that the model keeps in fp32 are left out.
std::vector<Layer> find_layers(const Model& model);

// The layers with a clone of their model, which may be changed.
struct Draft {
  explicit Draft(const Model& original) : model(original.clone()), layers(find_layers(model)) {}

  // Makes these the model's outputs.
  void expose(const Values& values);

  Model model;
  std::vector<Layer> layers;
};

}  // namespace treadle::core::calibration
