#include "import/tensorflow/raise.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace treadle::core::tensorflow {
namespace {

constexpr std::string_view kFrame = "(frame)";
constexpr int64_t kMaxBranches = 4096;
// The context of what a constant selector rules out.
constexpr const Context* kDead = nullptr;

bool passes_on_first_input(const SourceNode& node) {
  return node.is_any({"Identity", "StopGradient", "PreventGradient", "Snapshot", "DeepCopy", "GuaranteeConst",
                      "EnsureShape", "CheckNumerics", "CheckNumericsV2", "Print", "DebugIdentity", "DebugIdentityV2",
                      "PlaceholderWithDefault", "ReadVariableOp", "Enter", "NextIteration", "LoopCond"});
}

const Context* context_of(const Edge& edge) {
  const SourceNode& node = *edge.node;
  if (edge.index < 0 || node.branches.empty() || node.op == kChoice) return node.context;
  require(edge.index < std::ssize(node.branches), "{} has no output {}", node.name, edge.index);
  return node.branches[edge.index];
}

bool encloses(const Context* outer, const Context* inner) {
  while (inner->depth > outer->depth) inner = inner->parent;
  return inner == outer;
}

// A node runs in the innermost context of anything that it waits for.
const Context* innermost_context(const SourceNode& node, const Edges& edges, const Context* context) {
  for (const Edge& edge : edges) {
    const Context* other = context_of(edge);
    if (context == kDead || other == kDead) return kDead;
    if (encloses(context, other)) context = other;
    require(encloses(other, context), "{} reads from two loops or branches, neither of which holds the other",
            node.name);
  }
  return context;
}

Edge required_input(const SourceNode& node, size_t index) {
  require(index < node.inputs.size(), "{} ({}) lacks input {}", node.name, node.op, index);
  return node.inputs[index].resolved();
}

class Raiser {
 public:
  explicit Raiser(SourceGraph& graph) : graph_(graph) {}

  SourceNodes run(const SourceNodes& roots) {
    mark_loops();
    // With the edges back to loop variables left out, the graph has an order.
    SourceNodes order = post_order(reachable(roots, predecessors), [](const SourceNode& node) {
      return node.op == kLoopVariable ? SourceNodes{node.inputs[0].node} : predecessors(node);
    });
    for (SourceNode* node : order) visit(*node);
    std::erase_if(order, [](const SourceNode* node) { return node->context == kDead; });
    for (const SourceNode* node : order) {
      if (node->op != kLoopVariable) continue;
      require(context_of(node->inputs[1]) == node->context, "{}: the next value comes from outside the loop",
              node->name);
    }
    while (forward_invariants(order)) {
    }
    return order;
  }

 private:
  // Makes the Enters of a frame wait for one node, which waits for all that they do.
  void mark_loops() {
    std::map<std::string, SourceNode*> frames;
    for (size_t i = 0, count = graph_.nodes().size(); i < count; ++i) {
      SourceNode& node = graph_.nodes()[i];
      if (node.op == "Enter") {
        SourceNode*& frame = frames[node.text("frame_name")];
        if (!frame) frame = &graph_.add(node.name, kFrame);
        frame->controls.insert(frame->controls.end(), node.inputs.begin(), node.inputs.end());
        frame->controls.insert(frame->controls.end(), node.controls.begin(), node.controls.end());
        node.controls = {frame->output()};
      } else if (node.op == "Merge" && node.inputs.size() == 2) {
        if (node.inputs[0].from("NextIteration")) std::swap(node.inputs[0], node.inputs[1]);
        if (node.inputs[1].from("NextIteration")) node.op = kLoopVariable;
      }
    }
  }

  void visit(SourceNode& node) {
    if (node.op == kLoopVariable) {
      node.context = context_of(node.inputs[0]);
      require(node.context == kDead || (node.context->is_loop && node.inputs[0].from("Enter")),
              "{}: a loop variable must start from an Enter", node.name);
      node.controls = {node.inputs[0]};
      return;
    }
    if (node.op == "Merge") return raise_merge(node);
    node.controls.insert(node.controls.end(), node.inputs.begin(), node.inputs.end());
    node.context = innermost_context(node, node.controls, graph_.root());
    if (node.context == kDead) return;

    if (node.op == kFrame) {
      Context& loop = graph_.add_context(node.context);
      loop.is_loop = true;
      node.context = loops_[&loop] = &loop;
    } else if (node.is_any({"Switch", "_SwitchN"})) {
      raise_switch(node);
    } else if (node.op == "Exit") {
      raise_exit(node);
    } else if (node.op == "IdentityN") {
      for (const Edge& input : node.inputs) node.forwards.push_back(input.resolved());
    } else if (passes_on_first_input(node)) {
      node.forwards = {required_input(node, 0)};
    }
  }

  // Within a branch or a loop's body, a switched value is the value itself.
  void raise_switch(SourceNode& node) {
    const int64_t count = node.op == "Switch" ? 2 : node.integer("num_outs");
    require(count >= 1 && count <= kMaxBranches, "{} has {} branches", node.name, count);
    const Edge selector = required_input(node, 1);
    node.forwards.assign(count, required_input(node, 0));
    if (node.inputs[1].from("LoopCond")) {
      require(node.context->is_loop, "{}: a loop's condition is used outside the loop", node.name);
      loops_.at(node.context)->selector = selector;
    } else if (const Tensor constant = selector.constant(); constant && constant.count() == 1) {
      const int64_t taken = node.op == "Switch" ? constant.get(0) != 0 : constant.get_int(0);
      node.branches.assign(count, kDead);
      node.branches[taken >= 0 && taken < count ? taken : count - 1] = node.context;
    } else if (count > 1) {
      for (int side = 0; side < count; ++side) node.branches.push_back(branch(node.context, selector, side, count));
    }
  }

  const Context* branch(const Context* parent, Edge selector, int side, int64_t count) {
    const Context*& known = branches_[{parent, selector.node, selector.index, side, count}];
    if (known) return known;
    Context& context = graph_.add_context(parent);
    context.selector = selector;
    context.side = side;
    branch_counts_[&context] = count;
    return known = &context;
  }

  void raise_exit(SourceNode& node) {
    const Context* loop = node.context;
    require(loop->is_loop && loop->selector, "{} does not leave a loop", node.name);
    const Edge value = required_input(node, 0);
    require(value.from(kLoopVariable) && value.node->context == loop, "{}: only a loop's variables can leave it",
            node.name);
    node.op = kLoopExit;
    node.inputs = {value, loop->selector};
    node.context = loop->parent;
  }

  void raise_merge(SourceNode& node) {
    Edges alive = node.inputs;
    std::erase_if(alive, [](const Edge& edge) { return context_of(edge) == kDead; });
    node.controls.insert(node.controls.end(), alive.begin(), alive.end());
    node.context = alive.empty() ? kDead : context_of(alive[0]);
    if (alive.size() == 1) node.forwards = {alive[0].resolved()};
    if (alive.size() <= 1) return;

    std::sort(alive.begin(), alive.end(), [](Edge a, Edge b) { return context_of(a)->side < context_of(b)->side; });
    const Context* first = context_of(alive[0]);
    node.inputs = {first->selector};
    for (const Edge& edge : alive) {
      const Context* side = context_of(edge);
      const auto count = branch_counts_.find(side);
      require(count != branch_counts_.end() && count->second == std::ssize(alive) && side->parent == first->parent &&
                  side->selector == first->selector && side->side == std::ssize(node.branches),
              "{}: the inputs of this Merge are not the branches of one condition", node.name);
      node.branches.push_back(side);
      node.inputs.push_back(edge);
    }
    node.op = kChoice;
    node.context = first->parent;
  }

  // What the node always equals, if it only seems to depend on a loop or a choice.
  static Edge invariant_value(SourceNode& node) {
    if (node.op == kLoopVariable) {
      const Edge first = node.inputs[0].resolved(), next = node.inputs[1].resolved();
      if (next == node.output() || next == first) return first;
    } else if (node.op == kLoopExit) {
      if (!node.inputs[0].node->forwards.empty()) return node.inputs[0].resolved();
    } else if (node.op == kChoice) {
      const Edge value = node.inputs[1].resolved();
      const auto is_same = [&](const Edge& other) { return other.resolved() == value; };
      if (std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_same)) return value;
    }
    return {};
  }

  // TensorFlow 2 passes weights and variables through loops as loop variables.
  static bool forward_invariants(const SourceNodes& order) {
    bool changed = false;
    for (SourceNode* node : order) {
      if (!node->forwards.empty()) continue;
      if (const Edge value = invariant_value(*node)) {
        node->forwards = {value};
        changed = true;
      }
    }
    return changed;
  }

  SourceGraph& graph_;
  std::map<const Context*, Context*> loops_;
  std::map<std::tuple<const Context*, SourceNode*, int, int, int64_t>, const Context*> branches_;
  std::map<const Context*, int64_t> branch_counts_;
};

}  // namespace

SourceNodes raise_control_flow(SourceGraph& graph, const SourceNodes& roots) {
  SourceNodes order = Raiser(graph).run(roots);
  for (const SourceNode* root : roots) {
    require(root->context != kDead, "{} lies in a branch that is never taken", root->name);
    require(root->context == graph.root(), "{} lies inside a loop or a branch, so it cannot be an output", root->name);
  }
  // A constant needs no guard, and branches that share only constants share nothing.
  for (SourceNode* node : order)
    if (node->inputs.empty()) node->context = graph.root();
  return order;
}

SourceNodes needed_nodes(Edges& outputs) {
  for (Edge& output : outputs) output = output.resolved();
  const SourceNodes nodes = reachable(nodes_of(outputs), [](SourceNode& node) {
    for (Edge& input : node.inputs) input = input.resolved();
    node.uses.clear();
    return nodes_of(node.inputs);
  });
  for (SourceNode* node : nodes)
    for (const Edge& input : node->inputs) input.node->uses.push_back({node, input.index});
  for (const Edge& output : outputs) output.node->uses.push_back({nullptr, output.index});
  return nodes;
}

}  // namespace treadle::core::tensorflow
