// Chooses a model's ports, gives the inputs their types, and converts what lies between.

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "import/import.h"
#include "import/onnx/config_files.h"
#include "import/onnx/scope.h"
#include "import/onnx/shared_sizes.h"

namespace treadle::core::onnx {
namespace {

bool is_identifier(const std::string& name) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && name != "None" && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, is_word);
}

const format::ValueInfo* find_info(const google::protobuf::RepeatedPtrField<format::ValueInfo>& infos,
                                   std::string_view name) {
  for (const format::ValueInfo& info : infos)
    if (info.name() == name) return &info;
  return nullptr;
}

// What the node that makes a tensor gives whatever its inputs are; float32 if that depends on them.
DType dtype_by_op(const format::Graph& graph, const std::string& name) {
  for (const format::Node& node : graph.node()) {
    const auto output = std::ranges::find(node.output(), name);
    if (output == node.output().end()) continue;
    const auto is_any = [&](std::initializer_list<std::string_view> ops) {
      return std::ranges::count(ops, node.op_type()) > 0;
    };
    for (const format::Attribute& attribute : node.attribute())
      if (node.op_type() == "Cast" && attribute.name() == "to") return element_type(attribute.integer()).dtype;
    if (is_any({"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size"})) return DType::i64;
    if (is_any({"MaxPool", "TopK", "Unique"}) && output != node.output().begin()) return DType::i64;
    if (is_any(
            {"And", "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual", "Not", "Or", "Xor"}))
      return DType::boolean;
    if (node.op_type() == "ImageDecoder") return DType::u8;
  }
  return DType::f32;
}

void require_supported(const Schedule& schedule) {
  std::string list;
  for (const auto& [op, node] : schedule.unsupported) list += fmt::format("\n  {} (node '{}')", op, node);
  require(list.empty(),
          "the model uses operators that are not supported:{}\n  --input and --output can cut the graph short of them, "
          "and --plugin can supply them",
          list);
}

class Reader {
 public:
  Reader(const std::string& path, const ImportOptions& options)
      : file_(path), graph_(file_.model.graph()), options_(options) {
    file_.is_tolerant = options.is_tolerant;
  }

  Model read() {
    Names inputs(options_.inputs.begin(), options_.inputs.end()),
        outputs(options_.outputs.begin(), options_.outputs.end());
    // An uncut model keeps even the inputs that it does not read, since its callers feed them.
    if (inputs.empty() && outputs.empty()) inputs = true_inputs(graph_);
    if (outputs.empty()) outputs = output_names(graph_);
    require(!outputs.empty(), "the graph declares no output\n  name the tensors to compute with --output");
    Model model = convert(inputs, outputs);
    // Sizes that the user has named alike stay one size.
    const auto names_sizes = [](const auto& entry) { return !to_ints(entry.second); };
    if (std::ranges::none_of(options_.shapes, names_sizes)) {
      if (const auto types = untie_shared_sizes(*model.graph)) {
        model = {};
        file_.converted_nodes = 0;
        model = convert(inputs, outputs, *types);
      }
    }
    for (const format::Tensor::Entry& entry : file_.model.metadata()) model.metadata[entry.key()] = entry.value();
    return model;
  }

 private:
  // `types`, if given, replace those that the inputs declare.
  Model convert(Names inputs, Names outputs, std::span<const Type> types = {}) {
    Schedule schedule = file_.scheduler.plan(graph_, std::move(inputs), std::move(outputs));
    for (const std::string_view name : true_inputs(graph_))
      if (schedule.outer_names.erase(name) != 0) schedule.inputs.push_back(name);
    for (const std::string_view name : schedule.outputs)
      if (schedule.outer_names.contains(name))
        fail("the model has no tensor '{}'; its outputs are: {}", name, joined(output_names(graph_)));
    if (!options_.is_tolerant) require_supported(schedule);

    Model model;
    model.input_names.assign(schedule.inputs.begin(), schedule.inputs.end());
    model.output_names.assign(schedule.outputs.begin(), schedule.outputs.end());
    for (const std::string& name : model.input_names) {
      require(std::ranges::count(model.input_names, name) == 1, "the input '{}' is listed twice", name);
      const format::ValueInfo* declared = find_info(graph_.input(), name);
      model.graph->add_param(options_.input_type(name, declared ? declared_type(*declared) : interior_type(name)),
                             name);
    }
    for (size_t i = 0; i < types.size(); ++i) model.graph->param(i)->type = types[i];
    Builder builder(*model.graph);
    Scope scope(file_, builder);
    model.graph->set_results(scope.run(schedule, model.graph->params()));
    for (const std::string& name : model.output_names) {
      const Scope::Binding output = scope.lookup(name);
      require(
          !output.value->type.is_list,
          "the output '{}' is a sequence or an optional, and outputs must be tensors\n  choose others with --output",
          name);
      if (output.type) require_plain(*output.type, name);
    }
    return model;
  }

  static void require_plain(const ElementType& type, const std::string& port) {
    require(!type.is_narrow(), "'{}' is {}, which a model can use inside but not as an input or an output", port,
            type.name);
  }

  Type declared_type(const format::ValueInfo& info) {
    const format::Type& plain = info.type().has_optional_value() ? info.type().optional_value().element() : info.type();
    require(plain.has_tensor(), "the input '{}' is not declared as a tensor", info.name());
    require_plain(element_type(plain.tensor().element_type()), info.name());
    Type type(element_type(plain.tensor().element_type()).dtype);
    if (!plain.tensor().has_shape()) return type;
    const auto& dims = plain.tensor().shape().dim();
    require(dims.size() <= kMaxRank, "the input '{}' has rank {}; the highest is {}", info.name(), dims.size(),
            kMaxRank);
    type.shape.emplace();
    for (const format::Type::Dimension& dim : dims) {
      require(dim.value() <= kMaxDimension, "the input '{}' has a size of {}, which is too large", info.name(),
              dim.value());
      const bool is_repeated = std::ranges::count(dims, dim.name(), &format::Type::Dimension::name) > 1;
      type.shape->push_back(dim.value() > 0 ? Dim(dim.value()) : free_size(dim.name(), is_repeated));
    }
    return type;
  }

  // Exporters also write one placeholder for sizes that have nothing to do with each other.
  Dim free_size(const std::string& name, bool is_repeated) {
    if (is_repeated || !is_identifier(name)) return Dim::symbol();
    return symbols_.try_emplace(name, Dim::symbol(name)).first->second;
  }

  // The type that the uncut model gives a tensor, with a symbol for each size that is not a constant.
  Type interior_type(const std::string& name) {
    require(!file_.scheduler.plan(graph_, {}, {name}).outer_names.contains(name),
            "the model has no tensor '{}'; its inputs are: {}", name, joined(true_inputs(graph_)));
    Type type(dtype_by_op(graph_, name));
    bool trusts_sizes = true;
    try {
      type = convert({}, {name}).graph->results()[0]->type.without_value();
    } catch (const Error&) {
      // What leads up to the cut need not be supported. The file's own note may be stale, so only its rank is kept.
      if (const format::ValueInfo* note = find_info(graph_.value_info(), name)) type = declared_type(*note);
      trusts_sizes = false;
    }
    if (type.has_rank())
      for (Dim& size : *type.shape)
        if (!trusts_sizes || !size.is_constant()) size = Dim::symbol();
    return type;
  }

  SourceFile file_;
  const format::Graph& graph_;
  const ImportOptions& options_;
  std::map<std::string, Dim> symbols_;
};

Model read(const std::string& path, const ImportOptions& options) {
  Model model = Reader(path, options).read();
  add_config_files(model, path);
  return model;
}

const ImporterRegistration kRegistration({{".onnx"}, read});

}  // namespace
}  // namespace treadle::core::onnx
