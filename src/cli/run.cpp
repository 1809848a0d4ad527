#include <cmath>
#include <filesystem>

#include "cli/commands.h"
#include "cli/csv.h"
#include "cli/json.h"
#include "cli/terminal.h"

namespace treadle::cli {
namespace {

using Outputs = std::span<const Tensor>;

void print_summary(const std::vector<Port>& ports, Outputs outputs) {
  constexpr int64_t kShown = 12;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& tensor = outputs[i];
    Words words;
    for (int64_t k = 0; k < std::min(tensor.count(), kShown); ++k)
      words.push_back(is_float(tensor.dtype()) ? fmt::format("{:.6g}", element(tensor, k)) : element_text(tensor, k));
    if (tensor.count() > kShown) words.emplace_back("...");
    fmt::print("{}\t{}\t{}\n", tsv_cell(ports[i].name), tensor, joined(words, " "));
  }
}

// Side by side, with the last axis of each as its columns.
void print_csv(const std::vector<Port>& ports, Outputs outputs) {
  const auto columns_of = [](const Tensor& output) { return output.shape().empty() ? 1 : output.shape().back(); };
  Words cells;
  int64_t rows = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int64_t columns = columns_of(outputs[i]);
    for (int64_t k = 0; k < columns; ++k)
      cells.push_back(csv_cell(columns == 1 ? ports[i].name : fmt::format("{}[{}]", ports[i].name, k)));
    if (columns > 0) rows = std::max(rows, outputs[i].count() / columns);
  }
  fmt::print("{}\n", joined(cells, ","));
  for (int64_t row = 0; row < rows; ++row) {
    cells.clear();
    for (const Tensor& output : outputs) {
      for (int64_t k = row * columns_of(output); k < (row + 1) * columns_of(output); ++k)
        cells.push_back(k < output.count() ? element_text(output, k) : "");
    }
    fmt::print("{}\n", joined(cells, ","));
  }
}

// JSON has no NaN or infinity, so they are null.
void print_nested(const Tensor& tensor, size_t axis, int64_t& next) {
  if (axis == tensor.shape().size()) {
    const int64_t index = next++;
    if (tensor.dtype() == DType::boolean) return fmt::print("{}", element(tensor, index) != 0);
    return fmt::print("{}", std::isfinite(element(tensor, index)) ? element_text(tensor, index) : "null");
  }
  fmt::print("[");
  for (int64_t i = 0; i < tensor.shape()[axis]; ++i) {
    if (i > 0) fmt::print(",");
    print_nested(tensor, axis + 1, next);
  }
  fmt::print("]");
}

void print_as_json(const std::vector<Port>& ports, Outputs outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    fmt::print("{}{}:", i == 0 ? "{" : ",", json_text(ports[i].name));
    int64_t next = 0;
    print_nested(outputs[i], 0, next);
  }
  fmt::print("}}\n");
}

void save(Outputs outputs, const std::string& folder) {
  make_folder(folder);
  for (size_t i = 0; i < outputs.size(); ++i) write_npy(fmt::format("{}/out_{}.npy", folder, i), outputs[i]);
  // An earlier run's further outputs would pass for this one's.
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const int64_t index = parse_integer(split(entry.path().stem().string(), "_").back()).value_or(-1);
    if (index >= std::ssize(outputs) && name == fmt::format("out_{}.npy", index)) std::filesystem::remove(entry);
  }
}

}  // namespace

int run(const ModelArguments& arguments, const RunArguments& run) {
  std::optional<Progress> shown(std::in_place);
  Cut cut = arguments.cut();
  Model::Examples examples;
  InputFiles files = InputFiles::read(arguments.inputs, run.columns);
  files.describe_in(cut, examples);
  Model model = Model::read_optimized(arguments.path, cut, examples);
  files.fit_tables(model);
  const Engine engine = arguments.build(std::move(model));

  std::vector<Tensor> inputs;
  for (const Port& port : engine.inputs()) {
    const Tensor* tensor = files.find(port.name);
    require(tensor != nullptr, "expected the input '{0}', {1}, found {2}; add --input {0}=FILE.npy", port.name,
            port.type, files.names.empty() ? "none" : "only " + joined(files.names));
    inputs.push_back(*tensor);
  }
  progress("running");
  Context context = engine.context();
  const Outputs outputs = context.run(inputs);
  if (!run.save_folder.empty()) save(outputs, run.save_folder);
  shown.reset();
  (run.format == "csv" ? print_csv : run.format == "json" ? print_as_json : print_summary)(engine.outputs(), outputs);
  return 0;
}

}  // namespace treadle::cli
