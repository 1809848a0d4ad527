#include "import/keras/module/network.h"

#include <algorithm>

#include "import/dependency_order.h"

namespace treadle::core::keras {
namespace {

// A tensor as a file names it.
struct Reference {
  std::string layer;
  int64_t call, output;
  Config keywords;  // Keras 2 keeps a call's keyword arguments beside each of its inputs
};

void collect_references(const Config& argument, std::vector<Reference>& references) {
  const Config list = argument["config"]["keras_history"] ? argument["config"]["keras_history"] : argument;
  if (list.at(0).is_text() && list.at(1).is_integer() && list.at(2).is_integer()) {
    return references.push_back({list.at(0).text(), list.at(1).integer(), list.at(2).integer(), list.at(3)});
  }
  if (list.at(0).is_text()) return;  // a constant in a tensor's place
  for (const Config& item : argument.items()) collect_references(item, references);
}

std::vector<Reference> references_in(const Config& argument) {
  std::vector<Reference> references;
  collect_references(argument, references);
  std::erase_if(references, [](const Reference& reference) { return reference.call < 0; });
  return references;
}

Arguments arguments_of(const Config& call) {
  if (call["args"].is_list()) return {call["args"].items(), call["kwargs"]};
  const Config first = call.at(0).is_list() ? call.at(0) : call;
  return {{call}, call.is_object() && call.size() > 0 ? call.items()[0].at(3) : first.at(3)};
}

std::vector<Config> all_of(const Arguments& arguments) {
  std::vector<Config> all = arguments.positional;
  all.push_back(arguments.keywords);
  return all;
}

Config first_argument(const Arguments& arguments) {
  if (!arguments.positional.empty()) return arguments.positional[0];
  for (const char* name : {"inputs", "sequences", "query", "x"}) {
    if (arguments.keywords[name]) return arguments.keywords[name];
  }
  return {};
}

// The outputs of the steps applied so far.
class Results final : public Scope {
 public:
  Results(const Network& network, const Network::Bindings& given) : network_(network), given_(given) {}

  Flow at(const Port& port) const {
    if (const auto found = given_.find(port); found != given_.end()) return found->second;
    const auto found = by_step_.find(port.step);
    require(found != by_step_.end() && port.output < found->second.size(), "there is no tensor '{}'",
            network_.name_of(port));
    return found->second[port.output];
  }

  Flows at(const std::vector<Port>& ports) const {
    Flows flows;
    for (const Port& port : ports) flows.push_back(at(port));
    return flows;
  }

  Flows all_of_step(size_t step) const { return given_.contains({step, 0}) ? Flows{at({step, 0})} : by_step_.at(step); }
  Flows tensors(const Config& argument) const override { return at(network_.ports_in(argument)); }
  void set(size_t step, Flows outputs) { by_step_[step] = std::move(outputs); }

 private:
  const Network& network_;
  const Network::Bindings& given_;
  std::map<size_t, Flows> by_step_;
};

Flows nested_model(const Call& call) {
  const Network network(call.layer);
  require(call.inputs.size() == network.inputs().size(), "it takes {} inputs, not {}", network.inputs().size(),
          call.inputs.size());
  Network::Bindings given;
  for (size_t i = 0; i < call.inputs.size(); ++i) given[network.inputs()[i]] = call.inputs[i];
  return network.build(call.b, given, {}, call.conversion);
}

Flows pipeline(const Call& call) {
  Flows flows = call.inputs;
  for (const Layer& layer : call.layer.parts) flows = apply(call.of_part(layer, flows));
  return flows;
}

const LayerRegistration kLayers{
    {{"Sequential", "Functional", "Model"}, nested_model, kInKeras1 | kRandom},
    {{"Pipeline"}, pipeline, kRandom},
};

}  // namespace

Network::Network(const Layer& model) {
  require(!model.parts.empty(), "the model has no layers");
  if (model.kind == "Sequential") {
    wire_sequential(model);
  } else {
    wire_functional(model);
  }
}

void Network::wire_sequential(const Layer& model) {
  if (model.parts[0].kind != "InputLayer") steps_.push_back({nullptr, model.parts[0].name + "_input"});
  for (const Layer& layer : model.parts) {
    steps_.push_back({&layer, layer.name});
    if (steps_.size() > 1) steps_.back().previous = steps_.size() - 2;
  }
  inputs_ = {{0, 0}};
}

void Network::wire_functional(const Layer& model) {
  for (const Layer& layer : model.parts) {
    const std::vector<Config> calls = layer.kind == "InputLayer" ? std::vector<Config>(1) : layer.calls.items();
    require(by_layer_.emplace(layer.name, Applications{steps_.size(), calls.size()}).second,
            "two layers are named '{}'", layer.name);
    for (size_t i = 0; i < calls.size(); ++i) {
      steps_.push_back({&layer, i == 0 ? layer.name : fmt::format("{}@{}", layer.name, i), arguments_of(calls[i])});
    }
  }
  const Config outputs = model.config["output_layers"];
  if (model.version.major < 3) find_bases(outputs);
  inputs_ = ports_in(model.config["input_layers"]);
  for (const auto& [layer, call, output, keywords] : references_in(outputs)) {
    // Here alone, Keras 3 counts a nested functional model's own construction as its first call.
    const auto found = by_layer_.find(layer);
    const bool skips = model.version.major >= 3 && call > 0 && found != by_layer_.end() && found->second.count > 0 &&
                       steps_[found->second.first].layer->kind == "Functional";
    outputs_.push_back(port_of(layer, skips ? call - 1 : call, output));
  }
  require(!outputs_.empty(), "the model has no outputs");
}

// Keras 2 counts the construction of some nested models as their first call. Every call that a file lists is used,
// so the lowest number that it uses tells which.
void Network::find_bases(const Config& outputs) {
  std::map<std::string, int64_t> lowest;
  const auto note = [&](const Config& argument) {
    for (const Reference& reference : references_in(argument)) {
      int64_t& call = lowest.try_emplace(reference.layer, reference.call).first->second;
      call = std::min(call, reference.call);
    }
  };
  note(outputs);
  for (const Step& step : steps_) {
    for (const Config& argument : all_of(step.arguments)) note(argument);
  }
  for (auto& [name, applications] : by_layer_) {
    if (applications.count > 0 && steps_[applications.first].layer->is_model()) applications.base = lowest[name];
  }
}

Port Network::port_of(const std::string& layer, int64_t call, int64_t output) const {
  const auto found = by_layer_.find(layer);
  require(found != by_layer_.end(), "the model refers to a layer '{}' that it does not hold", layer);
  const auto& [first, count, base] = found->second;
  require(call >= base && call - base < static_cast<int64_t>(count) && output >= 0,
          "the model refers to output {} of call {} of '{}', which does not exist", output, call, layer);
  return {first + static_cast<size_t>(call - base), static_cast<size_t>(output)};
}

std::vector<Port> Network::ports_in(const Config& argument) const {
  std::vector<Port> ports;
  for (const Reference& reference : references_in(argument)) {
    ports.push_back(port_of(reference.layer, reference.call, reference.output));
  }
  return ports;
}

std::vector<Port> Network::reads(size_t step) const {
  if (steps_[step].previous) return {{*steps_[step].previous, 0}};
  std::vector<Port> ports;
  for (const Config& argument : all_of(steps_[step].arguments)) {
    for (const Port& port : ports_in(argument)) ports.push_back(port);
  }
  return ports;
}

std::string Network::name_of(const Port& port) const {
  const std::string& name = steps_[port.step].name;
  return port.output == 0 ? name : fmt::format("{}:{}", name, port.output);
}

Port Network::find(const std::string& name) const {
  const size_t colon = name.rfind(':');
  const std::string suffix = colon == std::string::npos ? "" : name.substr(colon + 1);
  const bool has_index = !suffix.empty() && suffix.size() < 6 && suffix.find_first_not_of("0123456789") == suffix.npos;
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i].name == name) return {i, 0};
    if (has_index && steps_[i].name == name.substr(0, colon)) return {i, std::stoul(suffix)};
  }
  fail("there is no layer named '{}'; the model runs from '{}' to '{}'", name, steps_.front().name, steps_.back().name);
}

std::vector<size_t> Network::steps_for(const std::vector<Port>& wanted, const std::vector<Port>& given) const {
  const auto makers = [&](const std::vector<Port>& ports) {
    std::vector<size_t> steps;
    for (const Port& port : ports) {
      if (std::find(given.begin(), given.end(), port) == given.end()) steps.push_back(port.step);
    }
    return steps;
  };
  std::vector<size_t> order = dependency_order(
      steps_.size(), makers(wanted), [&](size_t step) { return makers(reads(step)); },
      [&](size_t step) { return steps_[step].name; });
  // The farthest from an output go first. It matters because a layer may take the mask off a tensor that others read.
  std::vector<size_t> depths(steps_.size());
  for (auto step = order.rbegin(); step != order.rend(); ++step) {
    for (const size_t maker : makers(reads(*step))) depths[maker] = std::max(depths[maker], depths[*step] + 1);
  }
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return depths[a] > depths[b]; });
  return order;
}

Flows Network::build(Builder& b, const Bindings& given, const std::vector<Port>& wanted, Conversion& conversion) const {
  std::vector<Port> given_ports, ends = wanted.empty() ? outputs_ : wanted;
  for (const auto& [port, flow] : given) given_ports.push_back(port);
  const bool wants_last_step = ends.empty();
  if (wants_last_step) ends = {{last_step(), 0}};

  Results results(*this, given);
  for (const size_t index : steps_for(ends, given_ports)) {
    const Step& step = steps_[index];
    require(!step.is_input(), "'{}' is needed, but is not among the model's inputs", step.name);
    Flows inputs =
        step.previous ? results.all_of_step(*step.previous) : results.tensors(first_argument(step.arguments));
    results.set(index, apply({b, *step.layer, std::move(inputs), conversion, step.arguments, &results}));
  }
  return wants_last_step ? results.all_of_step(last_step()) : results.at(ends);
}

}  // namespace treadle::core::keras
