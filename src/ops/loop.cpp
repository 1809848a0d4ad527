#include <algorithm>

#include "ir/inference.h"
#include "ops/control_flow.h"
#include "ops/regions.h"

namespace treadle::core {
namespace {

using Types = std::vector<Type>;

// Finds types for the carried values that hold on every iteration: first their initial types, then wider ones.
class CarriedTypes {
 public:
  explicit CarriedTypes(const Values& initial) {
    for (const Value* value : initial) types_.push_back(value->type.without_value());
  }
  const Types& types() const { return types_; }

  // True if the types had to widen to cover what the body returns, which must then be looked at again.
  bool widen(const Values& next) {
    require(next.size() == types_.size(), "the loop carries {} values, but its body returns {}", types_.size(),
            next.size());
    bool widened = false;
    for (size_t i = 0; i < types_.size(); ++i) widened |= widen(types_[i], next[i]->type);
    // Changes can ripple from one value to the next, a round each. Giving up on shapes ends that.
    if (widened && ++rounds_ == kRounds) {
      for (Type& type : types_) {
        type.shape.reset();
        type.is_blank = false;
      }
    }
    return widened;
  }

 private:
  static constexpr int kRounds = 3;

  bool is_local(const Dim& dim) const {
    const Dims symbols = dim.symbols();
    return std::any_of(symbols.begin(), symbols.end(), [&](const Dim& s) { return *s.symbol_id() >= first_symbol_; });
  }

  bool widen(Type& type, const Type& next) const {
    Type wider = join(type, next.without_value());
    for (int axis = 0; wider.has_rank() && axis < wider.rank(); ++axis) {
      Dim& dim = (*wider.shape)[axis];
      if (wider.is_list && is_local(dim)) dim = Type::kVaries;
      if (!wider.is_list && is_local(type.dim(axis))) dim = type.dim(axis);  // already stands for any size
    }
    const bool changed = wider.shape != type.shape || wider.is_blank != type.is_blank;
    type = std::move(wider);
    return changed;
  }

  int64_t first_symbol_ = Dim::next_symbol_id();
  int rounds_ = 0;
  Types types_;
};

Type step_of(const Type& sliced) {
  require(!sliced.is_list && (!sliced.has_rank() || sliced.rank() > 0), "a loop cannot step through {}", sliced);
  if (!sliced.has_rank()) return Type(sliced.dtype);
  return {sliced.dtype, Dims(sliced.dims().begin() + 1, sliced.dims().end())};
}

bool always_holds(const Value* condition) {
  return !condition || (condition->constant() && condition->constant()->get(0) != 0);
}

Dim size_held_by(const Value* scalar) {
  return scalar->type.contents ? max(scalar->type.contents->front(), 0) : Inference::fresh();
}

Dim iteration_count(Inference& c, const LoopPorts& ports, const Graph& body) {
  std::optional<Dim> iterations;
  if (ports.count) iterations = size_held_by(ports.count);
  const bool runs_to_the_end = always_holds(ports.condition) && always_holds(body.results()[0]);
  for (const LoopPorts::Sliced& port : ports.sliced) {
    const Dim length = port.value->type.has_rank() ? port.value->dims()[0] : Inference::fresh();
    if (!ports.count)
      iterations = iterations ? c.unify(*iterations, length, "the lengths of the sequences") : length;
    else if (runs_to_the_end)
      c.require_at_least(length, *iterations, "the loop takes {} steps through a sequence of {}", *iterations, length);
  }
  return iterations && runs_to_the_end && iterations->lower_bound() <= kMaxDimension ? *iterations : Inference::fresh();
}

void infer_loop(Inference& c) {
  const LoopPorts ports = LoopPorts::of(c.node());
  Graph& body = c.node().region();
  require_scalar(ports.count, false, "the iteration count");
  require_scalar(ports.condition, true, "the condition");
  body.param(0)->type = Type(DType::i64, {});
  for (size_t i = 0; i < ports.sliced.size(); ++i)
    body.param(ports.sliced_param(i))->type = step_of(ports.sliced[i].value->type);
  for (size_t i = 0; i < ports.invariant.size(); ++i)
    body.param(ports.invariant_param(i))->type = ports.invariant[i]->type;

  CarriedTypes carried(ports.carried);
  const auto first_carried = body.results().begin() + 1;
  do {
    for (size_t i = 0; i < ports.carried.size(); ++i)
      body.param(LoopPorts::carried_param(i))->type = carried.types()[i];
    infer(body);
  } while (carried.widen({first_carried, first_carried + std::ssize(ports.carried)}));
  require_scalar(body.results()[0], true, "the condition");

  c.outputs() = carried.types();
  const Dim iterations = iteration_count(c, ports, body);
  for (size_t i = 0; i < ports.stacked.size(); ++i) {
    const Value* length = ports.stacked[i].length;
    require_scalar(length, false, "a stacked length");
    Type type = body.results()[ports.stacked_result(i)]->type.without_value();
    require(!type.is_list, "a loop cannot stack lists");
    if (type.has_rank()) type.shape->insert(type.shape->begin(), length ? size_held_by(length) : iterations);
    c.outputs().push_back(std::move(type));
  }
}

const OpRegistration kOps{
    {.name = "Loop",
     .min_inputs = 0,
     .max_inputs = kVariadic,
     // Each list has a flag per port, so it also counts them.
     .attrs = {{"carried", 0}, {"sliced_reversed", Ints()}, {"stacked_reversed", Ints()}},
     .infer = infer_loop,
     .regions = 1},
};

Node& add_loop(Builder& builder, const LoopPorts& ports, std::unique_ptr<Graph> body) {
  Values inputs = {ports.count, ports.condition};
  Ints sliced, stacked;
  inputs.insert(inputs.end(), ports.carried.begin(), ports.carried.end());
  for (const auto& port : ports.sliced) {
    inputs.push_back(port.value);
    sliced.push_back(port.reversed);
  }
  inputs.insert(inputs.end(), ports.invariant.begin(), ports.invariant.end());
  for (const auto& port : ports.stacked) {
    inputs.push_back(port.length);
    stacked.push_back(port.reversed);
  }
  Regions regions;
  regions.push_back(std::move(body));
  return builder.node("Loop", inputs,
                      {{"carried", ports.carried.size()}, {"sliced_reversed", sliced}, {"stacked_reversed", stacked}},
                      std::move(regions));
}

}  // namespace

LoopPorts LoopPorts::of(const Node& loop) {
  const Ints &sliced = loop.attrs.ints("sliced_reversed"), &stacked = loop.attrs.ints("stacked_reversed");
  const int64_t carried = loop.attrs.integer("carried"), params = loop.region().param_count();
  require(carried >= 0 && carried < params - std::ssize(sliced) &&
              std::ssize(loop.inputs()) == 1 + params + std::ssize(stacked) &&
              std::ssize(loop.region().results()) == 1 + carried + std::ssize(stacked),
          "the loop's ports do not match its body");
  for (int64_t i = 2; i <= params; ++i) require(loop.input(i) != nullptr, "the loop lacks its input {}", i);
  LoopPorts ports{loop.input(0), loop.input(1)};
  int64_t next = 2;
  while (next < 2 + carried) ports.carried.push_back(loop.input(next++));
  for (const int64_t reversed : sliced) ports.sliced.push_back({loop.input(next++), reversed != 0});
  while (next <= params) ports.invariant.push_back(loop.input(next++));
  for (const int64_t reversed : stacked) ports.stacked.push_back({loop.input(next++), reversed != 0});
  return ports;
}

Node& build_loop(Builder& builder, LoopPorts ports,
                 const std::function<LoopResults(Builder&, const LoopArguments&)>& body) {
  CarriedTypes carried(ports.carried);
  while (true) {
    auto region = std::make_unique<Graph>();
    Builder inner(*region, builder);
    check_nesting(++inner.region_depth, ++inner.loop_depth);
    LoopArguments arguments{region->add_param(Type(DType::i64, {}))};
    for (const Type& type : carried.types()) arguments.carried.push_back(region->add_param(type));
    for (const auto& port : ports.sliced) arguments.sliced.push_back(region->add_param(step_of(port.value->type)));
    for (const Value* value : ports.invariant) arguments.invariant.push_back(region->add_param(value->type));

    const LoopResults returned = body(inner, arguments);
    if (carried.widen(returned.carried)) continue;
    Values results = {returned.condition ? returned.condition : inner.scalar(DType::boolean, 1)};
    results.insert(results.end(), returned.carried.begin(), returned.carried.end());
    results.insert(results.end(), returned.stacked.begin(), returned.stacked.end());
    for (Value*& result : results) result = inner.capture(result);
    region->set_results(results);
    ports.invariant.insert(ports.invariant.end(), inner.captured().begin(), inner.captured().end());
    ports.stacked.resize(returned.stacked.size());
    return add_loop(builder, ports, std::move(region));
  }
}

}  // namespace treadle::core
