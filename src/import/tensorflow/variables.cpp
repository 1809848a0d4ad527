#include "import/tensorflow/variables.h"

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/log.h"
#include "import/tensorflow/raise.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

// The variable that is the node's first input, if any.
const SourceNode* variable_of(const SourceNode& node) {
  if (node.inputs.empty()) return nullptr;
  const SourceNode* source = node.inputs[0].resolved().node;
  return is_variable(*source) ? source : nullptr;
}

bool assigns(const SourceNode& node) {
  for (std::string_view prefix : {"Assign", "Scatter", "Apply", "ResourceScatter", "ResourceApply"})
    if (node.op.starts_with(prefix)) return true;
  return node.is_any({"StridedSliceAssign", "ResourceStridedSliceAssign"});
}

bool is_in_loop(const SourceNode& node) {
  for (const Context* context = node.context; context; context = context->parent)
    if (context->is_loop) return true;
  return false;
}

// Whether anything reads the variable after `assignment`.
bool is_read_back(const SourceNode& assignment, const SourceNodes& order) {
  const SourceNode* variable = variable_of(assignment);
  std::unordered_set<const SourceNode*> later{&assignment};
  for (const SourceNode* node : order) {
    for (const Edge& earlier : node->controls)
      if (later.contains(earlier.node)) later.insert(node);
    const bool reads = variable->op == "VarHandleOp"
                           ? node->is_any({"ReadVariableOp", "ResourceGather", "ResourceGatherNd"})
                           : !assigns(*node);
    if (reads && later.contains(node) && variable_of(*node) == variable) return true;
  }
  return false;
}

// Nothing if it is changed in a way that is not carried.
Edge value_after(SourceGraph& graph, const SourceNodes& assignments) {
  Edge value = assignments[0]->inputs[0];
  for (const SourceNode* node : assignments) {
    if (node->context != graph.root() || !node->input(1)) return {};
    if (node->is_any({"Assign", "AssignVariableOp"})) {
      value = node->inputs[1];
      continue;
    }
    const bool adds = node->is_any({"AssignAdd", "AssignAddVariableOp"});
    if (!adds && !node->is_any({"AssignSub", "AssignSubVariableOp"})) return {};
    value = graph.add(node->name, adds ? "AddV2" : "Sub", {value, node->inputs[1]}).output();
    value.node->context = graph.root();
  }
  return value;
}

// The text at `index` of a Const of strings.
std::string text_at(Edge edge, int index) {
  const SourceNode* node = edge ? edge.resolved().from("Const") : nullptr;
  require(node != nullptr, "the restore op does not name the checkpoint's entries");
  const auto& texts = node->at("value").tensor().string_val();
  return texts.empty() ? "" : texts[std::min(index, texts.size() - 1)];
}

}  // namespace

bool is_variable(const SourceNode& node) { return node.is_any({"VarHandleOp", "VariableV2", "Variable"}); }

Variables::Variables(const schema::GraphDef& def, std::string_view restore_op, std::string checkpoint_prefix)
    : prefix_(std::move(checkpoint_prefix)) {
  if (restore_op.empty()) return;
  SourceGraph graph(def);
  for (const SourceNode* node : raise_control_flow(graph, {graph.tensor(restore_op).node})) {
    if (!node->is_any({"Assign", "AssignVariableOp"}) || !variable_of(*node) || !node->input(1)) continue;
    const Edge restored = node->inputs[1].resolved();
    if (restored.from("RestoreV2"))
      entries_[variable_of(*node)->name] = text_at(restored.node->input(1), restored.index);
  }
}

Tensor Variables::value(const SourceNode& variable) {
  const auto entry = entries_.find(variable.name);
  require(entry != entries_.end(), "the SavedModel holds no value for the variable {}", variable.name);
  if (!checkpoint_) checkpoint_.emplace(prefix_);
  return checkpoint_->read(entry->second);
}

std::vector<Update> find_updates(SourceGraph& graph, const SourceNodes& order, Edges& outputs) {
  std::unordered_map<const SourceNode*, SourceNodes> pending;
  for (SourceNode* node : order)
    if (assigns(*node) && variable_of(*node)) pending[variable_of(*node)].push_back(node);
  std::vector<Update> updates;
  // A new value may need variables that the outputs do not.
  for (bool has_grown = !pending.empty(); std::exchange(has_grown, false);) {
    for (const SourceNode* variable : needed_nodes(outputs)) {
      const auto assignments = pending.extract(variable);
      if (!assignments) continue;
      for (const SourceNode* node : assignments.mapped())
        require(!is_in_loop(*node) && !is_read_back(*node, order),
                "{} ({}) changes the variable {}, which the outputs then read; pass such state as inputs and outputs",
                node->name, node->op, variable->name);
      const Edge value = value_after(graph, assignments.mapped());
      updates.push_back({variable, static_cast<bool>(value)});
      if (value) outputs.push_back(value);
      has_grown = true;
    }
  }
  if (!updates.empty())
    notice(
        fmt::format("the model updates {} of its variables, {} among them; every run starts from the saved values, "
                    "and a stream carries them",
                    updates.size(), updates[0].variable->name));
  return updates;
}

}  // namespace treadle::core::tensorflow
