// The way in: a frozen graph's file, or a SavedModel with its signatures.

#include <algorithm>
#include <climits>
#include <filesystem>

#include "base/file.h"
#include "import/tensorflow/graph_def.h"
#include "import/tensorflow/variables.h"
#include "tf_saved_model.pb.h"

namespace treadle::core::tensorflow {
namespace {

using SignaturePorts = google::protobuf::RepeatedPtrField<schema::SignatureDef::Port>;

const schema::MetaGraphDef& serving_graph(const schema::SavedModel& saved) {
  for (const schema::MetaGraphDef& graph : saved.meta_graphs())
    if (graph.info().tags_size() == 1 && graph.info().tags(0) == "serve") return graph;
  return saved.meta_graphs(0);
}

// The one asked for; or else serving_default, or the only one. A model without any is used like a frozen graph.
const schema::SignatureDef& choose_signature(const schema::MetaGraphDef& graph, const std::string& wanted) {
  std::map<std::string, const schema::SignatureDef*> signatures;
  for (const auto& signature : graph.signature_def())
    if (!signature.key().starts_with("__")) signatures[signature.key()] = &signature.value();
  if (wanted.empty() && signatures.empty()) return schema::SignatureDef::default_instance();
  if (wanted.empty() && signatures.size() == 1) return *signatures.begin()->second;
  const std::string name = wanted.empty() ? "serving_default" : wanted;
  if (signatures.contains(name)) return *signatures[name];
  std::string names;
  for (const auto& [key, signature] : signatures) names += (names.empty() ? "" : ", ") + key;
  fail("there is no signature '{}'; choose one with --signature from: {}", name, names.empty() ? "(none)" : names);
}

// A signature's ports are a map, so they are put in the order of their keys.
std::vector<Port> sorted_ports(const SignaturePorts& signature) {
  std::vector<Port> ports;
  for (const auto& port : signature) {
    require(!port.value().name().empty(), "the signature's {} is a sparse or ragged tensor", port.key());
    ports.push_back({port.key(), port.value().name()});
  }
  std::sort(ports.begin(), ports.end(), [](const Port& a, const Port& b) { return comes_before(a.name, b.name); });
  return ports;
}

// Each name is one of the signature's keys, or else a tensor of the graph.
std::vector<Port> named_ports(const std::vector<std::string>& names, const std::vector<Port>& signature) {
  std::vector<Port> ports;
  for (const std::string& name : names) {
    const auto key = std::find_if(signature.begin(), signature.end(), [&](const Port& p) { return p.name == name; });
    ports.push_back(key == signature.end() ? Port{name, name} : *key);
  }
  return ports;
}

Ports choose_ports(const schema::SignatureDef& signature, const ImportOptions& options) {
  const std::vector<Port> inputs = sorted_ports(signature.inputs()), outputs = sorted_ports(signature.outputs());
  const bool is_whole = options.inputs.empty() && options.outputs.empty();
  return {.inputs = is_whole ? inputs : named_ports(options.inputs, inputs),
          .outputs = options.outputs.empty() ? outputs : named_ports(options.outputs, outputs),
          .inputs_if_needed = inputs};
}

Model read_saved_model(const std::filesystem::path& folder, std::string_view bytes, const ImportOptions& options) {
  schema::SavedModel saved;
  require(bytes.size() <= INT_MAX && saved.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
              !saved.meta_graphs().empty(),
          "not a TensorFlow SavedModel, or a truncated one");
  const schema::MetaGraphDef& graph = serving_graph(saved);
  const Ports ports = choose_ports(choose_signature(graph, options.signature), options);
  Variables variables(graph.graph_def(), graph.saver_def().restore_op_name(), folder / "variables" / "variables");
  return import_graph(graph.graph_def(), ports, options, &variables);
}

Model read(const std::string& path, const ImportOptions& options) {
  if (std::filesystem::is_directory(path)) {
    const std::filesystem::path file = std::filesystem::path(path) / "saved_model.pb";
    require(std::filesystem::exists(file), "the folder is not a SavedModel: it holds no saved_model.pb");
    return read_saved_model(path, MappedFile::open(file)->bytes(), options);
  }
  const auto file = MappedFile::open(path);
  // A SavedModel starts with a number as its field 1, where a GraphDef has a node.
  if (file->bytes().starts_with('\x08'))
    return read_saved_model(std::filesystem::path(path).parent_path(), file->bytes(), options);
  return read_graph_def(file->bytes(), options);
}

const ImporterRegistration kImporter({{".pb", "/"}, read});

}  // namespace
}  // namespace treadle::core::tensorflow
