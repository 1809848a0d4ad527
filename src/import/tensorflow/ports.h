#pragma once

#include "import/tensorflow/source_graph.h"

namespace treadle::core::tensorflow {

// An input or output of the model, and the tensor of the graph that it is.
struct Port {
  std::string name, tensor;
};

struct Ports {
  // Any other placeholder that the outputs need follows these.
  std::vector<Port> inputs;
  std::vector<Port> outputs;           // found if there are none
  std::vector<Port> inputs_if_needed;  // gives such placeholders their names and order
};

bool is_placeholder(const SourceNode& node);
// The tensors that look like the graph's results. Throws if there is none.
std::vector<Port> find_outputs(SourceGraph& graph);
// Alphabetical order, but with output_10 after output_9.
bool comes_before(std::string_view a, std::string_view b);

}  // namespace treadle::core::tensorflow
