#include "streaming/place.h"

#include <algorithm>

#include "ops/resize.h"

namespace treadle::core::streaming {
namespace {

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  const Dim quotient = floor_div(a, b);
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

}  // namespace

bool Tracked::is_in(const Dim& dim) const {
  const Dims symbols = dim.symbols();
  return std::ranges::find_first_of(symbols, symbols_) != symbols.end();
}

bool Tracked::is_in(const std::optional<Dims>& dims) const {
  return dims && std::ranges::any_of(*dims, [&](const Dim& dim) { return is_in(dim); });
}

std::optional<int> Tracked::axis_in(const Value* value) const {
  std::optional<int> found;
  for (int axis = 0; value->type.has_rank() && !value->type.is_list && axis < value->rank(); ++axis) {
    if (!is_in(value->dims()[axis])) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found;
}

std::optional<Place> Tracked::through_view(const Node& view, const Place& from) const {
  const std::optional<int> axis = axis_in(view.output());
  if (!axis) return std::nullopt;
  const std::span<const Dim> x = view.input(0)->dims(), y = view.output()->dims();
  const auto lead = exact_quotient(product(x.first(from.axis)) * from.lead, product(y.first(*axis)));
  const auto trail = exact_quotient(product(x.subspan(from.axis + 1)) * from.trail, product(y.subspan(*axis + 1)));
  if (!lead || !trail) return std::nullopt;
  return Place{*axis, *lead, *trail};
}

bool goes_straight_through(const AxisFlow& flow) {
  const WindowAxis& window = flow.window;
  const bool is_trivial = window.extent() == 1 && window.stride == 1 && window.pad_begin == 0 && window.pad_end == 0;
  return flow.kind == AxisFlow::kPassed || (flow.kind == AxisFlow::kWindow && is_trivial);
}

bool states_shape(const Node& node, int input) {
  return node.is_any({op::Reshape, op::Expand}) ? input == 1 : node.is(op::Resize) && input == kResizeSizes;
}

}  // namespace treadle::core::streaming
