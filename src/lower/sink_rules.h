#pragma once

#include <functional>

#include "ir/builder.h"

namespace treadle::core::lower {

// Where a Transpose stands on its way down a graph: `node` reads base.transpose(perm).
struct Sinking {
  Node& node;
  Builder& builder;
  Value* base;
  // A rule that changes the axes leaves here the permutation that its result needs.
  Ints perm;
  // Any operand in the layout of `base`.
  std::function<Value*(Value*)> untransposed;
  // Whether it pays to reorder `base` first, in place of the Transpose.
  bool may_copy;
};

// Computes the node's output, up to a Transpose, from `base`. Null if it cannot.
using SinkRule = Value* (*)(Sinking&);
SinkRule find_sink_rule(const Node& node);  // null if the op has none

// Whether all the node's inputs are laid out like its output, and not the first alone.
bool joins_inputs(const Node& node);
Ints inverse(const Ints& perm);

}  // namespace treadle::core::lower
