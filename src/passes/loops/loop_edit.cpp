#include "passes/loops/loop_edit.h"

#include <algorithm>
#include <utility>

#include "ops/compose.h"
#include "ops/control_flow.h"
#include "ops/random.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Exporters write a while loop as one that counts to the largest integer.
constexpr double kEndless = 0x1p62;

Value* unless_always_true(Value* condition) {
  return condition && scalar_of(condition).value_or(0) == 0 ? condition : nullptr;
}

Value* if_used(Value* output) { return output->is_used() ? output : nullptr; }

}  // namespace

LoopEdit::LoopEdit(Site& site)
    : at(site), body(site.node.region()), index(body.param(0)), replacements_(site.node.output_count()) {
  const LoopPorts ports = LoopPorts::of(at.node);
  const Values& results = body.results();
  count = ports.count && scalar_of(ports.count).value_or(0) < kEndless ? ports.count : nullptr;
  if (!ports.count && !ports.sliced.empty()) count = axis_size(at.b, ports.sliced[0].value, 0);
  condition = unless_always_true(ports.condition);
  next_condition = unless_always_true(results[0]);
  for (size_t i = 0; i < ports.carried.size(); ++i)
    carried.push_back({ports.carried[i], body.param(LoopPorts::carried_param(i)), results[LoopPorts::carried_result(i)],
                       if_used(at.node.output(i))});
  for (size_t i = 0; i < ports.sliced.size(); ++i)
    sliced.push_back({ports.sliced[i].value, ports.sliced[i].reversed, body.param(ports.sliced_param(i))});
  for (size_t i = 0; i < ports.invariant.size(); ++i)
    invariants_[body.param(ports.invariant_param(i))] = ports.invariant[i];
  for (size_t i = 0; i < ports.stacked.size(); ++i)
    stacked.push_back({results[ports.stacked_result(i)], ports.stacked[i].length, ports.stacked[i].reversed,
                       if_used(at.node.output(ports.stacked_output(i)))});
}

Value* LoopEdit::outer(const Value* inner) const {
  const auto found = invariants_.find(inner);
  return found == invariants_.end() ? nullptr : found->second;
}

const LoopEdit::Sliced* LoopEdit::sliced_port(const Value* param) const {
  const auto found = std::ranges::find(sliced, param, &Sliced::param);
  return found == sliced.end() ? nullptr : &*found;
}

const LoopEdit::Carried* LoopEdit::carried_port(const Value* param) const {
  const auto found = std::ranges::find(carried, param, &Carried::param);
  return found == carried.end() ? nullptr : &*found;
}

int LoopEdit::dependence(const Value* inner) {
  if (dependence_.empty()) {
    dependence_[index] = kIndex;
    for (const Carried& port : carried) dependence_[port.param] = kState;
    for (const Sliced& port : sliced) dependence_[port.param] = kSlices;
    for (const Node* node : body.nodes()) {
      int mask = draws_random_state(*node) ? kState : kNothing;
      for (const Value* input : node->inputs()) mask |= dependence_[input];
      for (const Value* output : node->outputs())
        dependence_[output] = output->type.contents && at.knows(*output->type.contents) ? kNothing : mask;
    }
  }
  return dependence_[inner];
}

Value* LoopEdit::on_first_iteration(Value* inner) {
  const auto is_size = [&](const Value* value) { return value->type.contents && at.knows(*value->type.contents); };
  const auto copy_of = [&](Value* value) -> Value* {
    if (!value) return nullptr;
    Value*& copy = first_iteration_[value];
    if (!copy) copy = value == index ? at.b.integer(0) : outer(value) ? outer(value) : at.sizes_like(value->type);
    return copy;
  };
  for (const Node* node :
       cone_of({inner}, [&](const Value* v) { return first_iteration_.contains(v) || is_size(v); })) {
    Values inputs = node->inputs();
    for (Value*& input : inputs) input = copy_of(input);
    const Node& copy = at.b.copy(*node, inputs);
    for (const Value* output : node->outputs()) first_iteration_[output] = copy.output(output->index());
  }
  return copy_of(inner);
}

std::unordered_set<const Value*> LoopEdit::needed(const std::unordered_set<const Value*>& given,
                                                  const Values& spared) const {
  Values pending{next_condition};
  for (const Carried& port : carried)
    if (port.output && std::ranges::count(spared, port.output) == 0) pending.push_back(port.param);
  for (const Stacked& port : stacked)
    if (port.output) pending.push_back(port.element);
  std::unordered_set<const Value*> found;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!value || !found.insert(value).second || given.contains(value)) continue;
    if (const Node* node = value->producer())
      pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
    else if (const Carried* port = carried_port(value))
      pending.push_back(port->next);
  }
  return found;
}

Value* LoopEdit::add_invariant(Value* value) {
  Value* param = body.add_param(value->type, value->name);
  invariants_[param] = value;
  return param;
}

Value* LoopEdit::add_sliced(Value* sequence, bool reversed) {
  Type step(sequence->dtype());
  if (sequence->type.has_rank()) step.shape.emplace(sequence->dims().begin() + 1, sequence->dims().end());
  Value* param = sliced.emplace_back(sequence, reversed, body.add_param(step)).param;
  if (!dependence_.empty()) dependence_[param] = kSlices;
  return param;
}

void LoopEdit::replace(Value* from, Value* to) {
  body.replace(from, to);
  if (next_condition == from) next_condition = to;
  for (Carried& port : carried)
    if (port.next == from) port.next = to;
  for (Stacked& port : stacked)
    if (port.element == from) port.element = to;
}

void LoopEdit::resolve(Value*& output, Value* value) {
  if (output) replacements_[output->index()] = value;
  output = nullptr;
}

void LoopEdit::drop_idle_ports() {
  const auto live = needed();
  std::erase_if(carried, [&](const Carried& port) { return !live.contains(port.param); });
  std::erase_if(sliced, [&](const Sliced& port) { return !live.contains(port.param); });
  std::erase_if(stacked, [](const Stacked& port) { return !port.output; });
  Values results;
  for (const Carried& port : carried) results.push_back(port.next);
  for (const Stacked& port : stacked) results.push_back(port.element);
  if (next_condition) results.push_back(next_condition);
  body.set_results(results);
  body.erase_dead();
}

void LoopEdit::build() {
  // Without a count, the sliced ports would end the loop where reading past their end should fail.
  LoopPorts ports{count || sliced.empty() ? count : at.b.integer(kOpenEnd), condition};
  for (const Carried& port : carried) ports.carried.push_back(port.initial);
  for (const Sliced& port : sliced) ports.sliced.push_back({port.sequence, port.reversed});
  for (const Stacked& port : stacked) ports.stacked.push_back({port.length, port.reversed});

  const Node& loop = build_loop(at.b, ports, [&](Builder& b, const LoopArguments& given) {
    Values arguments(body.param_count());
    arguments[index->index()] = given.index;
    for (size_t i = 0; i < carried.size(); ++i) arguments[carried[i].param->index()] = given.carried[i];
    for (size_t i = 0; i < sliced.size(); ++i) arguments[sliced[i].param->index()] = given.sliced[i];
    for (const auto& [param, value] : invariants_) arguments[param->index()] = value;
    const Values results = b.inline_region(body, arguments);
    const auto first_stacked = results.begin() + std::ssize(carried);
    return LoopResults{next_condition ? results.back() : nullptr,
                       {results.begin(), first_stacked},
                       {first_stacked, first_stacked + std::ssize(stacked)}};
  });
  Values parts;
  for (size_t i = 0; i < carried.size(); ++i) {
    if (!carried[i].output) continue;
    parts.push_back(loop.output(i));
    if (i + 1 == carried.size() || carried[i + 1].output != carried[i].output)
      resolve(carried[i].output, concat(at.b, std::exchange(parts, {}), -1));
  }
  for (size_t i = 0; i < stacked.size(); ++i) {
    Value* output = loop.output(ports.stacked_output(i));
    resolve(stacked[i].output, stacked[i].finish ? stacked[i].finish(at.b, output) : output);
  }
}

bool LoopEdit::commit() {
  drop_idle_ports();
  if (!stacked.empty() || std::ranges::any_of(carried, std::identity(), &Carried::output)) build();
  return at.replace(replacements_);
}

}  // namespace treadle::core::passes
