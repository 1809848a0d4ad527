#pragma once

#include <map>
#include <unordered_map>

#include "ir/graph.h"
#include "ragged/layout.h"

namespace treadle::core::ragged {

// The tensors of the batched part. In each, a row's valid part holds what its call would compute alone, and the
// padding holds anything at all.
using Layouts = std::unordered_map<const Value*, Layout>;

// What it takes for one node to keep that true.
struct Step {
  struct Fill {
    std::vector<int> axes;
    double value = 0;
  };

  std::vector<Layout> outputs;
  std::map<int, Fill> fills;  // by input: what its padding must hold
  Dims keys;
  std::vector<SizeCheck> checks;
};

// Whether the axis that holds the rows passes through the node, in every input that has it.
bool keeps_rows_apart(const Node& node, const Dim& rows);

// Throws the reason if the node cannot. `neutral`, if given, is what may fill the padding of its windows.
Step plan_step(const Node& node, const Layouts& layouts, const Dim& rows, std::optional<double> neutral);

}  // namespace treadle::core::ragged
