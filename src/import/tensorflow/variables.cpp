#include "import/tensorflow/variables.h"

#include <set>
#include <unordered_set>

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

void check_assignments(const SourceNodes& order, const SourceNodes& needed) {
  const std::unordered_set<const SourceNode*> is_needed(needed.begin(), needed.end());
  std::set<std::string> updated;
  for (const SourceNode* node : order) {
    const SourceNode* variable = assigns(*node) ? variable_of(*node) : nullptr;
    if (!variable || !is_needed.contains(variable)) continue;
    require(!is_in_loop(*node) && !is_read_back(*node, order),
            "{} ({}) changes the variable {}, which the outputs then read; pass such state as inputs and outputs",
            node->name, node->op, variable->name);
    updated.insert(variable->name);
  }
  if (!updated.empty())
    notice(fmt::format("the model updates {} of its variables, {} among them; every run starts from the saved values",
                       updated.size(), *updated.begin()));
}

}  // namespace treadle::core::tensorflow
