#include "cli/series.h"

#include <algorithm>
#include <cmath>

#include "treadle/format.h"
#include "treadle/inspect.h"

namespace treadle::cli {
namespace {

using utility::require;

// The last that fits, since features nearly always come last; -1 if one value a step needs no axis.
int find_feature_axis(const Sizes& sizes, int64_t columns, const std::optional<Size>& time) {
  const int last = static_cast<int>(sizes.size()) - 1;
  for (int axis = last; axis >= 0; --axis)
    if (sizes[axis].value() == columns && (columns > 1 || axis == last)) return axis;
  return columns > 1 && last >= 0 && !sizes[last].value() && sizes[last] != time ? last : -1;
}

// What the recurrence steps along, or a fixed size that the rows fill, or else the last dynamic dimension.
int find_time_axis(const Sizes& sizes, int64_t rows, int features, const std::optional<Size>& time) {
  int fixed = -1, dynamic = -1;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    if (axis == features) continue;
    if (sizes[axis] == time) return axis;
    if (sizes[axis].value() == rows && rows > 1) fixed = axis;
    if (!sizes[axis].value()) dynamic = axis;
  }
  return fixed >= 0 ? fixed : dynamic;
}

// Whether the columns would lie along what is more likely time than features, as in [N, T] and [N, 24, 1].
bool takes_columns_for_time(const Sizes& sizes, int features, int steps, const std::optional<Size>& time) {
  if (features < 0 || (steps >= 0 && sizes[steps] == time)) return false;
  if (sizes[features].value()) return features > steps && features + 1 < std::ssize(sizes);
  constexpr std::string_view kTimeNames[] = {"t", "time", "timesteps", "steps", "seq", "sequence", "length", "frames"};
  const auto is_named_time = [&](const Size& size) {
    return std::ranges::count(kTimeNames, utility::split(utility::lower_case(to_string(size)), "_")[0]) > 0;
  };
  return steps < 0 || is_named_time(sizes[features]) || (sizes.size() == 2 && !is_named_time(sizes[steps]));
}

}  // namespace

// Integers were read as doubles, which hold them exactly only up to 2^53.
bool holds(DType dtype, double stored, double given) {
  if (utility::is_float(dtype)) return std::isfinite(stored) == std::isfinite(given);
  return stored == given && std::abs(given) < 0x1p53;
}

Tensor series_for(const Model& model, size_t input, const Table& table) {
  const auto [name, type] = model.inputs()[input];
  require(type.shape.has_value(), "the model does not give the rank of '{0}'; add --shape {0}=SIZES", name);
  const Sizes& sizes = *type.shape;
  const int64_t rows = table.values.shape()[0], columns = table.values.shape()[1];
  const std::optional<Size> time = time_size(model);
  const int features = find_feature_axis(sizes, columns, time), steps = find_time_axis(sizes, rows, features, time);
  Shape shape;
  bool fits = true;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    shape.push_back(axis == features ? columns : axis == steps ? rows : 1);
    fits &= sizes[axis].value().value_or(shape[axis]) == shape[axis];
  }
  require(fits && (steps >= 0 || rows == 1) && (features >= 0 || columns == 1),
          "{}: expected rows and columns that fit the input '{}', {}, found {} rows of {} numbers; --columns can "
          "choose among them",
          table.path, name, type, rows, columns);
  require(!table.has_header || columns == 1 || !takes_columns_for_time(sizes, features, steps, time),
          "{}: its {} named columns would be read as steps of time by the input '{}', {}; --columns can choose one, "
          "or remove the header if each row is a whole sequence",
          table.path, columns, name, type);
  Tensor series(type.dtype, shape);
  for (int64_t i = 0; const double value : table.values.values<double>()) {
    const int64_t place = steps < features ? i : i % columns * rows + i / columns;
    utility::set_element(series, place, value);
    require(holds(type.dtype, utility::element(series, place), value),
            "{}: the input '{}' is of {}, which cannot hold the {} on line {}", table.path, name, type.dtype, value,
            table.lines[i++ / columns]);
  }
  return series;
}

}  // namespace treadle::cli
