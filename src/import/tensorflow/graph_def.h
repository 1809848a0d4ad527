#pragma once

#include <string_view>

#include "import/import.h"

namespace treadle::tensorflow {

namespace schema {
class GraphDef;
}
class Variables;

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

// `variables` is null for a frozen graph. The names in `options` are not read: `ports` has them.
Model import_graph(const schema::GraphDef& def, const Ports& ports, const ImportOptions& options, Variables* variables);

// From the bytes of a frozen graph's file.
Model read_graph_def(std::string_view bytes, const ImportOptions& options);

}  // namespace treadle::tensorflow
