#include "import/tensorflow/ports.h"

#include <algorithm>
#include <unordered_set>

#include "import/tensorflow/converter.h"

namespace treadle::core::tensorflow {
namespace {

// Whether a node that nothing reads is a result, and not something left over from control flow, training or saving.
bool could_be_output(const SourceNode& node) {
  if (node.inputs.empty() || node.is_any({"Assert", "Switch", "PrintV2", "SaveV2", "RestoreV2"})) return false;
  if (node.op == "Identity" && node.inputs[0].node->is_any({"Switch", "_SwitchN"})) return false;
  return !node.op.ends_with("Summary") && !node.op.starts_with("Assign") && !node.op.starts_with("Apply");
}

// Outputs after the first that are there for TensorFlow's own use.
bool has_side_outputs(const SourceNode& node) {
  return node.op.starts_with("FusedBatchNorm") || node.op.starts_with("TensorListConcat") ||
         node.is_any({"Merge", "TensorArrayConcatV3"});
}

// TensorFlow 2 names them Identity, Identity_1 and so on.
bool is_function_result(std::string_view name) {
  return name.substr(0, name.find_last_not_of("_0123456789") + 1) == "Identity";
}

// The file's nodes that depend on an input, and that nothing reads.
SourceNodes final_nodes(SourceGraph& graph) {
  std::unordered_map<const SourceNode*, SourceNodes> readers;
  SourceNodes inputs;
  for (SourceNode& node : graph.nodes()) {
    for (SourceNode* earlier : predecessors(node)) readers[earlier].push_back(&node);
    if (is_placeholder(node) || node.op == kInput) inputs.push_back(&node);
  }
  const SourceNodes reached = reachable(inputs, [&](SourceNode& node) { return readers[&node]; });
  const std::unordered_set<const SourceNode*> depends_on_input(reached.begin(), reached.end());

  SourceNodes nodes;
  for (size_t i = 0; i < graph.top_level_count(); ++i) {
    SourceNode& node = graph.nodes()[i];
    if (!readers[&node].empty() || !could_be_output(node)) continue;
    if (inputs.empty() || depends_on_input.contains(&node) || is_function_result(node.name)) nodes.push_back(&node);
  }
  return nodes;
}

}  // namespace

bool is_placeholder(const SourceNode& node) { return node.is_any({"Placeholder", "PlaceholderV2"}); }

std::vector<Port> find_outputs(SourceGraph& graph) {
  SourceNodes nodes = final_nodes(graph);
  require(!nodes.empty(), "found no output in the graph; name one with --output");
  // A loop has an Exit for every variable, wanted or not.
  const auto is_exit = [](const SourceNode* node) { return node->op == "Exit"; };
  if (!std::all_of(nodes.begin(), nodes.end(), is_exit)) std::erase_if(nodes, is_exit);
  // Freezing a function leaves its nodes in any order.
  if (std::all_of(nodes.begin(), nodes.end(), [](const SourceNode* node) { return is_function_result(node->name); }))
    std::sort(nodes.begin(), nodes.end(),
              [](const SourceNode* a, const SourceNode* b) { return comes_before(a->name, b->name); });

  std::vector<Port> outputs;
  for (const SourceNode* node : nodes) {
    for (int i = 0, count = has_side_outputs(*node) ? 1 : output_count(*node); i < count; ++i) {
      const std::string name = i == 0 ? node->name : fmt::format("{}:{}", node->name, i);
      outputs.push_back({name, name});
    }
  }
  require(!outputs.empty(), "{} gives no value; name an output with --output", nodes[0]->name);
  return outputs;
}

bool comes_before(std::string_view a, std::string_view b) {
  const auto key = [](std::string_view name) {
    return std::tuple(name.substr(0, name.find_last_not_of("0123456789") + 1), name.size(), name);
  };
  return key(a) < key(b);
}

}  // namespace treadle::core::tensorflow
