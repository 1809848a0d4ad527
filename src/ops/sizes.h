#pragma once

#include <unordered_map>

#include "ir/builder.h"

namespace treadle::core {

// Where a graph can read each symbol: the first tensor that has it as a whole size.
class SymbolOrigins {
 public:
  struct Origin {
    Value* value;
    int axis;
  };

  // Call on a graph's parameters and then on its nodes' outputs, in order, as far as the point of use.
  void note(Value* value);
  const Origin* find(const Dim& symbol) const;

 private:
  std::unordered_map<int64_t, Origin> origins_;
};

// A Sizes node (or a constant) with the dtype, shape and contents of `type`, which must have contents.
// Null if they mention a symbol that has no origin.
Value* sizes_like(Builder& builder, const Type& type, const SymbolOrigins& origins);

}  // namespace treadle::core
