#include "import/onnx/scope.h"

#include <climits>
#include <utility>

#include "base/log.h"
#include "import/foreign.h"
#include "import/onnx/op_table.h"

namespace treadle::core::onnx {
namespace {

int64_t standard_opset(const google::protobuf::RepeatedPtrField<format::Opset>& imports, int64_t fallback) {
  for (const format::Opset& opset : imports)
    if (qualified_name(opset.domain(), "").empty()) return opset.version();
  return fallback;
}

format::Model parse(const std::string& path) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  const std::string_view bytes = file->bytes();
  require(bytes.size() <= INT_MAX,
          "an ONNX file cannot exceed 2 GiB\n  save the model with its weights as external data");
  format::Model model;
  require(model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) && model.has_graph(),
          "this is not an ONNX model, or it is damaged or cut short");
  if (const int64_t opset = standard_opset(model.opset_import(), 0); opset > kNewestOpset)
    notice(
        fmt::format("the model uses ONNX opset {}; its operators are read as those of opset {}", opset, kNewestOpset));
  return model;
}

}  // namespace

SourceFile::SourceFile(const std::string& path) : model(parse(path)), scheduler(model), tensors(path) {}

Scope::Scope(SourceFile& file, Builder& builder)
    : file_(file), builder_(builder), opset_(standard_opset(file.model.opset_import(), kNewestOpset)) {}

Scope::Scope(const Scope& outer, Builder& builder)
    : file_(outer.file_),
      builder_(builder),
      opset_(outer.opset_),
      outer_(&outer),
      call_(outer.call_),
      function_(outer.function_),
      prefix_(outer.prefix_) {}

Values Scope::run(const Schedule& schedule, const Values& arguments, Scope* caller) {
  require(arguments.size() == schedule.inputs.size(), "the body has {} inputs, but is given {}", schedule.inputs.size(),
          arguments.size());
  const std::vector<std::string> outer_sources = builder_.sources;
  for (int i = 0; i < std::ssize(arguments); ++i)
    bindings_[schedule.inputs[i]] = {.value = arguments[i], .is_optional = caller && caller->node_->is_optional(i)};
  for (const auto& [dense, sparse] : schedule.weights) {
    const format::Tensor& values = dense ? *dense : sparse->values();
    builder_.sources = {values.name()};
    Value* weight = builder_.constant(dense ? file_.tensors.read(*dense) : file_.tensors.read(*sparse));
    bind(values.name(), {weight, &element_type(values.data_type())});
  }
  for (const format::Node* node : schedule.nodes) convert(*node);
  builder_.sources = outer_sources;

  Values outputs;
  for (const std::string_view name : schedule.outputs) {
    if (caller && lookup(name).is_optional) caller->optional_results_.insert(outputs.size());
    outputs.push_back(lookup(name).value);
    require(outputs.back() != nullptr, "the output '{}' has no value", name);
  }
  return outputs;
}

Values Scope::build_subgraph(Builder& builder, const format::Graph& graph, const Values& arguments) {
  return Scope(*this, builder).run(file_.scheduler.of(graph), arguments, this);
}

Scope::Binding Scope::lookup(std::string_view name) const {
  if (name.empty()) return {};
  for (const Scope* scope = this; scope; scope = scope->outer_)
    if (const auto found = scope->bindings_.find(name); found != scope->bindings_.end()) return found->second;
  fail("nothing defines the tensor '{}'", name);
}

const format::Attribute* Scope::function_attribute(std::string_view name) const {
  require(call_ != nullptr, "an attribute refers to '{}' outside any function", name);
  if (const format::Attribute* given = call_->find(name)) return given;
  for (const format::Attribute& fallback : function_->attribute_default())
    if (fallback.name() == name) return &fallback;
  return nullptr;
}

void Scope::bind(std::string_view name, Binding binding) {
  // A tensor at which the graph was cut stays an input, even if its node runs for another output.
  bindings_.emplace(name, binding);
  if (binding.value->name.empty()) binding.value->name = prefix_ + std::string(name);
}

bool Scope::gives_optional(const SourceNode& node, int output) const {
  if (node.op_type() == "Optional") return true;
  if (node.op_type() == "Identity") return node.is_optional(0);
  // A loop's body gives its condition first.
  return optional_results_.contains(output + (node.op_type() == "Loop" ? 1 : 0));
}

void Scope::convert(const format::Node& proto) {
  const std::string name = prefix_ + node_name(proto);
  builder_.sources = {name};
  try {
    require(++file_.converted_nodes <= kMaxConvertedNodes, "the model expands to more than {} nodes",
            kMaxConvertedNodes);
    SourceNode node(*this, proto);
    node_ = &node;
    optional_results_.clear();
    const bool is_call = file_.scheduler.function_called_by(proto) != nullptr;
    const Values outputs = outputs_of(proto, node, name);
    for (int i = 0; i < proto.output_size(); ++i) {
      if (!node.wants(i)) continue;
      require(i < std::ssize(outputs) && outputs[i], "output {} ('{}') is not supported", i, proto.output(i));
      bind(proto.output(i),
           {outputs[i], i == 0 && !is_call ? &node.output_type(*outputs[i]) : nullptr, gives_optional(node, i)});
    }
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(name + " (")) throw;  // a shape rule has named the node
    fail("{} ({}): {}", name, proto.op_type(), error.what());
  }
}

Values Scope::outputs_of(const format::Node& proto, SourceNode& node, const std::string& name) {
  const std::string op = qualified_name(proto.domain(), proto.op_type());
  if (const OpDef* custom = find_custom_op(op)) {
    return add_custom_node(
        builder_, *custom, node.inputs(),
        {[&](const auto& key) { return node.has(key); }, [&](const auto& key) { return node.wide_integer(key); },
         [&](const auto& key) { return node.real(key); }, [&](const auto& key) { return node.text(key); },
         [&](const auto& key) { return node.ints(key); }, [&](const auto& key) { return node.reals(key); }});
  }
  const format::Function* function = file_.scheduler.function_called_by(proto);
  const OpEntry* entry = find_entry(op);
  try {
    require(function || entry, "this operator is not supported");
    if (function) return call(*function, node, name);
    Values outputs = entry->convert(builder_, node);
    node.require_all_read();
    return outputs;
  } catch (const Error&) {
    if (!file_.is_tolerant) throw;
    Values inputs;
    for (int i = 0; i < node.input_count(); ++i) inputs.push_back(node.optional(i));
    builder_.sources = {name};
    return add_stand_in(builder_, op, function || entry, inputs, proto.output_size());
  }
}

Values Scope::call(const format::Function& function, const SourceNode& node, const std::string& name) {
  require(node.input_count() <= function.input_size(), "the function has {} inputs, but is given {}",
          function.input_size(), node.input_count());
  Scope inner(file_, builder_);
  inner.opset_ = standard_opset(function.opset_import(), opset_);
  inner.call_ = &node;
  inner.function_ = &function;
  inner.prefix_ = name + "/";
  Values arguments;
  for (int input = 0; input < function.input_size(); ++input) arguments.push_back(node.optional(input));
  return inner.run(file_.scheduler.of(function), arguments, this);
}

}  // namespace treadle::core::onnx
