#pragma once

#include <optional>

#include "ops/axis_mapping.h"

namespace treadle::core::streaming {

// Where a dynamic dimension lies in a tensor. A view may have merged it with others, as [lead, it, trail].
struct Place {
  int axis = 0;
  Dim lead = 1, trail = 1;

  bool is_whole() const { return lead == 1 && trail == 1; }
  bool operator==(const Place&) const = default;
};

// Finds one dynamic dimension in sizes that are expressions.
class Tracked {
 public:
  explicit Tracked(const Dim& symbol) : symbols_{symbol} {}

  // For a symbol that inference has put in place of an expression.
  void add_alias(const Dim& symbol) { symbols_.push_back(symbol); }
  bool is_in(const Dim& dim) const;
  bool is_in(const std::optional<Dims>& dims) const;
  // Nothing unless exactly one axis has it.
  std::optional<int> axis_in(const Value* value) const;
  // Nothing if the view cuts it up.
  std::optional<Place> through_view(const Node& view, const Place& from) const;

 private:
  Dims symbols_;
};

// Whether each position of the output reads that of the input alone.
bool goes_straight_through(const AxisFlow& flow);

// Whether the size input only states the output's shape, so that what it does shows there.
bool states_shape(const Node& node, int input);

}  // namespace treadle::core::streaming
