// The commands that write a model: build, edit and export.
#include <filesystem>

#include "api/access.h"
#include "api/load.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "export/onnx.h"
#include "treadle/network.h"

namespace treadle::core::cli {
namespace {

// A file, or one number for every element.
treadle::Tensor bound_value(const Network& network, const std::string& input, const std::string& text) {
  const std::optional<double> number = text == "true" ? 1 : text == "false" ? 0 : parse_real(text);
  if (!number) return treadle::read_npy(text);
  const treadle::Type type = network.tensor(input).type();
  Ints shape;
  for (const Size& size : type.shape.value_or(Sizes())) {
    require(size.value().has_value(), "'{}' is {}; fix its sizes with --shape, or bind it to a .npy file", input, type);
    shape.push_back(*size.value());
  }
  treadle::Tensor value(type.dtype, shape);
  const View view = api::host_view(value);
  for (int64_t i = 0; i < view.count(); ++i) view.set(i, *number);
  require(is_float(type.dtype) || view.count() == 0 || view.get(0) == *number, "'{}' is {}, which cannot hold {}",
          input, type, text);
  return value;
}

Ints parse_order(const std::string& text) {
  Ints order;
  for (const std::string& word : split(text, ",")) {
    if (!parse_integer(word)) misuse("--transpose", "an order of axes such as 0,2,3,1", text);
    order.push_back(*parse_integer(word));
  }
  return order;
}

}  // namespace

int build(const ModelArguments& arguments, const std::string& engine_path) {
  protect_source(arguments.path, engine_path);
  const Progress progress;
  // Lowering it shows that the device can run it, and leaves that device's kernels compiled.
  arguments.build().save(engine_path);
  return 0;
}

int export_onnx(const ModelArguments& arguments, const std::string& path) {
  protect_source(arguments.path, path);
  const Progress progress;
  save_onnx(load_model(arguments.path, arguments.import_options()), path);
  return 0;
}

int edit(const ModelArguments& arguments, const EditArguments& edits, const std::string& path) {
  const std::string extension = lower_case(std::filesystem::path(path).extension().string());
  if (extension != ".onnx" && extension != ".treadle") misuse("-o", "a .treadle or an .onnx file", path);
  protect_source(arguments.path, path);
  const Progress progress;
  Network network = Network::read(arguments.path, arguments.cut());
  for (const auto& [input, value] : pairs_of(edits.bindings, "--bind", "NAME=FILE.npy or NAME=NUMBER"))
    network.bind(input, bound_value(network, input, value));
  for (const auto& [port, order] : pairs_of(edits.transposes, "--transpose", "NAME=ORDER"))
    network.transpose_port(port, parse_order(order));
  for (const auto& [port, name] : pairs_of(edits.renames, "--rename", "OLD=NEW")) network.rename(port, name);
  if (extension == ".onnx")
    network.save_onnx(path);
  else
    with_settings(treadle::build(network, arguments.options), arguments.settings).save(path);
  return 0;
}

}  // namespace treadle::core::cli
