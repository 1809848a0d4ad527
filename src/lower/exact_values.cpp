#include <unordered_map>

#include "lower/precision.h"
#include "ops/combined_nms.h"
#include "ops/control_flow.h"

namespace treadle::core::lower {
namespace {

// Ops that pick among scores. Rounding may change a close call, as it may any output, but not turn 2049 into 2048.
bool selects(const Node& node) {
  return node.op().has(kSizesItself) || node.is_any({op::ArgMax, op::ArgMin, op::TopK, op::CombinedNMS});
}

bool reads_bits(const Node& node) {
  return node.is(op::BitCast) ||
         (node.is(op::Cast) && is_float(node.input(0)->dtype()) && is_integer(node.output()->dtype()));
}

class Search {
 public:
  explicit Search(const Graph& graph) {
    seed(graph);
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      value->producer() ? trace_output(*value->producer(), value->index()) : trace_param(*value);
    }
  }

  std::unordered_set<const Value*> found;

 private:
  void mark(const Value* value) {
    if (value && found.insert(value).second) pending_.push_back(value);
  }

  void mark_inputs(const Node& node) {
    for (const Value* input : node.inputs()) mark(input);
  }

  void seed(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      for (int i = 0; i < static_cast<int>(node->inputs().size()); ++i) {
        if (node->op().is_size_input(i)) mark(node->input(i));
      }
      if (reads_bits(*node) || node->is(op::If)) mark(node->input(0));
      if (node->is(op::Loop)) {
        const LoopPorts ports = LoopPorts::of(*node);
        for (const Value* value : {ports.count, ports.condition, node->region().results()[0]}) mark(value);
      }
      for (int r = 0; r < node->region_count(); ++r) {
        owners_[&node->region(r)] = node;
        seed(node->region(r));
      }
    }
  }

  void trace_output(const Node& node, int output) {
    if (node.is(op::Loop)) {
      mark(node.region().results()[1 + output]);
      // After no iterations, a carried output is its input.
      if (output < static_cast<int>(LoopPorts::of(node).carried.size())) mark(node.region().param(1 + output));
    } else if (node.is(op::If)) {
      for (const int branch : {0, 1}) {
        if (branch_error(node, branch).empty()) mark(node.region(branch).results()[output]);
      }
    } else if (!node.op().has(kShapeOnly) && !selects(node)) {
      mark_inputs(node);
    }
  }

  void trace_param(const Value& param) {
    const auto owner = owners_.find(&param.graph());
    if (owner == owners_.end()) return;
    const Node& node = *owner->second;
    const size_t index = param.index();
    if (node.is(op::If)) {
      mark(branch_arguments(node, &param.graph() == &node.region(0) ? 0 : 1)[index]);
    } else if (!node.is(op::Loop)) {
      mark_inputs(node);
    } else if (index > 0) {
      mark(node.input(1 + index));
      if (index <= LoopPorts::of(node).carried.size()) mark(node.region().results()[index]);
    }
  }

  std::vector<const Value*> pending_;
  std::unordered_map<const Graph*, const Node*> owners_;
};

}  // namespace

std::unordered_set<const Value*> find_exact_values(const Graph& graph) { return Search(graph).found; }

}  // namespace treadle::core::lower
