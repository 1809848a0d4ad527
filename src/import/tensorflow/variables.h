#pragma once

#include <map>

#include "import/tensorflow/checkpoint.h"
#include "import/tensorflow/source_graph.h"

namespace treadle::core::tensorflow {

bool is_variable(const SourceNode& node);

// The saved values of a graph's variables. Like TensorFlow's loader it goes by the graph's restore op, which assigns
// each variable an entry of the checkpoint.
class Variables {
 public:
  Variables(const schema::GraphDef& def, std::string_view restore_op, std::string checkpoint_prefix);

  Tensor value(const SourceNode& variable);

 private:
  std::string prefix_;
  std::optional<Checkpoint> checkpoint_;
  std::map<std::string, std::string> entries_;  // by the name of the variable's node
};

// A variable that the outputs need and that the graph changes.
struct Update {
  const SourceNode* variable;
  bool is_carried;  // false if it is changed in part, or in a branch
};

// Appends to `outputs` what each variable that is carried holds after the call. Refuses a model that reads back what
// it assigns. `order` is what raise_control_flow gives.
std::vector<Update> find_updates(SourceGraph& graph, const SourceNodes& order, Edges& outputs);

}  // namespace treadle::core::tensorflow
