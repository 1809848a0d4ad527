#include "cli/series.h"

#include "treadle/inspect.h"

namespace treadle::cli {
namespace {

// The last that fits, since features nearly always come last; -1 if one value a step needs no axis.
int find_feature_axis(const Sizes& dims, int64_t columns, const std::optional<Size>& time) {
  const int last = static_cast<int>(dims.size()) - 1;
  for (int axis = last; axis >= 0; --axis)
    if (dims[axis] == columns && (columns > 1 || axis == last)) return axis;
  return columns > 1 && last >= 0 && !dims[last].value() && dims[last] != time ? last : -1;
}

// What the recurrence steps along, or a fixed size that the rows fill, or else the last dynamic dimension.
int find_time_axis(const Sizes& dims, int64_t rows, int features, const std::optional<Size>& time) {
  int fixed = -1, free = -1;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (axis == features) continue;
    if (dims[axis] == time) return axis;
    if (dims[axis] == rows && rows > 1) fixed = axis;
    if (!dims[axis].value()) free = axis;
  }
  return fixed >= 0 ? fixed : free;
}

}  // namespace

Tensor series_for(const Model& model, size_t input, const Tensor& table, const std::string& path) {
  const auto [name, type] = model.inputs()[input];
  require(type.shape.has_value(), "{0}: the model does not give the rank of '{1}'; add --shape {1}=SIZES", path, name);
  const int64_t rows = table.shape()[0], columns = table.shape()[1];
  const std::optional<Size> time = time_size(model);
  const int features = find_feature_axis(*type.shape, columns, time),
            steps = find_time_axis(*type.shape, rows, features, time);
  Shape shape;
  bool fits = true;
  int64_t count = 1;
  for (int axis = 0; const Size& size : *type.shape) {
    shape.push_back(axis == features ? columns : axis == steps ? rows : 1);
    fits &= size.value().value_or(shape[axis]) == shape[axis];
    count *= shape[axis++];
  }
  require(fits && count == table.count(),
          "{}: expected rows and columns that fit the input '{}', {}, found {} rows of {} numbers; --columns can "
          "choose among them",
          path, name, type, rows, columns);
  Tensor series(type.dtype, shape);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = steps < features ? i : i % columns * rows + i / columns;
    const double value = element(table, i);
    set_element(series, place, value);
    require(is_float(type.dtype) || element(series, place) == value, "{}: the input '{}' holds {}, but row {} has {}",
            path, name, type.dtype, i / columns + 1, value);
  }
  return series;
}

}  // namespace treadle::cli
