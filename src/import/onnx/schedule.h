#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "onnx_format.pb.h"

namespace treadle::core::onnx {

// Names point into the parsed file or the import options, which outlive everything here.
using Names = std::vector<std::string_view>;

// What it takes to compute some tensors of a graph or a function from others.
struct Schedule {
  Names inputs, outputs;
  // Only those that the outputs need, each after those that it reads, and otherwise in the file's order.
  std::vector<const format::Node*> nodes;
  // The weights that are read. One pointer of each pair is set.
  std::vector<std::pair<const format::Tensor*, const format::SparseTensor*>> weights;
  // What is read, here or in a subgraph, and is not defined here.
  std::set<std::string_view> outer_names;
  // By op, a node that uses it; subgraphs and functions included.
  std::map<std::string, std::string> unsupported;
};

// Schedules a model's graph, and each of its subgraphs and functions once.
class Scheduler {
 public:
  explicit Scheduler(const format::Model& model);

  // Throws on a cycle, and on a tensor that is defined twice.
  Schedule plan(const format::Graph& graph, Names inputs, Names outputs);
  const Schedule& of(const format::Graph& subgraph);
  const Schedule& of(const format::Function& function);

  const format::Function* function_called_by(const format::Node& node) const;

 private:
  using Nodes = google::protobuf::RepeatedPtrField<format::Node>;
  class Search;

  std::map<std::pair<std::string, std::string>, const format::Function*> functions_;
  std::unordered_map<const void*, Schedule> schedules_;
  int depth_ = 0;
};

// "Conv", or outside the standard domain "com.microsoft.FusedConv".
std::string qualified_name(const std::string& domain, const std::string& op_type);
// The node's name or, if it has none, its first output's.
std::string node_name(const format::Node& node);
// The graph's inputs without those that have an initialiser, which are weights.
Names true_inputs(const format::Graph& graph);
Names output_names(const format::Graph& graph);

}  // namespace treadle::core::onnx
