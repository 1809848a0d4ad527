#include "api/load.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/json.h"

namespace treadle::core::cli {
namespace {

using Counts = std::map<std::string, int>;

void count_ops(const Graph& graph, Counts& counts) {
  for (const Node* node : graph.nodes()) {
    if (!node->is("Const")) ++counts[std::string(node->op().name)];
    for (int i = 0; i < node->region_count(); ++i) count_ops(node->region(i), counts);
  }
}

Json ports_as_json(const std::vector<std::string>& names, const Values& values) {
  Json ports = Json::array();
  for (size_t i = 0; i < names.size(); ++i) {
    const Type& type = values[i]->type;
    Json shape = type.has_rank() ? Json::array() : Json();
    for (const Dim& dim : type.shape.value_or(Dims()))
      shape.push_back(dim.is_constant() ? Json(dim.value()) : Json(to_string(dim)));
    ports.push_back({{"name", names[i]}, {"dtype", to_string(type.dtype)}, {"shape", shape}});
  }
  return ports;
}

void print_ports(std::string_view title, const std::vector<std::string>& names, const Values& values) {
  fmt::print("{}\n", title);
  for (size_t i = 0; i < names.size(); ++i) fmt::print("  {}  {}\n", names[i], values[i]->type);
}

void print_counts(std::string_view title, const Counts& counts) {
  std::vector<std::string> items;
  for (const auto& [op, count] : counts) items.push_back(fmt::format("{} {}", op, count));
  fmt::print("{}\n  {}\n", title, items.empty() ? "none" : joined(items));
}

}  // namespace

int inspect(const ModelArguments& arguments, bool json) {
  const Model model = load_model(arguments.path, arguments.import_options());
  const std::string precision = to_string(arguments.precision.value_or(model.precision));
  Counts ops;
  count_ops(*model.graph, ops);
  std::optional<Counts> host_ops;
  if (arguments.device == Device::cuda || arguments.device == Device::cpu)
    host_ops = arguments.make_engine(model.clone())->host_ops();

  if (json) {
    Json report = {{"inputs", ports_as_json(model.input_names, model.graph->params())},
                   {"outputs", ports_as_json(model.output_names, model.graph->results())},
                   {"precision", precision},
                   {"ops", ops},
                   {"remarks", model.remarks}};
    if (host_ops) report["host_ops"] = *host_ops;
    print_json(report);
    return 0;
  }
  print_ports("Inputs", model.input_names, model.graph->params());
  print_ports("Outputs", model.output_names, model.graph->results());
  fmt::print("Precision\n  {}\n", precision);
  print_counts("Ops", ops);
  if (host_ops)
    print_counts(arguments.device == Device::cuda ? "Ops that run on the CPU, having no GPU kernel"
                                                  : "Ops that run their plain reference kernel",
                 *host_ops);
  if (!model.remarks.empty()) fmt::print("Loops and cells\n  {}\n", joined(model.remarks, "\n  "));
  return 0;
}

}  // namespace treadle::core::cli
