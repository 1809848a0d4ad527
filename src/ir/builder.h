#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace treadle::core {

// Adds nodes to a graph, inferring their types at once. A node that its shape rule rejects is not added.
class Builder {
 public:
  // Appends to `graph`.
  explicit Builder(Graph& graph) : graph_(&graph) {}
  // Inserts before `node`; new nodes inherit its sources.
  explicit Builder(Node& node) : sources(node.sources), graph_(&node.graph()), before_(&node) {}
  // Appends to a region. Values of the graphs around it may be used as they are: each becomes a trailing
  // parameter, and captured() lists what the owning node must pass for them.
  Builder(Graph& region, Builder& outer);

  // Given to every new node. Importers set it to the source node's name.
  std::vector<std::string> sources;

  Graph& graph() const { return *graph_; }

  // Output 0 of a new node, or a constant if the node folds.
  Value* op(std::string_view name, const Values& inputs, const Attrs& attrs = {});
  // Never folds. The second form takes a back end's own ops, which are not registered by name.
  Node& node(std::string_view name, const Values& inputs, const Attrs& attrs = {}, Regions regions = {});
  Node& node(const OpDef& op, const Values& inputs, const Attrs& attrs = {}, Regions regions = {});
  // A node like `original`, of any graph, on other inputs.
  Node& copy(const Node& original, const Values& inputs);
  // Copies the nodes of `region`, with `arguments` for its parameters, and returns its results.
  Values inline_region(const Graph& region, const Values& arguments);

  Value* constant(const Tensor& tensor);
  Value* scalar(DType dtype, double value);
  Value* integer(int64_t value);    // int64, rank 0
  Value* ints(const Ints& values);  // int64, rank 1

  // The value as this graph sees it: itself, or a captured parameter, or a copy of an outer constant.
  Value* capture(Value* value);
  const Values& captured() const { return captured_; }
  // How many regions, and how many of them loop bodies, lie around this point. Set by the control flow builders.
  int region_depth = 0, loop_depth = 0;

 private:
  Graph* graph_;
  Node* before_ = nullptr;
  Builder* outer_ = nullptr;
  Values captured_, captured_params_;
};

}  // namespace treadle::core
