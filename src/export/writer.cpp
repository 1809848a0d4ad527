#include "export/writer.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "import/foreign.h"
#include "import/onnx/element_type.h"
#include "onnx_format.pb.h"

namespace treadle::core::onnx {
namespace {

// The format's numbers for the kinds of attribute.
enum Kind : uint8_t { kReal = 1, kInteger, kText, kGraph = 5, kReals, kIntegers, kTexts };

std::map<std::string, Exporter, std::less<>>& exporters() {
  static std::map<std::string, Exporter, std::less<>> all;
  return all;
}

format::Attribute& add_attribute(format::Node& node, const std::string& name, Kind kind) {
  format::Attribute& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_kind(kind);
  return attribute;
}

void add_attribute(format::Node& node, const Attr& attr) {
  if (const auto* integer = std::get_if<int64_t>(&attr.value))
    add_attribute(node, attr.name, kInteger).set_integer(*integer);
  if (const auto* real = std::get_if<double>(&attr.value))
    add_attribute(node, attr.name, kReal).set_real(static_cast<float>(*real));
  if (const auto* text = std::get_if<std::string>(&attr.value)) add_attribute(node, attr.name, kText).set_text(*text);
  if (const auto* ints = std::get_if<Ints>(&attr.value); ints && !ints->empty())
    add_attribute(node, attr.name, kIntegers).mutable_integers()->Add(ints->begin(), ints->end());
  if (const auto* reals = std::get_if<Floats>(&attr.value); reals && !reals->empty())
    add_attribute(node, attr.name, kReals).mutable_reals()->Add(reals->begin(), reals->end());
}

}  // namespace

ExporterRegistration::ExporterRegistration(std::initializer_list<std::pair<std::string_view, Exporter>> entries) {
  for (const auto& [ops, exporter] : entries)
    for (const auto op : std::views::split(ops, ' ')) exporters().emplace(std::string(op.begin(), op.end()), exporter);
}

void describe(format::ValueInfo& info, const std::string& name, const Type& type, bool names_sizes) {
  info.set_name(name);
  format::Type& plain =
      type.is_list ? *info.mutable_type()->mutable_sequence()->mutable_element() : *info.mutable_type();
  plain.mutable_tensor()->set_element_type(element_type(type.dtype).number);
  if (!type.has_rank() || type.is_list) return;
  format::Type::Shape& shape = *plain.mutable_tensor()->mutable_shape();
  for (const Dim& size : type.dims()) {
    format::Type::Dimension& dim = *shape.add_dim();
    const std::string label = to_string(size);
    if (size.is_constant())
      dim.set_value(size.value());
    else if (names_sizes && size.symbol_id())
      dim.set_name(label.starts_with('?') ? "size_" + label.substr(1) : label);
  }
}

Writer::Writer(format::Graph& root, const Texts& reserved)
    : root_(root), graph_(&root), taken_(reserved.begin(), reserved.end()) {}

std::string Writer::fresh(const std::string& hint) {
  std::string name = hint;
  while (name.empty() || !taken_.insert(name).second) name = fmt::format("{}_{}", hint, ++repeats_[hint]);
  return name;
}

std::string Writer::constant(const Tensor& tensor, const std::string& hint) {
  const std::string_view bytes(tensor.as<char>(), tensor.bytes());
  std::string unshared;
  std::string& name = tensor.count() <= kSmallTensor ? small_constants_[to_string(tensor).append(bytes)] : unshared;
  if (!name.empty()) return name;
  name = typed_constant(tensor, element_type(tensor.dtype).number, hint);
  return name;
}

std::string Writer::typed_constant(const Tensor& tensor, int element_type, const std::string& hint) {
  format::Tensor& saved = *root_.add_initializer();
  saved.set_name(fresh(hint.empty() ? source_ + "_constant" : hint));
  saved.set_data_type(element_type);
  saved.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
  saved.set_raw_data(tensor.as<char>(), tensor.bytes());
  return saved.name();
}

std::string Writer::operator()(Value* value) {
  if (!value) return "";
  if (!names_.contains(value)) {
    if (value->constant())
      names_[value] = constant(*value->constant(), value->name);
    else
      convert(*value->producer());
  }
  return names_.at(value);
}

Texts Writer::operator()(const Values& values) {
  Texts names;
  for (Value* value : values) names.push_back((*this)(value));
  return names;
}

Texts Writer::write(const Graph& graph) {
  for (Node* node : graph.nodes())
    if (!std::ranges::all_of(node->outputs(), &Value::constant) && !names_.contains(node->output())) convert(*node);
  return (*this)(graph.results());
}

void Writer::convert(Node& node) {
  const std::string outer = std::exchange(source_, node.sources.empty() ? shown_op(node) : node.sources[0]);
  Texts names;
  try {
    const auto found = exporters().find(node.op().name);
    Builder b(node);
    if (found != exporters().end()) {
      names = found->second(*this, b, node);
    } else if (node.op().decompose) {
      names = (*this)(node.op().decompose(b, node));
    } else {
      require(node.op().has(kElementwise), "the standard has no such operator");
      names = export_elementwise(*this, b, node);
    }
  } catch (const Error& error) {
    failures_.emplace(shown_op(node), fmt::format("node '{}': {}", source_, error.what()));
  }
  names.resize(node.output_count());
  for (int i = 0; i < node.output_count(); ++i) names_[node.output(i)] = names[i];
  source_ = outer;
}

Texts Writer::emit(const std::string& op, const Texts& inputs, const Attrs& attrs, int outputs) {
  format::Node& node = *graph_->add_node();
  node.set_op_type(op);
  const auto last = std::find_if(inputs.rbegin(), inputs.rend(), [](const std::string& name) { return !name.empty(); });
  node.mutable_input()->Add(inputs.begin(), last.base());
  for (const Attr& attr : attrs.all()) add_attribute(node, attr);
  Texts names;
  while (std::ssize(names) < outputs) node.add_output(names.emplace_back(fresh(source_)));
  node.set_name(names.at(0));
  return names;
}

void Writer::add_texts(const std::string& attribute, const Texts& texts) {
  add_attribute(*graph_->mutable_node()->rbegin(), attribute, kTexts).mutable_texts()->Add(texts.begin(), texts.end());
}

Writer::Subgraph Writer::subgraph(const std::vector<Type>& inputs, const std::vector<Type>& outputs,
                                  const std::function<Texts(const Texts&)>& body) {
  auto graph = std::make_shared<format::Graph>();
  graph->set_name(fresh(source_ + "_graph"));
  const auto restore = [this](format::Graph* outer) { graph_ = outer; };
  const std::unique_ptr<format::Graph, decltype(restore)> guard(std::exchange(graph_, graph.get()), restore);
  Texts arguments;
  for (const Type& type : inputs) describe(*graph->add_input(), arguments.emplace_back(fresh(source_)), type, false);
  const Texts results = body(arguments);
  // A subgraph's outputs must be distinct, and its own nodes'.
  for (size_t i = 0; i < outputs.size(); ++i)
    describe(*graph->add_output(), emit("Identity", {results[i]})[0], outputs[i], false);
  return graph;
}

void Writer::add_subgraph(const std::string& attribute, const Subgraph& subgraph) {
  add_attribute(*graph_->mutable_node()->rbegin(), attribute, kGraph).mutable_graph()->Swap(subgraph.get());
}

}  // namespace treadle::core::onnx
