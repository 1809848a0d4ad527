// treadle run --window
#include <algorithm>
#include <numeric>

#include "cli/series.h"
#include "cli/stream/command.h"
#include "cli/stream/steps.h"
#include "cli/terminal.h"
#include "treadle/inspect.h"

namespace treadle::cli {
namespace {

// A batch has at most this many windows, and about this many values.
constexpr int64_t kMostWindows = 256, kMostValues = 1 << 20;

Table table_of(const std::string& name, const Tensor& array) {
  const Shape& shape = array.shape();
  require(shape.size() == 1 || shape.size() == 2, "--window takes [steps, features], but '{}' is {}", name, array);
  Table table{name, Tensor(DType::f64, {shape[0], shape.size() == 2 ? shape[1] : 1}), std::vector<size_t>(shape[0])};
  for (int64_t i = 0; i < array.count(); ++i) set_element(table.values, i, element(array, i));
  std::iota(table.lines.begin(), table.lines.end(), 1);
  return table;
}

// The input for one window.
struct Layout {
  Shape shape;
  StreamPort axes;
};

Layout layout_for(const Model& model, const Table& series, int64_t length) {
  require(std::ssize(series.lines) >= length, "{} has {} rows, too few for a window of {}", series.path,
          series.lines.size(), length);
  require(model.inputs().size() == 1, "--window feeds one input, but the model has {}",
          joined(names_of(model.inputs())));
  Table first = series;
  first.values = Tensor::borrow(DType::f64, {length, series.values.shape()[1]}, series.values.data());
  Layout layout{series_for(model, 0, first).shape()};
  const Sizes sizes = *model.inputs()[0].type.shape;
  const std::optional<Size> time = time_size(model);
  for (int axis = 0; axis < std::ssize(sizes) && length > 1; ++axis)
    if (layout.shape[axis] == length && (layout.axes.time_axis < 0 || sizes[axis] == time))
      layout.axes.time_axis = axis;
  return layout;
}

void slide(const Engine& engine, const Tensor& series, int64_t length, Layout layout, bool prints_json) {
  const int64_t features = series.shape()[1], count = series.shape()[0] - length + 1;
  const RowAxes rows = row_axes(engine);
  std::vector<StreamPort> outputs(engine.outputs().size());
  int64_t batch = 1;
  if (!rows.inputs.empty() && layout.shape[rows.inputs[0]] == 1) {
    batch = std::clamp<int64_t>(kMostValues / std::max<int64_t>(length * features, 1), 1, kMostWindows);
    layout.axes.row_axis = rows.inputs[0];
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].row_axis = rows.outputs[i];
  }
  StepPrinter printer(engine, outputs, "", prints_json);
  const std::vector<int64_t> one_line(outputs.size(), 1);
  const std::span<const double> values = series.values<double>();
  Context context = engine.context();
  for (int64_t first = 0; first < count; first += batch) {
    const int64_t windows = std::min(batch, count - first);
    if (layout.axes.row_axis >= 0) layout.shape[layout.axes.row_axis] = windows;
    const Steps input(Tensor(engine.inputs()[0].type.dtype, layout.shape), layout.axes);
    for (int64_t row = 0; row < windows; ++row)
      for (int64_t i = 0; i < length * features; ++i)
        input.set(row, i / features, i % features, values[(first + row) * features + i]);
    const std::span<const Tensor> results = context.run({&input.tensor(), 1});
    for (int64_t row = 0; row < windows; ++row) printer.print(results, row, one_line, "");
  }
}

}  // namespace

int run_windows(const ModelArguments& arguments, const RunArguments& run, int64_t length) {
  std::optional<Progress> shown(std::in_place);
  const InputFiles files = InputFiles::read(arguments.inputs, run.columns);
  if (files.names.size() != 1) misuse("--input", "one series with --window", std::to_string(files.names.size()));
  const Table series = files.tables[0] ? *files.tables[0] : table_of(files.names[0], files.tensors[0]);
  Cut cut = arguments.cut();
  cut.inputs = files.names;
  Model model = Model::read_optimized(arguments.path, cut);
  const Layout layout = layout_for(model, series, length);
  const Engine engine = arguments.build(std::move(model));
  shown.reset();
  slide(engine, series.values, length, layout, run.format == "json");
  return 0;
}

}  // namespace treadle::cli
