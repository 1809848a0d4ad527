#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/onnx/element_type.h"
#include "ir/builder.h"

namespace treadle::core::onnx {

namespace format {
class Attribute;
class Node;
}  // namespace format

class Scope;

// A subgraph that a node holds. It may read any tensor that the node could.
class Subgraph {
 public:
  Subgraph(Scope& outer, const format::Attribute& attribute) : outer_(outer), attribute_(attribute) {}

  // Adds its nodes, with `arguments` for its inputs, and returns its outputs.
  Values build(Builder& b, const Values& arguments) const;
  int output_count() const;
  // As the file declares them.
  bool input_is_vector(int input) const;
  DType output_dtype(int output) const;

 private:
  Scope& outer_;
  const format::Attribute& attribute_;
};

// An ONNX node as its converter sees it. Getters throw if what they name is of another kind, or is missing and has
// no fallback.
class SourceNode {
 public:
  SourceNode(Scope& scope, const format::Node& proto);

  const std::string& op_type() const;
  int64_t opset() const;  // of the standard domain

  int input_count() const { return static_cast<int>(inputs_.size()); }
  Value* in(int input) const;
  Value* optional(int input) const { return input < input_count() ? inputs_[input] : nullptr; }
  Values inputs(int first = 0) const;  // all must be present
  // For an op that is another with its operands converted first.
  void set_inputs(Values inputs) { inputs_ = std::move(inputs); }
  // The integers that older opsets give as `attribute`, and newer ones as `input`; null if there is neither.
  Value* ints_or_input(std::string_view attribute, int input) const;

  int output_count() const;
  bool wants(int output) const;

  bool has(std::string_view name) const { return find(name) != nullptr; }
  // The first fits 32 bits, so that arithmetic on it cannot overflow.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  int64_t wide_integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::string text(std::string_view name, const char* fallback = nullptr) const;
  // The position in `choices` of a text attribute, whose default is the first.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  // These three are empty if the attribute is missing.
  Ints ints(std::string_view name) const;
  Floats reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  Tensor tensor(std::string_view name);  // dense or sparse; also sets the output's element type
  DType tensor_type(std::string_view name) const;
  Subgraph subgraph(std::string_view name) const;

  // A narrow element type travels with its tensor. Output 0 has that of input 0 if their dtypes are the same,
  // unless the converter sets another.
  const ElementType& input_type(int input) const;
  void set_output_type(const ElementType& type) { output_type_ = &type; }
  const ElementType& output_type(const Value& output) const;

  // Sequences and optionals are both lists, which this tells apart.
  bool is_optional(int input) const;

  const format::Attribute* find(std::string_view name) const;
  // Once the converter is done: throws if it has passed over an attribute that could matter.
  void require_all_read() const;

 private:
  const format::Attribute* find(std::string_view name, int kind, bool is_required) const;

  Scope& scope_;
  const format::Node& proto_;
  Values inputs_;
  mutable std::vector<bool> is_read_;  // by attribute
  const ElementType* output_type_ = nullptr;
};

}  // namespace treadle::core::onnx
