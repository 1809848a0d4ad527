#include "runtime/engine_codec.h"

#include <algorithm>
#include <unordered_map>

#include "engine_format.pb.h"
#include "ir/inference.h"
#include "ops/regions.h"

namespace treadle::core {
namespace {

void encode_entries(const std::map<std::string, std::string>& entries,
                    google::protobuf::RepeatedPtrField<format::Entry>& messages) {
  for (const auto& [key, value] : entries) {
    format::Entry& entry = *messages.Add();
    entry.set_key(key);
    entry.set_value(value);
  }
}

class Encoder {
 public:
  EncodedModel encode(const Model& model) {
    format::Model message;
    for (size_t i = 0; i < model.input_names.size(); ++i)
      encode_input(model.input_names[i], model.graph->param(i)->type, message);
    for (const std::string& name : model.output_names) message.add_output_names(name);
    for (const std::string& name : model.keep_fp32) message.add_keep_fp32(name);
    message.set_precision(static_cast<int>(model.precision));
    encode_graph(*model.graph, *message.mutable_graph());

    format::Notes notes;
    for (const std::string& remark : model.remarks) notes.add_remarks(remark);
    encode_entries(model.kernel_choices, *notes.mutable_kernel_choices());
    encode_entries(model.settings, *notes.mutable_settings());
    encode_entries(model.metadata, *notes.mutable_metadata());
    return {message.SerializeAsString(), notes.SerializeAsString(), std::move(weights_)};
  }

 private:
  void encode_input(const std::string& name, const Type& type, format::Model& model) {
    format::Input& input = *model.add_inputs();
    input.set_name(name);
    input.set_dtype(static_cast<int>(type.dtype));
    if (!type.has_rank()) return;
    format::Integers& shape = *input.mutable_shape();
    for (const Dim& dim : type.dims()) {
      if (dim.is_constant()) {
        shape.add_values(dim.value());
        continue;
      }
      const auto [symbol, is_new] = symbols_.emplace(dim.symbol_id().value(), model.symbol_names_size());
      const std::string label = to_string(dim);
      // The label of an unnamed symbol changes from run to run, and the file should not.
      if (is_new) model.add_symbol_names(label.starts_with('?') ? "" : label);
      shape.add_values(-1 - symbol->second);
    }
  }

  void encode_graph(const Graph& graph, format::Graph& message) {
    std::unordered_map<const Value*, int> numbers{{nullptr, -1}};
    const auto number = [&](const Value* value) { numbers.emplace(value, static_cast<int>(numbers.size()) - 1); };
    for (const Value* param : graph.params()) number(param);
    message.set_param_count(graph.param_count());
    for (const Node* node : graph.nodes()) {
      format::Node& saved = *message.add_nodes();
      saved.set_op(std::string(node->op().name));
      saved.set_version(node->op().version);
      for (const Value* input : node->inputs()) saved.add_inputs(numbers.at(input));
      for (const Value* output : node->outputs()) {
        number(output);
        saved.add_output_names(output->name);
      }
      // Defaults are written too, so that a later release may change them.
      for (const Attr& attr : node->attrs.all()) encode_attr(attr, *saved.add_attrs());
      for (int i = 0; i < node->region_count(); ++i) encode_graph(node->region(i), *saved.add_regions());
      for (const std::string& source : node->sources) saved.add_sources(source);
    }
    for (const Value* result : graph.results()) message.add_results(numbers.at(result));
  }

  void encode_attr(const Attr& attr, format::Attr& message) {
    message.set_name(attr.name);
    if (const auto* integer = std::get_if<int64_t>(&attr.value)) message.set_integer(*integer);
    if (const auto* real = std::get_if<double>(&attr.value)) message.set_real(*real);
    if (const auto* text = std::get_if<std::string>(&attr.value)) message.set_text(*text);
    if (const auto* ints = std::get_if<Ints>(&attr.value))
      message.mutable_integers()->mutable_values()->Add(ints->begin(), ints->end());
    if (const auto* reals = std::get_if<Floats>(&attr.value))
      message.mutable_reals()->mutable_values()->Add(reals->begin(), reals->end());
    if (const auto* tensor = std::get_if<Tensor>(&attr.value)) encode_tensor(*tensor, *message.mutable_tensor());
  }

  void encode_tensor(const Tensor& tensor, format::Tensor& message) {
    message.set_dtype(static_cast<int>(tensor.dtype));
    message.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
    const auto [entry, is_new] = offsets_.try_emplace({tensor.data, tensor.bytes()}, weight_bytes_);
    message.set_offset(entry->second);
    if (!is_new) return;
    weights_.push_back(tensor);
    weight_bytes_ += aligned_size(tensor.bytes());
  }

  std::unordered_map<int64_t, int> symbols_;
  std::map<std::pair<const void*, size_t>, size_t> offsets_;
  std::vector<Tensor> weights_;
  size_t weight_bytes_ = 0;
};

class Decoder {
 public:
  Decoder(std::string_view weights, std::shared_ptr<const void> owner) : weights_(weights), owner_(std::move(owner)) {}

  Model decode(const format::Model& message) {
    Model model;
    require(message.precision() >= 0 && message.precision() <= static_cast<int>(Precision::fp8),
            "the precision {} is unknown", message.precision());
    model.precision = static_cast<Precision>(message.precision());
    model.graph = decode_graph(message.graph(), message.inputs_size(), 0, 0);
    require(message.inputs_size() == model.graph->param_count() &&
                message.output_names_size() == std::ssize(model.graph->results()),
            "the ports do not match the graph");
    Dims symbols;
    for (const std::string& name : message.symbol_names()) symbols.push_back(Dim::symbol(name));
    for (const format::Input& input : message.inputs()) {
      Value& param = *model.graph->param(model.input_names.size());
      param.name = model.input_names.emplace_back(input.name());
      param.type = decode_input(input, symbols);
    }
    model.output_names.assign(message.output_names().begin(), message.output_names().end());
    model.keep_fp32.assign(message.keep_fp32().begin(), message.keep_fp32().end());
    infer(*model.graph);
    return model;
  }

 private:
  static Type decode_input(const format::Input& input, const Dims& symbols) {
    Type type(dtype_from_number(input.dtype()));
    if (!input.has_shape()) return type;
    type.shape.emplace();
    Shape least;
    for (const int64_t size : input.shape().values()) {
      require(size >= -std::ssize(symbols), "the input '{}' has an unknown symbol", input.name());
      type.shape->push_back(size < 0 ? symbols[-1 - size] : Dim(size));
      least.push_back(std::max<int64_t>(size, 0));
    }
    checked_bytes(type.dtype, least);
    return type;
  }

  // `max_params` is what the graph's owner could supply.
  std::unique_ptr<Graph> decode_graph(const format::Graph& message, int max_params, int region_depth, int loop_depth) {
    check_nesting(region_depth, loop_depth);
    require(message.param_count() <= max_params, "a graph has more parameters than it is given");
    auto graph = std::make_unique<Graph>();
    Values values;
    const auto values_of = [&](const auto& numbers) {
      Values found;
      for (const int number : numbers) {
        require(number >= -1 && number < std::ssize(values), "value {} is read before it is defined", number);
        found.push_back(number < 0 ? nullptr : values[number]);
      }
      return found;
    };
    for (int i = 0; i < message.param_count(); ++i) values.push_back(graph->add_param({}));
    for (const format::Node& saved : message.nodes()) {
      const OpDef* op = find_op(saved.op());
      if (!op && saved.op().starts_with(kCustomPrefix))
        fail("it needs the custom op {}; register that first, or load its library with --plugin",
             saved.op().substr(kCustomPrefix.size()));
      require(op && op->version == saved.version(), "version {} of the op {} needs a later release of Treadle",
              saved.version(), saved.op());
      Attrs attrs;
      for (const format::Attr& attr : saved.attrs()) {
        require(op->attrs.find(attr.name()), "{}'s attribute '{}' needs a later release of Treadle", op->name,
                attr.name());
        attrs.set(decode_attr(attr));
      }
      Regions regions;
      for (const format::Graph& region : saved.regions())
        regions.push_back(
            decode_graph(region, saved.inputs_size(), region_depth + 1, loop_depth + (op->handle() == op::Loop)));
      Node& node = graph->insert(nullptr, *op, values_of(saved.inputs()), attrs, std::move(regions));
      node.sources.assign(saved.sources().begin(), saved.sources().end());
      node.resize_outputs(saved.output_names_size());
      for (Value* output : node.outputs()) {
        output->name = saved.output_names(output->index());
        values.push_back(output);
      }
    }
    graph->set_results(values_of(message.results()));
    return graph;
  }

  Attr decode_attr(const format::Attr& attr) const {
    const auto& ints = attr.integers().values();
    const auto& reals = attr.reals().values();
    switch (attr.value_case()) {
      case format::Attr::kInteger: return {attr.name(), attr.integer()};
      case format::Attr::kReal: return {attr.name(), attr.real()};
      case format::Attr::kText: return {attr.name(), attr.text()};
      case format::Attr::kIntegers: return {attr.name(), Ints(ints.begin(), ints.end())};
      case format::Attr::kReals: return {attr.name(), Floats(reals.begin(), reals.end())};
      case format::Attr::kTensor: return {attr.name(), decode_tensor(attr.tensor())};
      default: fail("the attribute '{}' has no value", attr.name());
    }
  }

  Tensor decode_tensor(const format::Tensor& message) const {
    View view{dtype_from_number(message.dtype()), Shape(std::span(message.shape().data(), message.shape().size()))};
    const size_t bytes = checked_bytes(view.dtype, view.shape), offset = message.offset();
    require(offset % kEngineAlignment == 0 && offset <= weights_.size() && bytes <= weights_.size() - offset,
            "a constant {} lies outside the weights", view);
    view.data = const_cast<char*>(weights_.data() + offset);
    // Copying makes every bool 0 or 1.
    return view.dtype == DType::boolean ? Tensor::copy_of(view) : Tensor(view, owner_);
  }

  std::string_view weights_;
  std::shared_ptr<const void> owner_;
};

template <class Message>
Message parse(std::string_view bytes, std::string_view what) {
  Message message;
  require(bytes.size() <= INT32_MAX && message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "its {} section is malformed", what);
  return message;
}

}  // namespace

EncodedModel encode_model(const Model& model) { return Encoder().encode(model); }

Model decode_model(std::string_view graph, std::string_view notes, std::string_view weights,
                   const std::shared_ptr<const void>& owner) {
  Model model = Decoder(weights, owner).decode(parse<format::Model>(graph, "graph"));
  const auto saved = parse<format::Notes>(notes, "notes");
  model.remarks.assign(saved.remarks().begin(), saved.remarks().end());
  for (const format::Entry& entry : saved.kernel_choices()) model.kernel_choices[entry.key()] = entry.value();
  for (const format::Entry& entry : saved.settings()) model.settings[entry.key()] = entry.value();
  for (const format::Entry& entry : saved.metadata()) model.metadata[entry.key()] = entry.value();
  return model;
}

}  // namespace treadle::core
