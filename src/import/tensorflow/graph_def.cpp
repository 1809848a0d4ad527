#include "import/tensorflow/graph_def.h"

#include <algorithm>
#include <climits>
#include <unordered_set>

#include "import/foreign.h"
#include "import/tensorflow/complex.h"
#include "import/tensorflow/converter.h"
#include "import/tensorflow/cuts.h"
#include "import/tensorflow/raise.h"
#include "import/tensorflow/rewrites.h"
#include "import/tensorflow/tensors.h"
#include "import/tensorflow/text.h"
#include "import/tensorflow/translate.h"
#include "import/tensorflow/variables.h"
#include "ops/variables.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

// These two give further lines for an error's message, or nothing.
std::string unsupported_ops(const SourceNodes& needed) {
  std::map<std::string_view, SourceNodes> by_op;
  for (SourceNode* node : needed) {
    if (is_placeholder(*node) || is_variable(*node) || node->is_any({kInput, kLoopVariable, kLoopExit, kChoice}))
      continue;
    if (!find_converter(node->op) && !find_custom_op(node->op)) by_op[node->op].push_back(node);
  }
  if (by_op.empty()) return "";
  std::string lines = "\n  --input and --output can cut the graph to a part without these unsupported ops:";
  for (const auto& [op, nodes] : by_op) {
    lines += fmt::format("\n    {} at {}", op, nodes[0]->name);
    if (nodes.size() > 1) lines += fmt::format(" and {} more", nodes.size() - 1);
  }
  return lines;
}

std::string missing_ranks(const Graph& graph) {
  std::string lines;
  for (const Value* input : graph.params()) {
    if (input->type.has_rank()) continue;
    lines += fmt::format("\n  the file gives no rank for the input {0}; give its shape, as in --shape {0}=Nx28x28x1",
                         input->name);
  }
  return lines;
}

bool is_text_placeholder(const SourceNode& node) {
  return is_placeholder(node) && node.at("dtype").type() == kStringDType;
}

class GraphImporter {
 public:
  GraphImporter(const schema::GraphDef& def, const ImportOptions& options, Variables* variables)
      : def_(def), options_(options), variables_(variables), graph_(def) {}

  Model run(const Ports& ports) {
    for (const Port& port : ports.inputs) cut_at(port);
    Edges outputs;
    for (const Port& port : ports.outputs.empty() ? find_outputs(graph_) : ports.outputs) {
      outputs.push_back(after_cuts(graph_.tensor(port.tensor)));
      model_.output_names.push_back(port.name);
    }
    const SourceNodes order = raise_control_flow(graph_, nodes_of(outputs));
    const std::vector<Update> updates = find_updates(graph_, order, outputs);
    rewrite_idioms(graph_, needed_nodes(outputs));
    const SourceNodes needed = needed_nodes(outputs);
    refuse_text_inputs(needed, outputs);
    mark_complex_nodes(needed);
    mark_text_nodes(needed, options_.is_tolerant);
    Values results;
    try {
      add_placeholders(needed, ports.inputs_if_needed);
      Builder builder(*model_.graph);
      add_variables(builder, needed);
      for (const Update& update : updates) {
        builder.sources = {update.variable->name};
        if (Values& value = given_[update.variable]; !value.empty())
          value[0] = read_variable(builder, update.variable->name, value[0]);
      }
      results = translate(builder, needed, outputs, given_, options_.is_tolerant);
    } catch (const Error& error) {
      fail("{}{}{}", error.what(), unsupported_ops(needed), missing_ranks(*model_.graph));
    }
    const auto assigned = results.begin() + std::ssize(model_.output_names);
    for (size_t i = 0; i < model_.output_names.size(); ++i)
      require(!results[i]->type.is_list, "the output {} is a list, not a tensor", model_.output_names[i]);
    Builder builder(*model_.graph);
    auto value = assigned;
    for (const Update& update : updates) {
      builder.sources = {update.variable->name};
      if (update.is_carried) results[0] = assign_variable(builder, update.variable->name, *value++, results[0]);
    }
    model_.graph->set_results({results.begin(), assigned});
    return std::move(model_);
  }

 private:
  Edge after_cuts(Edge edge) const {
    for (const auto& [tensor, input] : cuts_)
      if (tensor == edge) return input;
    return edge;
  }

  void cut_at(const Port& port) {
    const Edge tensor = graph_.tensor(port.tensor);
    require(after_cuts(tensor) == tensor, "the input {} is named twice", port.name);
    SourceNode& input = graph_.add(port.name, kInput);
    cuts_.emplace_back(tensor, input.output());
    for (SourceNode& node : graph_.nodes())
      std::replace(node.inputs.begin(), node.inputs.end(), tensor, input.output());
    if (is_text_placeholder(*tensor.node))
      text_inputs_.insert(&input);
    else
      add_input(input, port, tensor);
  }

  void refuse_text_inputs(const SourceNodes& needed, const Edges& outputs) const {
    SourceNodes inputs = needed;
    std::erase_if(inputs,
                  [&](const SourceNode* node) { return !text_inputs_.contains(node) && !is_text_placeholder(*node); });
    if (inputs.empty()) return;
    const std::string flags = flags_to_cut_after(inputs, outputs);
    fail("the input {}: string tensors are not supported\n  {}", inputs[0]->name,
         flags.empty() ? "--input and --output can cut the graph to a part that works on numbers"
                       : "decode or parse it yourself, and feed the numbers with " + flags);
  }

  void add_placeholders(const SourceNodes& needed, const std::vector<Port>& known) {
    std::unordered_set<const SourceNode*> missing(needed.begin(), needed.end());
    const auto add_if_missing = [&](SourceNode& node, const Port& port) {
      if (!is_placeholder(node) || missing.erase(&node) == 0) return;
      // Early versions of Keras leave out this placeholder's default.
      if (port.name.ends_with("keras_learning_phase"))
        given_[&node] = {Builder(*model_.graph).scalar(node.dtype("dtype"), 0)};
      else
        add_input(node, port, node.output());
    };
    for (const Port& port : known) add_if_missing(*graph_.tensor(port.tensor).node, port);
    for (SourceNode& node : graph_.nodes()) add_if_missing(node, {node.name, node.name});
  }

  void add_input(const SourceNode& input, const Port& port, Edge tensor) {
    const bool is_declared = is_placeholder(*tensor.node) || tensor.from("PlaceholderWithDefault");
    Type declared;
    try {
      declared = is_declared ? placeholder_type(*tensor.node) : interior_type(port, tensor);
    } catch (const Error& error) {
      fail("the input {}: {}", port.name, error.what());
    }
    given_[&input] = {model_.graph->add_param(options_.input_type(port.name, declared), port.name)};
    model_.input_names.push_back(port.name);
  }

  Type placeholder_type(const SourceNode& node) const {
    // Until this version of the format, no axes meant an unknown rank.
    constexpr int kFirstWithScalars = 22;
    const int producer = def_.versions().producer();
    std::optional<Ints> sizes = node.sizes("shape");
    if (sizes && sizes->empty() && producer > 0 && producer < kFirstWithScalars) sizes.reset();
    return type_of(node.dtype("dtype"), sizes);
  }

  // What the nodes before it give, if they can be imported, and otherwise what the file notes.
  Type interior_type(const Port& port, Edge tensor) const {
    try {
      const Model before = import_graph(def_, {{}, {port}}, {}, variables_);
      const Type& type = before.graph->results()[0]->type;
      if (!type.has_rank()) return Type(type.dtype);
      Ints sizes;
      for (const Dim& dim : type.dims()) sizes.push_back(dim.is_constant() ? dim.value() : -1);
      return type_of(type.dtype, sizes);
    } catch (const Error&) {
      return noted_type(tensor);
    }
  }

  void add_variables(Builder& builder, const SourceNodes& needed) {
    for (const SourceNode* node : needed) {
      if (!is_variable(*node)) continue;
      require(variables_ != nullptr,
              "the graph is not frozen: it has no value for the variable {}; freeze it, or export a SavedModel",
              node->name);
      builder.sources = {node->name};
      given_[node] = {builder.constant(variables_->value(*node))};
    }
  }

  const schema::GraphDef& def_;
  const ImportOptions& options_;
  Variables* variables_;
  SourceGraph graph_;
  std::vector<std::pair<Edge, Edge>> cuts_;  // a tensor, and the input that stands in for it
  std::unordered_set<const SourceNode*> text_inputs_;
  NodeValues given_;
  Model model_;
};

}  // namespace

Model import_graph(const schema::GraphDef& def, const Ports& ports, const ImportOptions& options,
                   Variables* variables) {
  return GraphImporter(def, options, variables).run(ports);
}

Model read_graph_def(std::string_view bytes, const ImportOptions& options) {
  require(options.signature.empty(), "a frozen graph has no signatures; name its tensors with --input and --output");
  schema::GraphDef def;
  require(bytes.size() <= INT_MAX && def.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
              !def.node().empty(),
          "not a binary TensorFlow GraphDef, or a truncated one");
  Ports ports;
  for (const std::string& name : options.inputs) ports.inputs.push_back({name, name});
  for (const std::string& name : options.outputs) ports.outputs.push_back({name, name});
  return import_graph(def, ports, options, nullptr);
}

}  // namespace treadle::core::tensorflow
