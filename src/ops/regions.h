#pragma once

#include "ir/graph.h"

// Checks that Loop and If share.
namespace treadle::core {

inline constexpr std::string_view kTooDeep = "nested too deeply";

inline void check_nesting(int region_depth, int loop_depth) {
  require(region_depth <= kMaxRegionDepth, "loops and branches are {}: the limit is {} levels", kTooDeep,
          kMaxRegionDepth);
  require(loop_depth <= kMaxLoopDepth, "loops are {}: the limit is {} levels", kTooDeep, kMaxLoopDepth);
}

// Passes for a null value.
inline void require_scalar(const Value* value, bool is_bool, std::string_view what) {
  if (!value) return;
  const Type& type = value->type;
  const std::optional<Shape> shape = type.fixed_shape();
  require(!type.is_list && (is_bool ? type.dtype == DType::boolean : is_integer(type.dtype)) &&
              (!shape || shape->count() == 1),
          "{} must be one {}, but is {}", what, is_bool ? "bool" : "integer", type);
}

}  // namespace treadle::core
