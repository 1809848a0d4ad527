#include "treadle/inspect.h"

#include <algorithm>

#include "cli/bench_inputs.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/profile.h"
#include "cli/terminal.h"
#include "treadle/chosen_settings.h"

namespace treadle::cli {
namespace {

using Counts = std::map<std::string, int>;

// With stand-ins for the ops that are not supported, if those are what stops it from loading.
Model describable_model(const ModelArguments& arguments) {
  const Cut cut = arguments.cut();
  try {
    return Model::read_optimized(arguments.path, cut);
  } catch (const Error&) {
    try {
      Model model = Model::read_partly(arguments.path, cut);
      if (!describe(model).unsupported.empty()) return model;
    } catch (const Error&) {  // the first error is the one to report
    }
    throw;
  }
}

Json ports_as_json(const std::vector<Port>& described) {
  Json ports = Json::array();
  for (const auto& [name, type] : described) {
    Json shape = type.shape ? Json::array() : Json();
    for (const Size& size : type.shape.value_or(Sizes()))
      shape.push_back(size.value() ? Json(*size.value()) : Json(to_string(size)));
    ports.push_back({{"name", name}, {"dtype", to_string(type.dtype)}, {"shape", shape}});
  }
  return ports;
}

void print_section(std::string_view title, const Words& lines) {
  if (!lines.empty()) fmt::print("{}\n  {}\n", title, joined(lines, "\n  "));
}

void print_ports(std::string_view title, const std::vector<Port>& ports) {
  Words lines;
  for (const Port& port : ports) lines.push_back(fmt::format("{}  {}", port.name, port.type));
  print_section(title, lines);
}

void print_counts(std::string_view title, const Counts& counts) {
  Words items;
  for (const auto& [op, count] : counts) items.push_back(fmt::format("{} {}", op, count));
  print_section(title, {items.empty() ? "none" : joined(items)});
}

void draw_graphs(const ModelArguments& arguments, const InspectArguments& inspect, const Model& model,
                 const Description& about) {
  protect_source(arguments.path, inspect.html);
  HtmlPage page{arguments.path, about.warnings};
  for (const std::string& op : about.unsupported) page.notes.push_back("not supported: " + op);
  page.notes.insert(page.notes.end(), about.remarks.begin(), about.remarks.end());
  if (!about.unsupported.empty()) {
    page.source = &model;
    return write_html(page, inspect.html);
  }
  // To profile, a shape says what to run, and leaves the model's dimensions dynamic.
  std::optional<BenchInputs> inputs;
  if (inspect.profile) inputs.emplace(arguments);
  const Engine engine = arguments.build(inputs ? inputs->load(arguments) : model);
  page.engine = &engine;
  std::optional<Model> source;
  if (!is_engine_file(arguments.path))
    page.source = &source.emplace(Model::read(arguments.path, inputs ? inputs->cut() : arguments.cut(),
                                              inputs ? inputs->examples() : Model::Examples()));
  if (inputs) {
    Context context = engine.context();
    page.times = profile(context, inputs->largest());
  }
  write_html(page, inspect.html);
}

}  // namespace

int inspect(const ModelArguments& arguments, const InspectArguments& inspect) {
  std::optional<Progress> shown(std::in_place);
  const Model model = describable_model(arguments);
  Description about = describe(model);
  if (inspect.profile) about.warnings.clear();
  const std::string precision = to_string(arguments.options.precision.value_or(about.precision));
  const Device device = arguments.options.device;
  std::optional<Counts> host_ops;
  if (about.unsupported.empty() && (device == Device::cuda || device == Device::cpu))
    host_ops = treadle::host_ops(arguments.build(model));
  if (!inspect.html.empty()) draw_graphs(arguments, inspect, model, about);
  const std::vector<ChosenSetting> chosen = chosen_settings(model, arguments.settings);
  shown.reset();
  // Building has given them as notices.
  const bool was_built = host_ops || (!inspect.html.empty() && about.unsupported.empty());
  for (const std::string& warning : was_built ? Words() : about.warnings) print(stderr, "warning: " + warning + "\n");
  if (!about.unsupported.empty())
    print(stderr, "warning: the model cannot run, since it has ops that are not supported\n");

  if (inspect.json) {
    Json report = {{"inputs", ports_as_json(model.inputs())},
                   {"outputs", ports_as_json(model.outputs())},
                   {"precision", precision},
                   {"ops", about.ops},
                   {"remarks", about.remarks},
                   {"batching", about.batching},
                   {"warnings", about.warnings},
                   {"unsupported", about.unsupported},
                   {"keep_fp32", about.keep_fp32},
                   {"settings", about.settings}};
    for (const ChosenSetting& setting : chosen)
      report["chosen_settings"][setting.key] = {{"value", setting.value}, {"reason", setting.reason}};
    if (host_ops) report["host_ops"] = *host_ops;
    print_json(report);
    return 0;
  }
  print_ports("Inputs", model.inputs());
  print_ports("Outputs", model.outputs());
  print_section("Precision", {precision});
  print_section("Kept in fp32", about.keep_fp32);
  print_counts("Ops", about.ops);
  print_section("Ops that are not supported", about.unsupported);
  if (host_ops)
    print_counts(device == Device::cuda ? "Ops that run on the CPU, having no GPU kernel"
                                        : "Ops that run their plain reference kernel",
                 *host_ops);
  print_section("Loops and cells", about.remarks);
  print_section("Batches", about.batching);
  Words settings;
  for (const auto& [key, value, reason] : chosen) settings.push_back(fmt::format("{} {}  ({})", key, value, reason));
  print_section("Settings for images", settings);
  return 0;
}

}  // namespace treadle::cli
