#pragma once

#include <optional>

#include "ir/graph.h"

namespace treadle::core::passes {

// What a Slice takes along one axis, with the bounds as they were given.
struct AxisSlice {
  int axis;
  int64_t start, end, step;

  // With start and end clamped to an axis of this size. The step must be positive.
  AxisSlice within(int64_t size) const;
};

// The axes that a Slice does not take whole; nothing unless its bounds are constants and its rank is known.
std::optional<std::vector<AxisSlice>> slices_of(const Node& node);
// The same, for a Slice of one axis.
std::optional<AxisSlice> single_slice_of(const Node& node);

// The axis, for a Slice that reverses the whole of one.
std::optional<int> reversed_axis_of(const Node& node);

// One position along one axis of `source`, under any view. The index is negative only if the size is no constant.
struct Pick {
  Value* source;
  int axis;
  int64_t index;
};
std::optional<Pick> pick_of(Value* value);

}  // namespace treadle::core::passes
