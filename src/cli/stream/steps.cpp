#include "cli/stream/steps.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cli/arguments.h"
#include "cli/csv.h"
#include "cli/json.h"
#include "cli/series.h"

namespace treadle::cli {
namespace {

// JSON has no NaN or infinity, so they are null.
std::string json_element(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::boolean) return element(tensor, index) != 0 ? "true" : "false";
  return std::isfinite(element(tensor, index)) ? element_text(tensor, index) : "null";
}

}  // namespace

int64_t Steps::width() const {
  int64_t count = 1;
  for (int axis = 0; axis < std::ssize(tensor_.shape()); ++axis)
    if (axis != port_.row_axis && axis != port_.time_axis) count *= tensor_.shape()[axis];
  return count;
}

int64_t Steps::offset(int64_t stream, int64_t step, int64_t value) const {
  int64_t offset = 0, stride = 1;
  for (int axis = static_cast<int>(tensor_.shape().size()) - 1; axis >= 0; --axis) {
    const int64_t size = tensor_.shape()[axis];
    if (axis == port_.row_axis || axis == port_.time_axis) {
      offset += stride * (axis == port_.row_axis ? stream : step);
    } else {
      offset += stride * (value % size);
      value /= size;
    }
    stride *= size;
  }
  return offset;
}

void Steps::set(int64_t stream, int64_t step, int64_t value, double number) const {
  const int64_t place = offset(stream, step, value);
  set_element(tensor_, place, number);
  require(holds(tensor_.dtype(), element(tensor_, place), number), "the input is of {}, which cannot hold {}",
          tensor_.dtype(), number);
}

StepPrinter::StepPrinter(const Engine& engine, std::vector<StreamPort> ports, std::string id_column, bool prints_json)
    : names_(names_of(engine.outputs())),
      ports_(std::move(ports)),
      id_column_(std::move(id_column)),
      prints_json_(prints_json) {}

void StepPrinter::print_header(const std::vector<Steps>& outputs) const {
  Words cells;
  if (!id_column_.empty()) cells.push_back(parse_integer(id_column_) ? "id" : csv_cell(id_column_));
  for (size_t i = 0; i < outputs.size(); ++i)
    for (int64_t k = 0; k < outputs[i].width(); ++k)
      cells.push_back(csv_cell(outputs[i].width() == 1 ? names_[i] : fmt::format("{}[{}]", names_[i], k)));
  fmt::print("{}\n", joined(cells, ","));
}

void StepPrinter::print(std::span<const Tensor> tensors, int64_t row, const std::vector<int64_t>& lengths,
                        const std::string& id) {
  std::vector<Steps> outputs;
  for (size_t i = 0; i < tensors.size(); ++i) outputs.emplace_back(tensors[i], ports_[i]);
  if (!prints_json_ && !std::exchange(has_header_, true)) print_header(outputs);
  const int64_t lines = std::ranges::max(lengths);
  for (int64_t line = 0; line < lines; ++line) {
    Words cells;
    if (!id_column_.empty())
      cells.push_back(prints_json_ ? "\"id\":" + json_text(id) : parse_integer(id) ? id : csv_cell(id));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const int64_t step = line - (lines - lengths[i]);
      Words values(outputs[i].width());
      for (int64_t k = 0; step >= 0 && k < std::ssize(values); ++k)
        values[k] = (prints_json_ ? json_element : element_text)(tensors[i], outputs[i].offset(row, step, k));
      if (!prints_json_)
        cells.insert(cells.end(), values.begin(), values.end());
      else if (step >= 0)
        cells.push_back(fmt::format("{}:[{}]", json_text(names_[i]), joined(values, ",")));
    }
    fmt::print(fmt::runtime(prints_json_ ? "{{{}}}\n" : "{}\n"), joined(cells, ","));
  }
}

}  // namespace treadle::cli
