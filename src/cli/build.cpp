// The commands that write a model: build, edit and export.
#include <filesystem>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "treadle/network.h"

namespace treadle::cli {
namespace {

// A file, or one number for every element.
Tensor bound_value(const Network& network, const std::string& input, const std::string& text) {
  const std::optional<double> number = text == "true" ? 1 : text == "false" ? 0 : parse_real(text);
  if (!number) return read_npy(text);
  const Type type = network.tensor(input).type();
  Shape shape;
  for (const Size& size : type.shape.value_or(Sizes())) {
    require(size.value().has_value(), "'{}' is {}; fix its sizes with --shape, or bind it to a .npy file", input, type);
    shape.push_back(*size.value());
  }
  Tensor value(type.dtype, shape);
  for (int64_t i = 0, count = value.count(); i < count; ++i) set_element(value, i, *number);
  require(is_float(type.dtype) || value.count() == 0 || element(value, 0) == *number,
          "'{}' is {}, which cannot hold {}", input, type, text);
  return value;
}

Shape parse_order(const std::string& text) {
  Shape order;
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
  Model::read_optimized(arguments.path, arguments.cut()).save_onnx(path);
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

}  // namespace treadle::cli
