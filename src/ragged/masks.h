#pragma once

#include <map>

#include "ops/sizes.h"
#include "ragged/layout.h"

namespace treadle::core::ragged {

// Builds what tells the valid part of each row from its padding, from an input of lengths that it adds to the graph.
// Each thing is built once, so builders must come in the graph's order.
class Masks {
 public:
  Masks(Graph& graph, const Dim& rows);

  // int32 [rows]: each row's own value of a ragged size.
  Value* lengths(Builder& b, const Dim& size);
  // `x`, which must have rows, with `fill` past each row's end along those axes.
  Value* filled(Builder& b, Value* x, const Layout& layout, const std::vector<int>& axes, double fill);

  // The sizes that the input must hold, in order.
  const Dims& wanted() const { return wanted_; }

 private:
  Value* sizes(Builder& b, const Dims& dims) const;
  // Bools that broadcast to `dims`: true before each row's end along that axis.
  Value* valid(Builder& b, const Dims& dims, size_t axis);

  Graph& graph_;
  Dim rows_;
  SymbolOrigins origins_;
  Value* input_ = nullptr;
  Dims wanted_;
  Values lengths_;
  std::vector<std::pair<Dims, Value*>> valid_;
  std::map<std::tuple<Value*, std::vector<int>, double>, Value*> filled_;
};

}  // namespace treadle::core::ragged
