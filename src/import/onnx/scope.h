#pragma once

#include <unordered_set>

#include "import/onnx/schedule.h"
#include "import/onnx/source_node.h"
#include "import/onnx/tensor_reader.h"

namespace treadle::core::onnx {

// Functions that call functions can stand for exponentially many nodes.
inline constexpr int64_t kMaxConvertedNodes = 1 << 20;

// A parsed model, and what all of its graphs share while they are converted.
struct SourceFile {
  explicit SourceFile(const std::string& path);

  format::Model model;
  Scheduler scheduler;
  TensorReader tensors;
  int64_t converted_nodes = 0;
  bool is_tolerant = false;
};

// The tensors of one graph, or of one call of a function, by name.
class Scope {
 public:
  struct Binding {
    Value* value = nullptr;
    const ElementType* type = nullptr;  // null if it follows from the dtype
    bool is_optional = false;           // a list that stands for an optional, not for a sequence
  };

  // Of the model's own graph.
  Scope(SourceFile& file, Builder& builder);

  // Converts the scheduled nodes, and returns the outputs. The arguments follow the inputs of the caller's node.
  Values run(const Schedule& schedule, const Values& arguments, Scope* caller = nullptr);
  Values build_subgraph(Builder& builder, const format::Graph& graph, const Values& arguments);

  // Looks in the enclosing graphs too. An empty name, and an argument left out of a call, have a null value.
  Binding lookup(std::string_view name) const;
  // What the call that this scope lies in gave for one of the function's attributes; null if it has no value.
  const format::Attribute* function_attribute(std::string_view name) const;

  SourceFile& file() const { return file_; }
  Builder& builder() const { return builder_; }
  int64_t opset() const { return opset_; }

 private:
  Scope(const Scope& outer, Builder& builder);
  void bind(std::string_view name, Binding binding);
  bool gives_optional(const SourceNode& node, int output) const;
  void convert(const format::Node& proto);
  Values outputs_of(const format::Node& proto, SourceNode& node, const std::string& name);
  Values call(const format::Function& function, const SourceNode& node, const std::string& name);

  SourceFile& file_;
  Builder& builder_;
  int64_t opset_;
  const Scope* outer_ = nullptr;
  // The call that this scope lies in, if any, and the prefix of its nodes' names.
  const SourceNode* call_ = nullptr;
  const format::Function* function_ = nullptr;
  std::string prefix_;
  std::unordered_map<std::string_view, Binding> bindings_;
  // The node being converted, and which results of its subgraphs or its function have been optionals.
  const SourceNode* node_ = nullptr;
  std::unordered_set<size_t> optional_results_;
};

}  // namespace treadle::core::onnx
