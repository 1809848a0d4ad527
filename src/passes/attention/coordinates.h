#pragma once

#include <array>
#include <optional>

#include "ir/graph.h"

// Which element of a tensor reaches each of attention's scores, and what an integer tensor holds there.
namespace treadle::core::passes {

// offset + steps . (batch, head, query, key)
struct Affine {
  Dim offset;
  std::array<int64_t, 4> steps{};

  bool operator==(const Affine&) const = default;
  Affine plus(const Affine& other, int64_t factor) const;
  static Affine along(int axis);
};

struct Coordinate {
  Affine index;
  bool is_exact = true;  // false if the axis may turn out to have size 1, and broadcast
  bool is_whole = true;  // false once a Slice has been passed
};
using Coordinates = std::vector<Coordinate>;

// Those of `operand`, which broadcasts to a tensor of sizes `dims` with these coordinates.
Coordinates broadcast_coordinates(const Coordinates& coordinates, const Dims& dims, const Value* operand);
// Those of input 0 of a view, a Transpose, an Expand or a Slice, from those of its output.
std::optional<Coordinates> coordinates_before(const Node& node, const Coordinates& coordinates);

std::optional<Affine> affine_value(const Value* integers, const Coordinates& coordinates);
// The four sizes as which the tensor broadcasts to the scores, if it needs no more than a view for that.
std::optional<Dims> placed_dims(const Value* value, const Coordinates& coordinates);

}  // namespace treadle::core::passes
