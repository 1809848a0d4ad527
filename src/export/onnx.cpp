#include "export/onnx.h"

#include <algorithm>
#include <climits>

#include "base/file.h"
#include "export/writer.h"
#include "onnx_format.pb.h"

namespace treadle::core {
namespace onnx {
namespace {

constexpr int kOpset = 20, kIrVersion = 9;

void rename(format::Graph& graph, const std::string& from, const std::string& to) {
  for (format::Node& node : *graph.mutable_node()) {
    std::ranges::replace(*node.mutable_input(), from, to);
    std::ranges::replace(*node.mutable_output(), from, to);
    for (format::Attribute& attribute : *node.mutable_attribute())
      if (attribute.has_graph()) rename(*attribute.mutable_graph(), from, to);
  }
}

bool is_computed(const format::Graph& graph, const std::string& name) {
  return std::ranges::any_of(graph.node(),
                             [&](const format::Node& node) { return std::ranges::count(node.output(), name) > 0; });
}

void write_graph(const Model& model, format::Graph& graph) {
  const std::unique_ptr<Graph> source = model.graph->clone();
  Texts ports = model.input_names;
  ports.insert(ports.end(), model.output_names.begin(), model.output_names.end());
  Writer writer(graph, ports);
  for (int i = 0; i < source->param_count(); ++i) {
    writer.bind(source->param(i), model.input_names[i]);
    describe(*graph.add_input(), model.input_names[i], source->param(i)->type, true);
  }
  Texts results = writer.write(*source);
  std::string failures;
  for (const auto& [op, reason] : writer.failures()) failures += fmt::format("\n  {} ({})", op, reason);
  require(failures.empty(), "standard ONNX cannot express these ops:{}\n  --output can cut the graph short of them",
          failures);

  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = model.output_names[i];
    describe(*graph.add_output(), name, source->results()[i]->type, true);
    if (results[i] == name) continue;
    require(std::ranges::count(ports, name) == 1, "two ports are named '{}', which ONNX does not allow; rename one",
            name);
    const bool is_free = is_computed(graph, results[i]) && std::ranges::count(ports, results[i]) == 0;
    const std::string old = is_free ? results[i] : writer.emit("Identity", {results[i]})[0];
    rename(graph, old, name);
    std::ranges::replace(results, old, name);
  }
}

}  // namespace
}  // namespace onnx

void save_onnx(const Model& model, const std::string& path) {
  onnx::format::Model file;
  file.set_ir_version(onnx::kIrVersion);
  file.set_producer_name("treadle");
  file.add_opset_import()->set_version(onnx::kOpset);
  file.mutable_graph()->set_name("model");
  for (const auto& [key, value] : model.metadata) {
    if (key.starts_with("treadle.")) continue;
    onnx::format::Tensor::Entry& entry = *file.add_metadata();
    entry.set_key(key);
    entry.set_value(value);
  }
  onnx::write_graph(model, *file.mutable_graph());
  require(file.ByteSizeLong() <= INT_MAX, "the model takes {} bytes, and an ONNX file holds at most 2 GiB",
          file.ByteSizeLong());
  AtomicFile out(path);
  out.write(file.SerializeAsString());
  out.commit();
}

}  // namespace treadle::core
