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

// Assignments are dropped, so a model that reads back what it assigns is refused. `order` and `needed` are what
// raise_control_flow and needed_nodes give.
void check_assignments(const SourceNodes& order, const SourceNodes& needed);

}  // namespace treadle::core::tensorflow
