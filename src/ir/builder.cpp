#include "ir/builder.h"

#include <algorithm>
#include <unordered_map>

#include "ir/inference.h"

namespace treadle::core {

Builder::Builder(Graph& region, Builder& outer)
    : sources(outer.sources),
      region_depth(outer.region_depth),
      loop_depth(outer.loop_depth),
      graph_(&region),
      outer_(&outer) {}

Value* Builder::op(std::string_view name, const Values& inputs, const Attrs& attrs) {
  Node& added = node(name, inputs, attrs);
  Tensor folded = added.output()->type.constant;
  if (!folded) {
    if (const auto results = fold(added)) folded = results->front();
  }
  if (!folded || added.is(op::Const)) return added.output();
  graph_->erase(added);
  return constant(folded);
}

Node& Builder::node(std::string_view name, const Values& inputs, const Attrs& attrs, Regions regions) {
  const OpDef* op = find_op(name);
  require(op != nullptr, "there is no op named {}", name);
  return node(*op, inputs, attrs, std::move(regions));
}

Node& Builder::node(const OpDef& op, const Values& inputs, const Attrs& attrs, Regions regions) {
  Values local = inputs;
  for (Value*& input : local) input = capture(input);
  while (op.max_inputs != kVariadic && !local.empty() && !local.back()) local.pop_back();
  Node& added = graph_->insert(before_, op, local, attrs, std::move(regions));
  added.sources = sources;
  try {
    infer(added);
  } catch (const Error&) {
    graph_->erase(added);
    throw;
  }
  return added;
}

Node& Builder::copy(const Node& original, const Values& inputs) {
  Regions regions;
  for (int i = 0; i < original.region_count(); ++i) regions.push_back(original.region(i).clone());
  Node& added = node(original.op(), inputs, original.attrs, std::move(regions));
  if (!original.sources.empty()) added.sources = original.sources;
  for (int i = 0; i < std::min(added.output_count(), original.output_count()); ++i)
    added.output(i)->name = original.output(i)->name;
  return added;
}

Values Builder::inline_region(const Graph& region, const Values& arguments) {
  require(std::ssize(arguments) == region.param_count(), "a region takes {} arguments, but is given {}",
          region.param_count(), arguments.size());
  std::unordered_map<const Value*, Value*> copies{{nullptr, nullptr}};
  const auto copies_of = [&](Values values) {
    for (Value*& value : values) value = capture(copies.at(value));
    return values;
  };
  for (int i = 0; i < region.param_count(); ++i) copies[region.param(i)] = arguments[i];
  for (const Node* original : region.nodes()) {
    const Node& added = copy(*original, copies_of(original->inputs()));
    for (int i = 0; i < original->output_count(); ++i) copies[original->output(i)] = added.output(i);
  }
  return copies_of(region.results());
}

Value* Builder::constant(const Tensor& tensor) { return node("Const", {}, {{"value", tensor}}).output(); }

Value* Builder::scalar(DType dtype, double value) { return constant(Tensor::from_doubles(dtype, {}, {&value, 1})); }

Value* Builder::integer(int64_t value) { return constant(Tensor::from_ints(DType::i64, {}, {&value, 1})); }

Value* Builder::ints(const Ints& values) {
  return constant(Tensor::from_ints(DType::i64, {std::ssize(values)}, values));
}

Value* Builder::capture(Value* value) {
  if (!value || &value->graph() == graph_) return value;
  if (value->constant()) return constant(*value->constant());
  require(outer_ != nullptr, "a value is read outside the graph that defines it");
  Value* outer = outer_->capture(value);
  const auto known = std::find(captured_.begin(), captured_.end(), outer);
  if (known != captured_.end()) return captured_params_[known - captured_.begin()];
  captured_.push_back(outer);
  return captured_params_.emplace_back(graph_->add_param(outer->type, outer->name));
}

}  // namespace treadle::core
