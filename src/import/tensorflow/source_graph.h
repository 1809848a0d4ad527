#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "import/tensorflow/source_node.h"

namespace treadle::core::tensorflow {

namespace schema {
class GraphDef;
}

// A GraphDef as one flat graph: functions are inlined, and While, If and Case are spelled with Switch and Merge, so
// that there is one form of control flow to raise. Nodes point into the GraphDef, which must outlive them.
class SourceGraph {
 public:
  explicit SourceGraph(const schema::GraphDef& def);
  SourceGraph(const SourceGraph&) = delete;
  SourceGraph& operator=(const SourceGraph&) = delete;

  // The file's own nodes come first, in its order.
  std::deque<SourceNode>& nodes() { return nodes_; }
  size_t top_level_count() const { return top_level_count_; }

  SourceNode& add(std::string name, std::string_view op, Edges inputs = {}, Edges controls = {});
  SourceNode& add(std::string name, const schema::NodeDef& def);  // without its inputs
  Edge tensor(std::string_view name) const;                       // "node" or "node:index"; throws if there is none

  const Context* root() const { return &contexts_.front(); }
  Context& add_context(const Context* parent);

 private:
  std::deque<SourceNode> nodes_;
  std::deque<Context> contexts_{1};
  std::unordered_map<std::string_view, SourceNode*> by_name_;
  size_t top_level_count_ = 0, bytes_ = 0;
};

// The roots and all that they depend on, each after its dependencies. Throws on a cycle.
SourceNodes post_order(const SourceNodes& roots, const std::function<SourceNodes(SourceNode&)>& dependencies);
// The roots and all that `successors` leads to, which may go round in circles.
SourceNodes reachable(const SourceNodes& roots, const std::function<SourceNodes(SourceNode&)>& successors);
// The nodes of the inputs and of the controls.
SourceNodes predecessors(const SourceNode& node);

// The number in "name:3"; throws if it is none.
int parse_output_index(std::string_view digits);

}  // namespace treadle::core::tensorflow
