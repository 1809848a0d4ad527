#include "import/tensorflow/source_graph.h"

#include <charconv>
#include <unordered_set>

#include "import/tensorflow/functions.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

// Inlining can multiply a small file's size without bound.
constexpr size_t kMaxGraphBytes = size_t{1} << 29;
constexpr int kMaxOutputs = 1 << 16;

// RefSwitch, RefEnter and the like differ only in passing a variable by reference.
std::string_view plain_op(std::string_view op) {
  for (std::string_view plain : {"Switch", "Merge", "Enter", "Exit", "NextIteration", "Identity"})
    if (op.starts_with("Ref") && op.substr(3) == plain) return plain;
  return op;
}

}  // namespace

SourceGraph::SourceGraph(const schema::GraphDef& def) {
  for (const schema::NodeDef& node : def.node()) {
    require(!by_name_.contains(node.name()), "two nodes are named '{}'", node.name());
    add(node.name(), node);
  }
  top_level_count_ = nodes_.size();
  for (SourceNode& node : nodes_) {
    for (std::string_view input : node.def->input()) {
      try {
        if (input.starts_with('^'))
          node.controls.push_back({tensor(input.substr(1)).node, -1});
        else
          node.inputs.push_back(tensor(input));
      } catch (const Error& error) {
        fail("{}: {}", node.name, error.what());
      }
    }
  }
  inline_functions(*this, def);
}

SourceNode& SourceGraph::add(std::string name, std::string_view op, Edges inputs, Edges controls) {
  bytes_ += sizeof(SourceNode) + name.size() + op.size() + (inputs.size() + controls.size()) * sizeof(Edge);
  require(bytes_ <= kMaxGraphBytes, "the graph is too large: it has passed {} nodes with its functions inlined",
          nodes_.size());
  SourceNode& node = nodes_.emplace_back(std::move(name), std::string(op), std::move(inputs), std::move(controls));
  node.context = root();
  by_name_.emplace(node.name, &node);
  return node;
}

SourceNode& SourceGraph::add(std::string name, const schema::NodeDef& def) {
  require(def.op().find_first_of("(:") == std::string::npos, "{}: '{}' is not the name of an op", name, def.op());
  bytes_ += def.input_size() * sizeof(Edge);
  SourceNode& node = add(std::move(name), plain_op(def.op()));
  node.def = &def;
  return node;
}

Edge SourceGraph::tensor(std::string_view name) const {
  const size_t colon = name.rfind(':');
  const auto found = by_name_.find(name.substr(0, colon));
  require(found != by_name_.end(), "the graph has no node named '{}'", name.substr(0, colon));
  return found->second->output(colon == std::string_view::npos ? 0 : parse_output_index(name.substr(colon + 1)));
}

Context& SourceGraph::add_context(const Context* parent) {
  require(parent->depth < kMaxRegionDepth, "loops and branches nest more than {} deep", kMaxRegionDepth);
  return contexts_.emplace_back(parent, parent->depth + 1);
}

SourceNodes post_order(const SourceNodes& roots, const std::function<SourceNodes(SourceNode&)>& dependencies) {
  struct Visit {
    SourceNode* node;
    SourceNodes waits_for;
    size_t next = 0;
  };
  std::unordered_map<const SourceNode*, bool> finished;
  std::vector<Visit> path{{nullptr, roots}};
  SourceNodes order;
  while (true) {
    Visit& visit = path.back();
    if (visit.next < visit.waits_for.size()) {
      SourceNode* node = visit.waits_for[visit.next++];
      const auto [state, is_new] = finished.emplace(node, false);
      require(is_new || state->second, "{} depends on itself: the graph has a cycle", node->name);
      if (is_new) path.push_back({node, dependencies(*node)});
      continue;
    }
    if (!visit.node) return order;
    finished[visit.node] = true;
    order.push_back(visit.node);
    path.pop_back();
  }
}

SourceNodes reachable(const SourceNodes& roots, const std::function<SourceNodes(SourceNode&)>& successors) {
  std::unordered_set<const SourceNode*> seen;
  return post_order(roots, [&](SourceNode& node) {
    seen.insert(&node);
    SourceNodes next = successors(node);
    std::erase_if(next, [&](const SourceNode* other) { return seen.contains(other); });
    return next;
  });
}

SourceNodes predecessors(const SourceNode& node) {
  SourceNodes nodes = nodes_of(node.inputs);
  for (const Edge& control : node.controls) nodes.push_back(control.node);
  return nodes;
}

int parse_output_index(std::string_view digits) {
  int index = -1;
  const char* end = digits.data() + digits.size();
  require(std::from_chars(digits.data(), end, index).ptr == end && index >= 0 && index < kMaxOutputs,
          "'{}' is not the index of an output", digits);
  return index;
}

}  // namespace treadle::core::tensorflow
