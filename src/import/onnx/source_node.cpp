#include "import/onnx/source_node.h"

#include <algorithm>

#include "base/text.h"
#include "import/onnx/attributes.h"
#include "import/onnx/scope.h"

namespace treadle::core::onnx {
namespace {

// The format's numbers for the kinds of attribute.
enum Kind : uint8_t { kUnstated, kReal, kInteger, kText, kTensor, kGraph, kReals, kIntegers, kTexts, kType = 13 };

}  // namespace

Values Subgraph::build(Builder& b, const Values& arguments) const {
  return outer_.build_subgraph(b, attribute_.graph(), arguments);
}

int Subgraph::output_count() const { return attribute_.graph().output_size(); }

bool Subgraph::input_is_vector(int input) const {
  const format::Graph& graph = attribute_.graph();
  return input < graph.input_size() && graph.input(input).type().tensor().shape().dim_size() == 1;
}

DType Subgraph::output_dtype(int output) const {
  return element_type(attribute_.graph().output(output).type().tensor().element_type()).dtype;
}

SourceNode::SourceNode(Scope& scope, const format::Node& proto)
    : scope_(scope), proto_(proto), is_read_(proto.attribute_size()) {
  for (const std::string& name : proto.input()) inputs_.push_back(scope.lookup(name).value);
}

const std::string& SourceNode::op_type() const { return proto_.op_type(); }
int64_t SourceNode::opset() const { return scope_.opset(); }

Value* SourceNode::in(int input) const {
  require(optional(input) != nullptr, "input {} is missing", input);
  return inputs_[input];
}

Values SourceNode::inputs(int first) const {
  Values values;
  for (int input = first; input < input_count(); ++input) values.push_back(in(input));
  return values;
}

Value* SourceNode::ints_or_input(std::string_view attribute, int input) const {
  return has(attribute) ? scope_.builder().ints(ints(attribute)) : optional(input);
}

int SourceNode::output_count() const { return proto_.output_size(); }
bool SourceNode::wants(int output) const { return output < output_count() && !proto_.output(output).empty(); }

const format::Attribute* SourceNode::find(std::string_view name) const {
  for (int i = 0; i < proto_.attribute_size(); ++i) {
    const format::Attribute& attribute = proto_.attribute(i);
    if (attribute.name() != name) continue;
    is_read_[i] = true;
    return attribute.reference().empty() ? &attribute : scope_.function_attribute(attribute.reference());
  }
  return nullptr;
}

void SourceNode::require_all_read() const {
  for (int i = 0; i < proto_.attribute_size(); ++i) {
    const std::string& name = proto_.attribute(i).name();
    require(is_read_[i] || may_go_unread(op_type(), name) || !has(name),
            "the attribute '{}' is not supported, and may change the result\n  export the model for an earlier opset",
            name);
  }
}

const format::Attribute* SourceNode::find(std::string_view name, int kind, bool is_required) const {
  const format::Attribute* attribute = find(name);
  require(attribute || !is_required, "the attribute '{}' is missing", name);
  require(!attribute || attribute->kind() == kind || attribute->kind() == kUnstated,
          "the attribute '{}' is of the wrong kind", name);
  return attribute;
}

int64_t SourceNode::wide_integer(std::string_view name, std::optional<int64_t> fallback) const {
  const format::Attribute* attribute = find(name, kInteger, !fallback);
  return attribute ? attribute->integer() : *fallback;
}

int64_t SourceNode::integer(std::string_view name, std::optional<int64_t> fallback) const {
  const int64_t value = wide_integer(name, fallback);
  require(value >= -kMaxDimension && value <= kMaxDimension, "the attribute '{}' is {}, which is out of range", name,
          value);
  return value;
}

double SourceNode::real(std::string_view name, std::optional<double> fallback) const {
  const format::Attribute* attribute = find(name, kReal, !fallback);
  return attribute ? attribute->real() : *fallback;
}

std::string SourceNode::text(std::string_view name, const char* fallback) const {
  const format::Attribute* attribute = find(name, kText, !fallback);
  return attribute ? attribute->text() : fallback;
}

int SourceNode::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string value = text(name, "");
  const auto* found = value.empty() ? choices.begin() : std::ranges::find(choices, value);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());

  fail("the attribute '{}' is '{}', but must be one of {}", name, value, joined(choices));
}

Ints SourceNode::ints(std::string_view name) const {
  const format::Attribute* attribute = find(name, kIntegers, false);
  return attribute ? Ints(attribute->integers().begin(), attribute->integers().end()) : Ints{};
}

Floats SourceNode::reals(std::string_view name) const {
  const format::Attribute* attribute = find(name, kReals, false);
  return attribute ? Floats(attribute->reals().begin(), attribute->reals().end()) : Floats{};
}

std::vector<std::string> SourceNode::texts(std::string_view name) const {
  const format::Attribute* attribute = find(name, kTexts, false);
  if (!attribute) return {};
  return {attribute->texts().begin(), attribute->texts().end()};
}

Tensor SourceNode::tensor(std::string_view name) {
  TensorReader& reader = scope_.file().tensors;
  if (const format::Attribute* sparse = find(name); sparse && sparse->has_sparse_tensor())
    return reader.read(sparse->sparse_tensor());
  const format::Tensor& proto = find(name, kTensor, true)->tensor();
  set_output_type(element_type(proto.data_type()));
  return reader.read(proto);
}

DType SourceNode::tensor_type(std::string_view name) const {
  const format::Type& type = find(name, kType, true)->type();
  require(type.has_tensor(), "the attribute '{}' must be the type of a tensor", name);
  return element_type(type.tensor().element_type()).dtype;
}

Subgraph SourceNode::subgraph(std::string_view name) const { return {scope_, *find(name, kGraph, true)}; }

const ElementType& SourceNode::input_type(int input) const {
  const DType dtype = in(input)->dtype();
  const ElementType* stated = scope_.lookup(proto_.input(input)).type;
  return stated ? *stated : element_type(dtype);
}

const ElementType& SourceNode::output_type(const Value& output) const {
  if (output_type_) return *output_type_;
  return optional(0) && in(0)->dtype() == output.dtype() ? input_type(0) : element_type(output.dtype());
}

bool SourceNode::is_optional(int input) const {
  return optional(input) && in(input)->type.is_list && scope_.lookup(proto_.input(input)).is_optional;
}

}  // namespace treadle::core::onnx
