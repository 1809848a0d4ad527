#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "ir/builder.h"

namespace treadle::core::onnx {
namespace format {
class Graph;
class ValueInfo;
}  // namespace format

using Texts = std::vector<std::string>;

// Turns nodes into ONNX's, a graph at a time. A value is written when it is first named, so a converter may build what
// it needs from the IR's own ops, and constants that nothing names are left out.
class Writer {
 public:
  Writer(format::Graph& root, const Texts& reserved);

  // The tensor's name; empty for null.
  std::string operator()(Value* value);
  Texts operator()(const Values& values);
  void bind(const Value* value, std::string name) { names_[value] = std::move(name); }
  // Stores the bytes as the standard's element type of that number, which need not be a DType.
  std::string typed_constant(const Tensor& tensor, int element_type, const std::string& hint = {});
  // Writes every node in order, and returns the names of the results.
  Texts write(const Graph& graph);

  // Integers and reals become attributes of those kinds. Lists that are empty are left out.
  Texts emit(const std::string& op, const Texts& inputs, const Attrs& attrs = {}, int outputs = 1);
  using Subgraph = std::shared_ptr<format::Graph>;
  // `body` gets names for the inputs and returns those of the outputs.
  Subgraph subgraph(const std::vector<Type>& inputs, const std::vector<Type>& outputs,
                    const std::function<Texts(const Texts&)>& body);
  // These two add an attribute to the node that was emitted last.
  void add_texts(const std::string& attribute, const Texts& texts);
  void add_subgraph(const std::string& attribute, const Subgraph& subgraph);

  // By op, a node that could not be written and why.
  const std::map<std::string, std::string>& failures() const { return failures_; }

 private:
  void convert(Node& node);
  std::string constant(const Tensor& tensor, const std::string& hint);
  std::string fresh(const std::string& hint);

  format::Graph& root_;
  format::Graph* graph_;
  std::string source_;
  std::set<std::string> taken_;
  std::map<std::string, int64_t> repeats_;
  std::unordered_map<const Value*, std::string> names_;
  std::map<std::string, std::string> small_constants_, failures_;
};

// With only the sizes that are numbers, unless `names_sizes`.
void describe(format::ValueInfo& info, const std::string& name, const Type& type, bool names_sizes);

// Gives the names of the node's outputs. The builder inserts before the node. Throws if ONNX cannot express it.
using Exporter = Texts (*)(Writer& w, Builder& b, Node& node);

// Each family's file holds one static instance. Op names are separated by spaces.
struct ExporterRegistration {
  ExporterRegistration(std::initializer_list<std::pair<std::string_view, Exporter>> exporters);
};

// For the elementwise functions, which are too many to list.
Texts export_elementwise(Writer& w, Builder& b, Node& node);

}  // namespace treadle::core::onnx
