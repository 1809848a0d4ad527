#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "ir/graph.h"

namespace treadle::core {

// What a back end learnt by timing, under keys of its own that include the device. Always safe to drop.
using KernelChoices = std::map<std::string, std::string>;

// A graph with named ports: what importers make and engine files hold.
struct Model {
  // Its parameters are the inputs, which are tensors whose sizes are constants or bare symbols.
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::vector<std::string> input_names, output_names;
  Precision precision = Precision::fp32;
  // For `inspect`: what the passes recognised, and why they left a loop as it was.
  std::vector<std::string> remarks;
  KernelChoices kernel_choices;
  // Source nodes that stay in float32 at every precision.
  std::vector<std::string> keep_fp32;
  // Of the image pipeline, with the contents of its files.
  std::map<std::string, std::string> settings;
  // What the source says about itself, such as ONNX's metadata.
  std::map<std::string, std::string> metadata;

  Model clone() const;
};

// The index of `name`, which may add or omit TensorFlow's ":0"; -1 if there is none.
int find_port(const std::vector<std::string>& names, std::string_view name);

}  // namespace treadle::core
