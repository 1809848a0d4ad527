#include <algorithm>
#include <deque>
#include <limits>

#include "base/file.h"
#include "base/text.h"
#include "import/dependency_order.h"
#include "import/foreign.h"
#include "import/import.h"
#include "import/uff/plugins.h"
#include "ops/compose.h"

namespace treadle::core::uff {
namespace {

using Indices = std::vector<size_t>;

Value* convert_custom(Builder& b, const OpDef& op, const SourceNode& node) {
  return add_custom_node(
      b, op, node.inputs(),
      {[&](const auto& key) { return node.has(key); }, [&](const auto& key) { return node.integer(key); },
       [&](const auto& key) { return node.real(key); }, [&](const auto& key) { return node.text(key); },
       [&](const auto& key) { return node.ints(key); }, [&](const auto& key) { return node.reals(key); }})[0];
}

class GraphReader {
 public:
  GraphReader(const format::MetaGraph& file, const ImportOptions& options) : options_(options) {
    for (const format::Field& data : file.referenced_data()) references_[data.key()] = &data.value();
    for (const format::Node& node : file.graphs(0).nodes()) {
      require(by_name_.emplace(node.id(), nodes_.size()).second, "two nodes are named '{}'", node.id());
      nodes_.push_back(&node);
    }
    add_plugin_counts();
    values_.resize(nodes_.size());
  }

  Model read() {
    model_.output_names = options_.outputs.empty() ? marked_outputs() : options_.outputs;
    for (const std::string& name : options_.inputs) add_input(index_of(name));
    const Indices outputs = indices_of(model_.output_names);
    const Indices order = dependency_order(
        nodes_.size(), outputs, [&](size_t node) { return values_[node] != nullptr ? Indices() : inputs_of(node); },
        [&](size_t node) { return nodes_[node]->id(); });
    if (!options_.is_tolerant) require_supported(order);
    for (const size_t node : order) {
      if (values_[node] == nullptr) convert(node);
    }
    model_.graph->set_results(values_of(outputs));
    return std::move(model_);
  }

 private:
  // TensorRT names the second output of the SSD's NMS after the node, with "_1".
  void add_plugin_counts() {
    for (size_t i = 0, count = nodes_.size(); i < count; ++i) {
      const std::string name = nodes_[i]->id() + "_1";
      if (nodes_[i]->operation() != kDetectionOutput || !by_name_.emplace(name, nodes_.size()).second) continue;
      format::Node& twin = counts_.emplace_back(*nodes_[i]);
      twin.set_id(name);
      twin.set_operation(std::string(kDetectionCount));
      nodes_.push_back(&twin);
    }
  }

  static Converter converter_for(const format::Node& node) {
    return node.operation().starts_with('_') ? find_plugin(node.operation()) : find_converter(node.operation());
  }

  size_t index_of(const std::string& name) const {
    auto found = by_name_.find(name);
    if (found == by_name_.end() && name.ends_with(":0")) found = by_name_.find(name.substr(0, name.size() - 2));
    require(found != by_name_.end(), "there is no node named '{}'", name);
    return found->second;
  }

  template <class Names>
  Indices indices_of(const Names& names) const {
    Indices indices;
    for (const std::string& name : names) indices.push_back(index_of(name));
    return indices;
  }

  Indices inputs_of(size_t node) const { return indices_of(nodes_[node]->inputs()); }

  Values values_of(const Indices& nodes) const {
    Values values;
    for (const size_t node : nodes) values.push_back(values_[node]);
    return values;
  }

  std::vector<std::string> marked_outputs() const {
    std::vector<std::string> names;
    for (const format::Node* node : nodes_) {
      if (node->operation() == "MarkOutput") names.insert(names.end(), node->inputs().begin(), node->inputs().end());
    }
    for (const format::Node& count : counts_) {
      const auto detections = std::ranges::find(names, count.id().substr(0, count.id().rfind('_')));
      if (detections != names.end()) names.insert(detections + 1, count.id());
    }
    require(!names.empty(), "the file marks no output; name one with --output");
    return names;
  }

  void require_supported(const Indices& order) const {
    std::vector<std::string> unsupported;
    for (const size_t index : order) {
      const format::Node& node = *nodes_[index];
      if (values_[index] != nullptr || node.operation() == "Input" || converter_for(node) != nullptr ||
          find_custom_op(node.operation()))
        continue;
      unsupported.push_back(fmt::format("{} ({})", node.id(), node.operation()));
    }
    if (unsupported.empty()) return;
    fail(
        "unsupported operations: {}\n  one that begins with _ stood for a TensorRT plugin; load the TensorFlow graph "
        "that the file was made from, or cut the graph with --input and --output",
        joined(unsupported));
  }

  // An empty shape is how the converter wrote one that was unknown.
  Type declared_type(const format::Node& node) const {
    if (node.operation() != "Input") return Type(DType::f32);
    const SourceNode source(node, references_);
    const Ints sizes = source.ints("shape");
    require(sizes.size() <= kMaxRank, "the input '{}' has {} axes; the limit is {}", node.id(), sizes.size(), kMaxRank);
    Dims dims;
    for (const int64_t size : sizes) {
      require(size <= kMaxDimension, "the input '{}' has a size of {}; the limit is {}", node.id(), size,
              kMaxDimension);
      dims.push_back(size >= 0 ? Dim(size) : Dim::symbol(fmt::format("{}_{}", node.id(), dims.size())));
    }
    return dims.empty() ? Type(source.dtype()) : Type(source.dtype(), dims);
  }

  void add_input(size_t index) {
    const std::string& name = nodes_[index]->id();
    require(values_[index] == nullptr, "'{}' is an input twice", name);
    const Type type = options_.input_type(name, declared_type(*nodes_[index]));
    require(type.has_rank(), "the file does not give the shape of '{0}'; give it as in --shape {0}=Nx28x28x1", name);
    values_[index] = model_.graph->add_param(type, name);
    model_.input_names.push_back(name);
    // The recipe for an SSD declares its image as TensorRT is fed, with the channels first, but the graph has them
    // last.
    constexpr int64_t kMostChannels = 4;
    if (counts_.empty() || nodes_[index]->operation() != "Input" || type.rank() != 4) return;
    if (at_least(kMostChannels, type.dim(1)) != Truth::yes || at_least(kMostChannels, type.dim(3)) == Truth::yes)
      return;
    Builder b(*model_.graph);
    b.sources = {name};
    values_[index] = transpose(b, values_[index], {0, 2, 3, 1});
  }

  void convert(size_t index) {
    const format::Node& node = *nodes_[index];
    if (node.operation() == "Input") return add_input(index);
    Builder b(*model_.graph);
    b.sources = {node.id()};
    const Converter converter = converter_for(node);
    try {
      const SourceNode source(node, references_, values_of(inputs_of(index)));
      const OpDef* custom = find_custom_op(node.operation());
      require(custom || converter, "this operation is not supported");
      values_[index] = custom ? convert_custom(b, *custom, source) : converter(b, source);
      if (values_[index]->name.empty()) values_[index]->name = node.id();
    } catch (const Error& error) {
      if (options_.is_tolerant) {
        values_[index] = add_stand_in(b, node.operation(), converter, values_of(inputs_of(index)), 1)[0];
        return;
      }
      if (std::string_view(error.what()).starts_with(node.id() + " (")) throw;
      fail("{} ({}): {}", node.id(), node.operation(), error.what());
    }
  }

  const ImportOptions& options_;
  References references_;
  std::vector<const format::Node*> nodes_;
  std::deque<format::Node> counts_;
  std::map<std::string, size_t> by_name_;
  Values values_;
  Model model_;
};

Model read_uff(const std::string& path, const ImportOptions& options) {
  const auto mapped = MappedFile::open(path);
  const std::string_view bytes = mapped->bytes();
  format::MetaGraph file;
  const bool is_parsed = bytes.size() <= std::numeric_limits<int>::max() &&
                         file.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  require(is_parsed && file.graphs_size() > 0,
          "this is not a whole UFF file; it may be damaged, or its download cut short");
  require(file.graphs_size() == 1, "the file holds {} graphs; only one is supported", file.graphs_size());
  return GraphReader(file, options).read();
}

const ImporterRegistration kUff({{".uff"}, read_uff});

}  // namespace
}  // namespace treadle::core::uff
