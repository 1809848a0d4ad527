// A Network's values, ports and control flow.
#include <algorithm>
#include <cmath>
#include <set>

#include "api/load.h"
#include "api/network_state.h"
#include "export/onnx.h"
#include "import/foreign.h"
#include "ops/compose.h"
#include "ops/control_flow.h"
#include "passes/optimize.h"

namespace treadle {

using api::Graphs;
using api::require;

namespace {

std::set<std::string> source_names(const core::Model& model) {
  std::set<std::string> names;
  for_each_node(*model.graph, [&](const core::Node& node) { names.insert(node.sources.begin(), node.sources.end()); });
  return names;
}

}  // namespace

Network Graphs::network(core::Model model) {
  auto state = std::make_shared<State>(std::move(model));
  for (const core::Value* input : state->model.graph->params()) state->sizes.note(input->type);
  return Network(std::move(state));
}

Network Graphs::network_of(const Values& operands) {
  for (const Value& operand : operands)
    if (operand.scope_) return Network(std::static_pointer_cast<State>(operand.scope_->network));
  api::fail("at least one operand must be a value of a network");
}

core::Value* Graphs::unwrap(const Network& network, const Value& value) {
  if (!value.scope_) return nullptr;
  require(value.scope_->network == network.state_, "a value of one network cannot be used in another");
  require(!value.scope_->is_closed,
          "a value made in a loop's body or a branch cannot be used after it; return it from the callback");
  auto* inner = static_cast<core::Value*>(value.value_);
  require(std::ranges::none_of(network.state_->retired, [&](const auto& input) { return input.get() == inner; }),
          "the input '{}' has been bound to a constant", inner->name);
  return inner;
}

core::Value* Graphs::operand(const Network& network, core::Builder& b, const Value& value, const core::Value* like) {
  if (value.constant_) return b.constant(core::Tensor::copy_of(host_view(*value.constant_)));
  if (!value.number_) return b.capture(unwrap(network, value));
  const DType dtype = like ? like->dtype() : value.is_integer_ ? DType::i64 : DType::f32;
  require(core::is_float(dtype) || *value.number_ == std::trunc(*value.number_),
          "{} is not a number of {}; cast the other operand", *value.number_, dtype);
  return b.scalar(dtype, *value.number_);
}

Value Graphs::wrap(const Network& network, core::Value* value) {
  Value wrapped;
  if (!value) return wrapped;
  const auto& callbacks = network.state_->callbacks;
  const auto owner =
      std::ranges::find_if(callbacks, [&](const auto& scope) { return &scope->builder->graph() == &value->graph(); });
  wrapped.scope_ = owner != callbacks.end() ? *owner : std::make_shared<Scope>(network.state_);
  wrapped.value_ = value;
  return wrapped;
}

Values Graphs::wrap(const Network& network, const core::Values& values) {
  Values wrapped;
  for (core::Value* value : values) wrapped.push_back(wrap(network, value));
  return wrapped;
}

Values Graphs::add(const Network& network, std::string_view layer, const Values& operands,
                   const std::function<core::Values(core::Builder&, const core::Values&)>& make) {
  State& state = *network.state_;
  core::Value* like = nullptr;
  core::Graph* graph = nullptr;
  for (const Value& each : operands) {
    core::Value* value = unwrap(network, each);
    // A condition says nothing about the numbers beside it.
    if (value && (!like || like->dtype() == DType::boolean)) like = value;
    if (value && !graph && !value->constant()) graph = &value->graph();
  }
  core::Builder outermost(graph ? *graph : *state.model.graph);
  core::Builder& b = state.callbacks.empty() ? outermost : *state.callbacks.back()->builder;
  b.sources = {fmt::format("{}_{}", layer, ++state.layers)};
  const core::OpDef* op = core::find_op(layer);
  const bool shares_dtype =
      op && op->has(core::kElementwise) && like && (like->dtype() != DType::boolean || layer != "Where");
  core::Values inputs;
  for (const Value& each : operands) inputs.push_back(operand(network, b, each, shares_dtype ? like : nullptr));
  const std::string name = b.sources[0];
  const core::Values outputs = make(b, inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (outputs[i] && outputs[i]->name.empty()) outputs[i]->name = i == 0 ? name : fmt::format("{}:{}", name, i);
  return wrap(network, outputs);
}

void Graphs::within(const Network& network, core::Builder& builder, const std::function<void()>& callback) {
  State& state = *network.state_;
  state.callbacks.push_back(std::make_shared<Scope>(network.state_, &builder));
  const auto close = [](State* open) {
    open->callbacks.back()->is_closed = true;
    open->callbacks.pop_back();
  };
  const std::unique_ptr<State, decltype(close)> closer(&state, close);
  callback();
}

core::Model api::optimized(const Network& network) {
  core::Model model = Graphs::model(network).clone();
  require(!model.output_names.empty(), "the network has no output; name one with output()");
  optimize(model);
  return model;
}

Value::Value(const Tensor& constant) : constant_(constant) {}

Type Value::type() const {
  if (constant_) return {constant_->dtype(), Sizes(constant_->shape().begin(), constant_->shape().end())};
  if (number_) return {is_integer_ ? DType::i64 : DType::f32, Sizes()};
  return api::to_public(Graphs::unwrap(Graphs::network_of({*this}), *this)->type);
}

std::string Value::name() const { return scope_ ? Graphs::unwrap(Graphs::network_of({*this}), *this)->name : ""; }

std::optional<Tensor> Value::constant() const {
  if (!scope_) return constant_;
  const core::Tensor* data = Graphs::unwrap(Graphs::network_of({*this}), *this)->constant();
  return data ? std::optional(api::to_public(*data).copy()) : std::nullopt;
}

Network::Network() : state_(std::make_shared<State>()) {}

Network Network::read(const std::string& path, const Cut& cut) {
  return Graphs::network(core::read_model(path, api::to_core(cut)));
}

Value Network::input(const std::string& name, const Sizes& shape, DType dtype) {
  core::Model& model = state_->model;
  require(std::ranges::count(model.input_names, name) == 0, "there is already an input named '{}'", name);
  core::Value* value = model.graph->add_param({dtype, state_->sizes.dims(shape, name)}, name);
  model.input_names.push_back(name);
  return Graphs::wrap(*this, value);
}

void Network::output(const std::string& name, const Value& value) {
  core::Model& model = state_->model;
  require(std::ranges::count(model.output_names, name) == 0, "there is already an output named '{}'", name);
  core::Builder b(*model.graph);
  core::Values results = model.graph->results();
  results.push_back(Graphs::operand(*this, b, value));
  model.graph->set_results(results);
  model.output_names.push_back(name);
}

std::vector<Port> Network::inputs() const {
  return api::to_ports(state_->model.input_names, state_->model.graph->params());
}

std::vector<Port> Network::outputs() const {
  return api::to_ports(state_->model.output_names, state_->model.graph->results());
}

Values Network::op(const std::string& op, const Values& inputs, const Attributes& attributes) {
  const core::OpDef* found = core::find_custom_op(op);
  if (!found) found = core::find_op(op);
  require(found && found->regions == 0, "there is no op named '{}'; docs/reference/ops.md lists them", op);
  return Graphs::add(*this, op, inputs, [&](core::Builder& b, const core::Values& operands) {
    return b.node(*found, operands, api::to_core(attributes)).outputs();
  });
}

Values Network::loop(const Loop& loop, const std::function<Loop::Next(const Loop::Trip&)>& body) {
  Values operands{loop.count, loop.condition};
  operands.insert(operands.end(), loop.carried.begin(), loop.carried.end());
  for (const Loop::Sequence& iterator : loop.iterators) operands.push_back(iterator.value);
  require(
      std::all_of(operands.begin() + 2, operands.end(), [](const Value& value) { return static_cast<bool>(value); }),
      "a loop's carried values and iterators cannot be left out");
  return Graphs::add(*this, "loop", operands, [&](core::Builder& b, const core::Values& inputs) {
    const size_t carried = loop.carried.size();
    core::LoopPorts ports{inputs[0], inputs[1], {inputs.begin() + 2, inputs.begin() + 2 + std::ssize(loop.carried)}};
    for (size_t i = 0; i < loop.iterators.size(); ++i)
      ports.sliced.push_back(
          {move_axis(b, inputs[2 + carried + i], loop.iterators[i].axis, 0), loop.iterators[i].reversed});
    Loop::Next next;
    const auto build_body = [&](core::Builder& inner, const core::LoopArguments& arguments) {
      core::LoopResults results;
      Graphs::within(*this, inner, [&] {
        next = body({Graphs::wrap(*this, arguments.index), Graphs::wrap(*this, arguments.carried),
                     Graphs::wrap(*this, arguments.sliced)});
        require(loop.count || next.condition || !loop.iterators.empty(),
                "the loop would never end: it needs a count, an iterator, or a condition from its body");
        require(next.carried.size() == carried, "the loop carries {} values, but its body returns {}", carried,
                next.carried.size());
        const auto needed = [&](const Value& value, const core::Value* like) {
          require(static_cast<bool>(value), "the loop's body left out a value that it must return");
          return Graphs::operand(*this, inner, value, like);
        };
        results.condition = Graphs::operand(*this, inner, next.condition);
        for (size_t i = 0; i < carried; ++i) results.carried.push_back(needed(next.carried[i], arguments.carried[i]));
        for (const Loop::Sequence& step : next.stacked) results.stacked.push_back(needed(step.value, nullptr));
      });
      return results;
    };
    core::Node& node = build_loop(b, ports, build_body);
    core::Ints reversed;
    for (const Loop::Sequence& step : next.stacked) reversed.push_back(step.reversed);
    node.attrs.set({"stacked_reversed", reversed});
    core::Values outputs = node.outputs();
    for (size_t i = 0; i < next.stacked.size(); ++i)
      outputs[carried + i] = move_axis(b, outputs[carried + i], 0, next.stacked[i].axis);
    return outputs;
  });
}

Values Network::conditional(const Value& condition, const std::function<Values()>& then_branch,
                            const std::function<Values()>& else_branch) {
  require(static_cast<bool>(condition), "a conditional needs a condition");
  // An importer's faulty branch fails only if it is taken, but a programmer should hear of it now.
  std::exception_ptr mistake;
  const auto as_branch = [&](const std::function<Values()>& callback) {
    return [&, this](core::Builder& inner) {
      core::Values results;
      try {
        Graphs::within(*this, inner, [&] {
          for (const Value& value : callback()) {
            require(static_cast<bool>(value), "a branch left out a value that it must return");
            results.push_back(Graphs::operand(*this, inner, value));
          }
        });
      } catch (const Error&) {
        mistake = std::current_exception();
        throw;
      }
      return results;
    };
  };
  return Graphs::add(*this, "conditional", {condition}, [&](core::Builder& b, const core::Values& inputs) {
    core::Values outputs = build_if(b, inputs[0], as_branch(then_branch), as_branch(else_branch));
    if (mistake) std::rethrow_exception(mistake);
    return outputs;
  });
}

std::map<std::string, std::string>& Network::metadata() { return state_->model.metadata; }

void Network::save_onnx(const std::string& path) const { core::save_onnx(api::optimized(*this), path); }

Engine build(const Network& network, const Options& options) {
  core::Model model = api::optimized(network);
  if (options.keep_fp32.empty()) return api::make_engine(std::move(model), options);
  // A node that the passes have removed needs no precision.
  const std::set<std::string> before = source_names(Graphs::model(network)), after = source_names(model);
  Options rest = options;
  std::erase_if(rest.keep_fp32,
                [&](const std::string& name) { return before.contains(name) && !after.contains(name); });
  return api::make_engine(std::move(model), rest);
}

}  // namespace treadle
