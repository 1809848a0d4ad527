#include <algorithm>

#include "api/compiled.h"
#include "api/load.h"
#include "base/text.h"
#include "cli/bench_inputs.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/page/page.h"
#include "cli/terminal.h"
#include "import/foreign.h"
#include "ops/recurrent.h"

namespace treadle::core::cli {
namespace {

using Counts = std::map<std::string, int>;

// With stand-ins for the ops that are not supported, if those are what stops it from loading.
Model describable_model(const ModelArguments& arguments, Words& unsupported) {
  ImportOptions options = arguments.import_options();
  try {
    return load_model(arguments.path, options);
  } catch (const Error&) {
    options.is_tolerant = true;
    Model model;
    try {
      model = read_model(arguments.path, options);
    } catch (const Error&) {  // the first error is the one to report
    }
    for_each_node(*model.graph, [&](const Node& node) {
      if (is_unsupported(node))
        unsupported.push_back(fmt::format("{} (node '{}')", shown_op(node), joined(node.sources)));
    });
    if (unsupported.empty()) throw;
    return model;
  }
}

// Sizes that an export has fixed, though the network would take any.
Words baked_sizes(const Model& model) {
  Words warnings;
  const Values inputs = model.graph->params();
  const auto is_free = [&](const Dim& dim) {
    return std::ranges::any_of(
        inputs, [&](const Value* x) { return x->type.has_rank() && std::ranges::count(x->dims(), dim) > 0; });
  };
  std::optional<int64_t> steps;
  for (const Node* node : model.graph->nodes()) {
    if (is_recurrent(*node) && !steps && node->output()->dims()[0].is_constant())
      steps = node->output()->dims()[0].value();
    for (const SizeCheck& check : node->checks) {
      const Dims symbols = (check.a - check.b).symbols();
      if (check.kind != SizeCheck::kEqual || symbols.empty() || !(check.a.is_constant() || check.b.is_constant()) ||
          !std::ranges::all_of(symbols, is_free))
        continue;
      warnings.push_back(
          fmt::format("{} is declared free, but {} has a size baked in: it needs {} = {}; export the model again with "
                      "that size dynamic",
                      joined(symbols, " or "), node->label(), check.a, check.b));
    }
  }
  const auto is_fixed = [](const Value* x) { return x->type.fixed_shape().has_value(); };
  const auto remedy = [](const Value* x) {
    return fmt::format("--shape {}=... with a word for that size can free it", shell_word(x->name));
  };
  const auto main = std::ranges::find_if(inputs, [](const Value* x) { return x->type.has_rank() && x->rank() >= 2; });
  if (main == inputs.end()) return warnings;
  if (steps)
    warnings.push_back(
        fmt::format("the length is baked in: the recurrence always takes {} steps; {}", *steps, remedy(*main)));
  if ((*main)->dims()[0].is_constant() && (is_fixed(*main) || (*main)->dims()[0] == 1))
    warnings.push_back(
        fmt::format("the batch is baked in: '{}' is {}; {}", (*main)->name, (*main)->type, remedy(*main)));
  return warnings;
}

Json ports_as_json(const Words& names, const Values& values) {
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

void print_section(std::string_view title, const Words& lines) {
  if (!lines.empty()) fmt::print("{}\n  {}\n", title, joined(lines, "\n  "));
}

void print_ports(std::string_view title, const Words& names, const Values& values) {
  Words lines;
  for (size_t i = 0; i < names.size(); ++i) lines.push_back(fmt::format("{}  {}", names[i], values[i]->type));
  print_section(title, lines);
}

void print_counts(std::string_view title, const Counts& counts) {
  Words items;
  for (const auto& [op, count] : counts) items.push_back(fmt::format("{} {}", op, count));
  print_section(title, {items.empty() ? "none" : joined(items)});
}

// Without the contents of its files.
Settings stored_settings(const Model& model) {
  Settings settings = model.settings;
  std::erase_if(settings, [](const auto& entry) { return entry.first.ends_with(".text"); });
  return settings;
}

void write_html(const ModelArguments& arguments, const InspectArguments& inspect, const Model& model, bool can_run,
                const Words& notes) {
  protect_source(arguments.path, inspect.html);
  Page page{arguments.path, notes};
  if (!can_run) {
    page.source = &model;
    return write_page(page, inspect.html);
  }
  // To profile, a shape says what to run, and leaves the model's sizes free.
  std::optional<BenchInputs> inputs;
  if (inspect.profile) inputs.emplace(arguments);
  const auto read = [&](auto reader) {
    return inputs ? inputs->load(arguments, reader) : reader(arguments.path, arguments.import_options());
  };
  const Model source = is_engine(arguments.path) ? Model() : read(read_model);
  if (!is_engine(arguments.path)) page.source = &source;
  const treadle::Engine engine = arguments.build(inputs ? read(load_model) : model.clone());
  page.engine = &api::Access::compiled(engine)->engine;
  page.device = engine.device();
  if (inputs) {
    inputs->prepare(page.engine->model());
    Context context(*page.engine);
    std::vector<const Node*> nodes;
    const std::vector<KernelTime> times = profile(context, *inputs, &nodes);
    for (size_t i = 0; i < times.size(); ++i) page.times[nodes[i]] = times[i];
  }
  write_page(page, inspect.html);
}

}  // namespace

int inspect(const ModelArguments& arguments, const InspectArguments& inspect) {
  std::optional<Progress> shown(std::in_place);
  Words unsupported;
  const Model model = describable_model(arguments, unsupported);
  const std::string precision = to_string(arguments.options.precision.value_or(model.precision));
  const Words warnings = inspect.profile ? Words() : baked_sizes(model);
  Counts ops;
  for_each_node(*model.graph, [&](const Node& node) {
    if (!node.is(op::Const)) ++ops[shown_op(node)];
  });
  const Device device = arguments.options.device;
  std::optional<Counts> host_ops;
  if (unsupported.empty() && (device == Device::cuda || device == Device::cpu))
    host_ops = api::Access::compiled(arguments.build(model.clone()))->engine.host_ops();
  if (!inspect.html.empty()) {
    Words notes = warnings;
    for (const std::string& op : unsupported) notes.push_back("not supported: " + op);
    notes.insert(notes.end(), model.remarks.begin(), model.remarks.end());
    write_html(arguments, inspect, model, unsupported.empty(), notes);
  }
  shown.reset();
  for (const std::string& warning : warnings) print(stderr, "warning: " + warning + "\n");
  if (!unsupported.empty()) print(stderr, "warning: the model cannot run, since it has ops that are not supported\n");

  if (inspect.json) {
    Json report = {{"inputs", ports_as_json(model.input_names, model.graph->params())},
                   {"outputs", ports_as_json(model.output_names, model.graph->results())},
                   {"precision", precision},
                   {"ops", ops},
                   {"remarks", model.remarks},
                   {"warnings", warnings},
                   {"unsupported", unsupported},
                   {"keep_fp32", model.keep_fp32},
                   {"settings", stored_settings(model)}};
    if (host_ops) report["host_ops"] = *host_ops;
    print_json(report);
    return 0;
  }
  print_ports("Inputs", model.input_names, model.graph->params());
  print_ports("Outputs", model.output_names, model.graph->results());
  print_section("Precision", {precision});
  print_section("Kept in fp32", model.keep_fp32);
  print_counts("Ops", ops);
  print_section("Ops that are not supported", unsupported);
  if (host_ops)
    print_counts(device == Device::cuda ? "Ops that run on the CPU, having no GPU kernel"
                                        : "Ops that run their plain reference kernel",
                 *host_ops);
  print_section("Loops and cells", model.remarks);
  Words settings;
  for (const auto& [key, value] : stored_settings(model)) settings.push_back(key + " " + value);
  print_section("Settings for images", settings);
  return 0;
}

}  // namespace treadle::core::cli
