#pragma once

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
  bool has_optionals = false;
  bool is_tolerant = false;
};

// The tensors of one graph, or of one call of a function, by name.
class Scope {
 public:
  struct Binding {
    Value* value = nullptr;
    const ElementType* type = nullptr;  // null if it follows from the dtype
  };

  // Of the model's own graph.
  Scope(SourceFile& file, Builder& builder);

  // Converts the scheduled nodes, and returns the outputs.
  Values run(const Schedule& schedule, const Values& arguments);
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
};

}  // namespace treadle::core::onnx
