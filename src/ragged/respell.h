#pragma once

#include "ir/builder.h"

namespace treadle::core::ragged {

struct Respelled {
  Values outputs;  // none if the node has no other spelling
  // Average pools among the new nodes that may read zeros in place of padding, since their divisors cancel.
  std::vector<const Node*> ratios;
};

// The node's outputs from simpler ops, for a node that cannot take ragged rows as it is. The spelling is right for any
// call, batched or not.
Respelled respell(Node& node, const Dim& rows);

}  // namespace treadle::core::ragged
