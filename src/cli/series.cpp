#include "cli/series.h"

#include <algorithm>

#include "streaming/time_axis.h"

namespace treadle::core::cli {
namespace {

// The last that fits, since features nearly always come last; -1 if one value a step needs no axis.
int find_feature_axis(const Dims& dims, int64_t columns, const std::optional<Dim>& time) {
  const int last = static_cast<int>(dims.size()) - 1;
  for (int axis = last; axis >= 0; --axis)
    if (dims[axis] == columns && (columns > 1 || axis == last)) return axis;
  return columns > 1 && last >= 0 && !dims[last].is_constant() && dims[last] != time ? last : -1;
}

// What the recurrence steps along, or a fixed size that the rows fill, or else the last dynamic dimension.
int find_time_axis(const Dims& dims, int64_t rows, int features, const std::optional<Dim>& time) {
  int fixed = -1, free = -1;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (axis == features) continue;
    if (dims[axis] == time) return axis;
    if (dims[axis] == rows && rows > 1) fixed = axis;
    if (!dims[axis].is_constant()) free = axis;
  }
  return fixed >= 0 ? fixed : free;
}

}  // namespace

Tensor series_for(const Model& model, size_t input, const Tensor& table, const std::string& path) {
  const Type& type = model.graph->param(input)->type;
  const int64_t rows = table.shape[0], columns = table.shape[1];
  const std::optional<Dim> time = streaming::find_time(*model.graph);
  const int features = find_feature_axis(type.dims(), columns, time),
            steps = find_time_axis(type.dims(), rows, features, time);
  Shape shape;
  bool fits = true;
  for (int axis = 0; axis < type.rank(); ++axis) {
    shape.push_back(axis == features ? columns : axis == steps ? rows : 1);
    fits &= !type.dim(axis).is_constant() || type.dim(axis) == shape[axis];
  }
  require(fits && shape.count() == table.count(),
          "{}: expected rows and columns that fit the input '{}', {}, found {} rows of {} numbers; --columns can "
          "choose among them",
          path, model.input_names[input], type, rows, columns);
  Tensor series(type.dtype, shape);
  for (int64_t i = 0; i < table.count(); ++i) {
    const int64_t place = steps < features ? i : i % columns * rows + i / columns;
    series.set(place, table.get(i));
    require(is_float(type.dtype) || series.get(place) == table.get(i), "{}: the input '{}' holds {}, but row {} has {}",
            path, model.input_names[input], type.dtype, i / columns + 1, table.get(i));
  }
  return series;
}

}  // namespace treadle::core::cli
