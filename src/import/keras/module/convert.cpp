#include "import/keras/module/convert.h"

#include <algorithm>

#include "base/text.h"
#include "import/keras/module/network.h"

namespace treadle::core::keras {
namespace {

constexpr std::string_view kRemedy =
    "export the model as a SavedModel (model.export(\"folder\"), or tf.saved_model.save) and load that";

using Ports = std::vector<Port>;

bool contains(const Ports& ports, const Port& port) {
  return std::find(ports.begin(), ports.end(), port) != ports.end();
}

Ports find_all(const Network& network, const std::vector<std::string>& names) {
  Ports ports;
  for (const std::string& name : names) ports.push_back(network.find(name));
  return ports;
}

void list_unsupported(const Layer& layer, const std::string& path, std::vector<std::string>& found) {
  if (layer.kind == "InputLayer") return;
  if (find_kind(layer) == nullptr) return found.push_back(fmt::format("{} ({})", path, kind_label(layer)));
  for (const Layer& part : layer.parts) list_unsupported(part, path + "/" + part.name, found);
}

bool needs_python(const Layer& layer) {
  if (find_kind(layer) == nullptr) return layer.is_python_code();
  return std::ranges::any_of(layer.parts, needs_python);
}

// Of a layer that turns text into ids, and so cannot be converted to find out.
bool gives_ids(const Layer& layer) {
  const bool reads_text = layer.kind == "StringLookup" || layer.kind == "TextVectorization" || layer.kind == "Hashing";
  return reads_text && layer.config["output_mode"].text("int") == "int" && !layer.config["invert"].flag();
}

// Names every layer among `steps` that cannot be converted, and where to cut the model to do without the first.
void require_supported(const Network& network, const std::vector<size_t>& steps, const Version& version) {
  std::vector<std::string> found, before;
  bool has_python = false;
  for (const size_t index : steps) {
    const Network::Step& step = network.step(index);
    if (step.is_input()) continue;
    const bool is_first = found.empty();
    list_unsupported(*step.layer, step.name, found);
    has_python |= needs_python(*step.layer);
    if (!is_first || found.empty()) continue;
    for (const Port& port : network.reads(index)) {
      if (!network.step(port.step).is_input()) before.push_back("--output " + network.name_of(port));
    }
  }
  if (found.empty()) return;
  fail("unsupported layers: {}\n  {}\n  {}{}", joined(found),
       version.major == 1 ? "of Keras 1, only the dense and recurrent layers are read"
       : has_python       ? "Python code, such as a Lambda's or a custom layer's, is never run"
                          : "Treadle has no converter for these parts of Keras",
       kRemedy, before.empty() ? "" : fmt::format("\n  or stop before the first, with {}", joined(before, " ")));
}

// The configuration that says what an input is. A Sequential may leave that to its first layer, or to how it was built.
Config input_config(const Layer& model, const Network::Step& step) {
  const Layer* layer = step.layer != nullptr ? step.layer : &model;
  while (layer->is_model() && !layer->parts.empty() && !layer->config["build_input_shape"]) layer = &layer->parts[0];
  return layer->config;
}

Type declared_type(const Config& config, const std::string& name, const Dim& batch) {
  require(!config["sparse"].flag() && !config["ragged"].flag(), "the input '{}' is sparse or ragged; it must be dense",
          name);
  const Config dtype_name = config.either("dtype", "input_dtype");
  const std::string spelled = dtype_name.is_text() ? dtype_name.text() : "float32";
  const auto dtype = find_dtype(spelled);
  require(dtype.has_value(), "the input '{}' has the type {}, which is not supported", name, spelled);
  const Config shape =
      config["build_input_shape"] ? config["build_input_shape"] : config.either("batch_shape", "batch_input_shape");
  if (!shape.is_list()) return Type(*dtype);
  require(shape.size() <= kMaxRank, "the input '{}' has {} axes; the limit is {}", name, shape.size(), kMaxRank);
  Dims dims;
  for (const Config& size : shape.items()) {
    require(size.integer(0) >= 0, "the input '{}' has a negative size", name);
    const Dim free = dims.empty() ? batch : Dim::symbol(fmt::format("{}_{}", name, dims.size()));
    dims.push_back(size ? Dim(size.integer()) : free);
  }
  return {*dtype, dims};
}

bool makes_mask(const Layer& layer) {
  if (layer.kind == "Masking" || (layer.kind == "Embedding" && layer.config["mask_zero"].flag())) return true;
  return std::ranges::any_of(layer.parts, makes_mask);
}

class Converter {
 public:
  Converter(const Layer& model, const ImportOptions& options) : model_(model), options_(options), network_(model) {
    conversion_.is_tolerant = options.is_tolerant;
  }

  Model convert() {
    const Ports wanted = find_all(network_, options_.outputs);
    const Ports inputs = inputs_for(wanted);
    Model model;
    Network::Bindings given;
    std::map<Port, Value*> masks;
    for (const Port& port : inputs) {
      const std::string name = network_.name_of(port);
      const Type type = options_.input_type(name, type_of(port));
      require(type.has_rank(), "the file does not give the shape of '{0}'; give it as in --shape {0}=NxTx8", name);
      require(given.emplace(port, Flow{model.graph->add_param(type, name)}).second, "'{}' is an input twice", name);
      model.input_names.push_back(name);
    }

    // A stand-in for each mask that the cut drops shows whether any layer would read it.
    for (auto& [port, flow] : given)
      if (const auto mask = mask_type(port, flow.value->type)) masks[port] = flow.mask = model.graph->add_param(*mask);

    Builder b(*model.graph);
    Values results;
    for (const Flow& flow : network_.build(b, given, wanted, conversion_)) {
      model.output_names.push_back(output_name(wanted, results.size()));
      results.push_back(flow.value);
    }
    model.graph->set_results(results);
    if (!masks.empty()) model.graph->erase_dead();
    for (const auto& [port, mask] : masks) {
      require(!mask->is_used(),
              "cannot cut the model at '{}': the layers after it read its mask, which an input cannot carry\n"
              "  cut before the layer that makes the mask, or after the last that reads it",
              network_.name_of(port));
      model.graph->erase_param(mask->index());
    }
    return model;
  }

 private:
  std::string output_name(const Ports& wanted, size_t index) const {
    if (!wanted.empty()) return options_.outputs[index];
    return network_.name_of(network_.outputs().empty() ? Port{network_.last_step(), index} : network_.outputs()[index]);
  }

  // The named inputs, then those of the model's own that are needed; all of its own if it is not cut.
  Ports inputs_for(const Ports& wanted) const {
    Ports inputs = find_all(network_, options_.inputs), ends = wanted.empty() ? network_.outputs() : wanted;
    if (ends.empty()) ends = {{network_.last_step(), 0}};
    const std::vector<size_t> steps = network_.steps_for(ends, inputs);
    if (!options_.is_tolerant) require_supported(network_, steps, model_.version);
    const bool is_whole = inputs.empty() && wanted.empty();
    for (const Port& port : network_.inputs()) {
      const bool is_needed = is_whole || std::find(steps.begin(), steps.end(), port.step) != steps.end();
      if (is_needed && !contains(inputs, port)) inputs.push_back(port);
    }
    return inputs;
  }

  Type own_input_type(const Port& port) const {
    const Network::Step& step = network_.step(port.step);
    return declared_type(input_config(model_, step), step.name, batch_);
  }

  Type type_of(const Port& port) {
    if (network_.step(port.step).is_input()) return own_input_type(port);
    Type type = interior_type(port);
    if (!type.has_rank() && gives_ids(*network_.step(port.step).layer)) type.dtype = DType::i64;
    for (int axis = 0; type.has_rank() && axis < type.rank(); ++axis) {
      Dim& size = (*type.shape)[axis];
      if (!size.is_constant() && !size.symbol_id())
        size = Dim::symbol(fmt::format("{}_{}", network_.name_of(port), axis));
    }
    return type;
  }

  // Found by converting what is being cut off into `scratch`. That is often cut off because it cannot be converted.
  std::optional<Flow> interior_flow(const Port& port, Graph& scratch) {
    Builder b(scratch);
    try {
      Network::Bindings given;
      for (const Port& input : network_.inputs()) given[input] = {scratch.add_param(own_input_type(input))};
      return network_.build(b, given, {port}, conversion_)[0];
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  Type interior_type(const Port& port) {
    Graph scratch;
    const std::optional<Flow> flow = interior_flow(port, scratch);
    return flow ? flow->value->type.without_value() : Type(DType::f32);
  }

  // Of the mask that the uncut model has at this port. Where that is not known, any masking layer before it counts.
  std::optional<Type> mask_type(const Port& port, const Type& type) {
    if (network_.step(port.step).is_input()) return std::nullopt;
    Graph scratch;
    int rank = type.rank() - 1;
    if (const std::optional<Flow> flow = interior_flow(port, scratch)) {
      if (!flow->mask) return std::nullopt;
      rank = flow->mask->rank();
    } else {
      const auto masks = [&](size_t step) {
        return !network_.step(step).is_input() && makes_mask(*network_.step(step).layer);
      };
      if (rank < 2 || std::ranges::none_of(network_.steps_for({port}, {}), masks)) return std::nullopt;
    }
    return Type(DType::boolean, Dims(type.dims().begin(), type.dims().begin() + std::min(rank, type.rank())));
  }

  const Layer& model_;
  const ImportOptions& options_;
  const Network network_;
  const Dim batch_ = Dim::symbol("N");
  Conversion conversion_;
};

}  // namespace

Model convert_model(const Layer& model, const ImportOptions& options) {
  require(model.is_model() && !model.parts.empty() && !model.is_custom,
          "the model is of the class '{}', whose computation is Python code that the file does not hold; {}",
          model.kind, kRemedy);
  return Converter(model, options).convert();
}

}  // namespace treadle::core::keras
