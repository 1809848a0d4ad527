// Chooses the dimension that counts rows, and cuts the model where its batched part ends.
#include "ragged/batching.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/inference.h"
#include "passes/values.h"
#include "ragged/propagate.h"
#include "streaming/rows.h"

namespace treadle::core::ragged {
namespace {

// By input; nothing unless each has this dimension exactly once.
std::optional<std::vector<int>> axes_of(const Graph& graph, const Dim& rows) {
  std::vector<int> axes;
  for (const Value* input : graph.params()) {
    if (!input->type.has_rank() || std::ranges::count(input->dims(), rows) != 1) return std::nullopt;
    axes.push_back(static_cast<int>(std::ranges::find(input->dims(), rows) - input->dims().begin()));
  }
  return axes;
}

Dims input_symbols(const Graph& graph) {
  Dims symbols;
  for (const Value* input : graph.params())
    for (const Dim& size : input->type.shape.value_or(Dims()))
      if (!size.is_constant() && std::ranges::count(symbols, size) == 0) symbols.push_back(size);
  return symbols;
}

std::vector<std::string> numbered(std::string_view stem, size_t count) {
  std::vector<std::string> names;
  while (names.size() < count) names.push_back(fmt::format("{} {}", stem, names.size()));
  return names;
}

// The nodes from `boundary` on, as a graph whose inputs have a symbol for each size that is an expression.
std::unique_ptr<Graph> graph_after(const Values& boundary, const std::vector<Node*>& nodes, const Values& results) {
  auto graph = std::make_unique<Graph>();
  std::unordered_map<const Value*, Value*> copies{{nullptr, nullptr}};
  std::map<std::string, Dim> symbols;
  for (const Value* value : boundary) {
    Dims dims = value->dims();
    for (Dim& size : dims)
      if (!size.is_constant() && !size.symbol_id())
        size = symbols.try_emplace(to_string(size), Dim::symbol()).first->second;
    copies[value] = graph->add_param(Type(value->dtype(), dims), value->name);
  }
  const auto copies_of = [&](Values values) {
    for (Value*& value : values) value = copies.at(value);
    return values;
  };
  Builder b(*graph);
  for (const Node* node : nodes) {
    const Node& copy = b.copy(*node, copies_of(node->inputs()));
    for (int i = 0; i < node->output_count(); ++i) copies[node->output(i)] = copy.output(i);
  }
  graph->set_results(copies_of(results));
  return graph;
}

// Leaves in `split.batched` only what has a layout.
void cut(Split& split, const Layouts& layouts) {
  Model& model = split.batched;
  Graph& graph = *model.graph;
  // What all rows share, such as weights, is cheaper to compute in both parts than to hand over for each call.
  const auto is_batched = [&](const Value* value) {
    return layouts.contains(value) &&
           std::ranges::any_of(value->dims(), [&](const Dim& size) { return mentions(size, split.batching.rows); });
  };
  if (!std::ranges::all_of(graph.results(), is_batched)) {
    const std::vector<Node*> nodes = passes::cone_of(graph.results(), is_batched);
    Values boundary;
    const auto collect = [&](const Values& values) {
      for (Value* value : values)
        if (value && is_batched(value) && std::ranges::count(boundary, value) == 0) boundary.push_back(value);
    };
    for (const Node* node : nodes) collect(node->inputs());
    collect(graph.results());
    Model& rest = split.rest.emplace(model.clone());
    rest.graph = graph_after(boundary, nodes, graph.results());
    rest.input_names = model.output_names = numbered("batched", boundary.size());
    graph.set_results(boundary);
  }
  for (const Value* result : graph.results())
    split.batching.results.push_back({result->dims(), unmerged(layouts.at(result), split.batching.rows)});
  if (!split.batching.lengths.empty()) model.input_names.emplace_back("lengths");
  graph.erase_dead();
  graph.sweep();
  infer(graph);
}

}  // namespace

std::optional<Batching> batch_equal_sizes(const Model& model) {
  const Graph& graph = *model.graph;
  const streaming::RowAxes axes = streaming::find_row_axes(graph);
  if (axes.inputs.empty()) return std::nullopt;
  Batching batching{.rows = graph.param(0)->dims()[axes.inputs[0]], .row_axes = axes.inputs};
  const Dims symbols = input_symbols(graph);
  const auto is_foreseen = [&](const Value* value) {
    if (!passes::is_tensor_with_rank(value)) return false;
    return std::ranges::all_of(value->dims(), [&](const Dim& size) {
      return std::ranges::all_of(size.symbols(),
                                 [&](const Dim& symbol) { return std::ranges::count(symbols, symbol) > 0; });
    });
  };
  if (!std::ranges::all_of(graph.results(), is_foreseen)) return std::nullopt;
  batching.keys = symbols;
  std::erase(batching.keys, batching.rows);
  batching.padded = symbols;
  for (const Value* result : graph.results()) batching.results.push_back({result->dims(), result->dims()});
  for (const Node* node : graph.nodes())
    for (const Value* output : node->outputs())
      if (!node->op().has(kView) && !output->constant() && is_foreseen(output))
        batching.tensors.push_back(output->dims());
  return batching;
}

Analysis batch_unequal_sizes(const Model& model) {
  Analysis best{.reasons = {"no dynamic dimension is in every input exactly once, to count the rows of a batch"}};
  std::pair<int, size_t> best_score{-1, 0};
  for (const Dim& rows : input_symbols(*model.graph)) {
    const std::optional<std::vector<int>> axes = axes_of(*model.graph, rows);
    if (!axes) continue;
    Split split{{.rows = rows, .row_axes = *axes}, model.clone()};
    Propagation reached;
    try {
      reached = propagate(*split.batched.graph, split.batching);
      cut(split, reached.layouts);
    } catch (const Error& error) {  // a limit, such as that on a tensor's rank
      if (best_score.first < 0) best.reasons = {error.what()};
      continue;
    }
    const std::pair score{split.batching.gemms + split.batching.recurrences, split.batching.tensors.size()};
    if (score <= best_score) continue;
    best_score = score;
    best = {.reasons = reached.reasons};
    if (score.first > 0 || !split.rest) best.split = std::move(split);
    if (reached.reasons.empty()) break;
  }
  return best;
}

std::vector<std::string> describe_batching(const Model& model) {
  const Analysis analysis = batch_unequal_sizes(model);
  const bool joins_equal_sizes = batch_equal_sizes(model).has_value();
  std::vector<std::string> lines;
  if (analysis.split && analysis.reasons.empty())
    lines.push_back(fmt::format("calls of any sizes share a batch, along {}", analysis.split->batching.rows));
  else if (analysis.split)
    lines.push_back(fmt::format("calls of any sizes share a batch, along {}, but what follows runs row by row",
                                analysis.split->batching.rows));
  else
    lines.emplace_back(joins_equal_sizes ? "calls of equal sizes share a batch, and others run row by row"
                                         : "calls run row by row");
  lines.insert(lines.end(), analysis.reasons.begin(), analysis.reasons.end());
  return lines;
}

}  // namespace treadle::core::ragged
