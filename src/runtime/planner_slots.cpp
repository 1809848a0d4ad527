// The planner's bookkeeping: slots, their lifetimes, copies between sides, and segments.
#include <algorithm>

#include "runtime/kernels.h"
#include "runtime/planner.h"

namespace treadle::core {
namespace {

void sort_unique(std::vector<int>& numbers) {
  std::sort(numbers.begin(), numbers.end());
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

}  // namespace

void Planner::add_param(bool is_control) {
  const Value* param = graph_.param(plan_.params.size());
  if (is_control) controls_.insert(param);
  const int slot = add_slot(SlotPlan::kGiven, param, !is_control && is_device(Side::device));
  // The caller passes nothing for a value that the region can work out.
  if (param->constant() || param->type.contents) slots_.erase(param);
  plan_.params.push_back(slot);
  bind_new_symbols(slot, plan_.binders);
}

int Planner::slot(const Value* value, Side side) {
  const bool on_device = is_device(side) && !value->type.is_list;
  const auto known = slots_[value];
  if (known[on_device]) return *known[on_device];
  if (side == Side::either && known[1]) return *known[1];
  if (value->constant() || value->type.contents) return add_known_slot(value, on_device);
  return add_copy(known[!on_device].value());
}

int Planner::add_slot(SlotPlan::Kind kind, const Value* value, bool on_device) {
  const int index = static_cast<int>(plan_.slots.size());
  SlotPlan slot{kind, on_device && !value->type.is_list, value};
  slot.segment = static_cast<int>(plan_.segments.size()) - 1;
  slot.last_step = static_cast<int>(segment().steps.size());
  if (value->type.has_rank() && !value->type.is_list) {
    for (const Dim& dim : value->dims()) {
      const bool is_open =
          kind == SlotPlan::kGiven && dim.symbol_id() && !program_.variables.contains(*dim.symbol_id());
      slot.dims.push_back(formula(is_open ? Dim(SlotPlan::kOpen) : dim));
    }
  }
  if (kind != SlotPlan::kGiven && kind != SlotPlan::kConstant) segment().slots.push_back(index);
  slots_[value][slot.on_device] = index;
  plan_.slots.push_back(std::move(slot));
  return index;
}

int Planner::add_alias(const Value* value, int source) {
  const int root = plan_.slots[source].kind == SlotPlan::kAlias ? plan_.slots[source].root : source;
  const int index = add_slot(SlotPlan::kAlias, value, plan_.slots[root].on_device);
  plan_.slots[index].root = root;
  return index;
}

int Planner::add_known_slot(const Value* value, bool on_device) {
  const Tensor* constant = value->constant();
  const int index = add_slot(constant ? SlotPlan::kConstant : SlotPlan::kSizes, value, on_device);
  SlotPlan& slot = plan_.slots[index];
  if (!constant) {
    for (const Dim& element : *value->type.contents) slot.contents.push_back(formula(element));
  } else if (!on_device) {
    slot.constant = constant->data;
  } else {
    Memory* memory = program_.backend.memory();
    const auto [entry, is_new] = program_.device_constants.try_emplace({constant->data, constant->bytes()}, memory);
    slot.constant = entry->second.reserve(constant->bytes());
    if (is_new && constant->count() > 0) memory->write(slot.constant, constant->data, constant->bytes());
  }
  return index;
}

int Planner::add_copy(int from) {
  const Value* value = plan_.slots[from].value;
  const bool to_device = !plan_.slots[from].on_device;
  Step step{program_.copies.nodes()[0],
            make_copy_kernel(to_device ? Stream::Copy::to_device : Stream::Copy::to_host),
            {from}};
  step.sizes_itself = !value->type.has_rank();
  if (step.sizes_itself)
    add_last_step(std::move(step), {value}, {to_device});
  else
    add_step(std::move(step), {value}, to_device);
  return *slots_[value][to_device];
}

void Planner::add_step(Step step, const std::vector<const Value*>& outputs, bool on_device) {
  for (const int input : step.inputs) {
    if (input < 0) continue;
    read(input, static_cast<int>(segment().steps.size()));
    // The kernel binds again whenever a size that it can see changes.
    const Type& type = plan_.slots[input].value->type;
    for (const Dim& dim : type.dims()) formula(dim);
    for (const Dim& element : type.contents.value_or(Dims())) formula(element);
  }
  const bool is_in_place = in_place_.contains(step.node);
  for (const Value* output : outputs)
    step.outputs.push_back(is_in_place ? add_alias(output, step.inputs[0])
                                       : add_slot(SlotPlan::kArena, output, on_device));
  if (is_in_place) plan_.slots[plan_.slots[step.outputs[0]].root].is_overwritten = true;
  segment().steps.push_back(std::move(step));
}

void Planner::add_last_step(Step step, const std::vector<const Value*>& outputs, const std::vector<bool>& on_device) {
  // Its outputs may share its inputs' data: a view does, and so may a loop or a branch.
  for (const int input : step.inputs)
    if (input >= 0) read(input, SlotPlan::kForever);
  for (size_t i = 0; i < outputs.size(); ++i)
    step.outputs.push_back(add_slot(SlotPlan::kGiven, outputs[i], on_device[i]));
  for (const int output : step.outputs) bind_new_symbols(output, segment().binders);
  segment().last = std::move(step);
  plan_.segments.emplace_back();
}

void Planner::read(int slot, int step) {
  const int index = plan_.slots[slot].kind == SlotPlan::kAlias ? plan_.slots[slot].root : slot;
  SlotPlan& root = plan_.slots[index];
  const bool is_local = root.kind == SlotPlan::kArena && root.segment == std::ssize(plan_.segments) - 1;
  root.last_step = is_local ? std::max(root.last_step, step) : SlotPlan::kForever;
  if (!is_local && root.on_device && root.kind != SlotPlan::kConstant) segment().outer_device_slots.push_back(index);
}

void Planner::bind_new_symbols(int slot, std::vector<Binder>& binders) {
  const Type& type = plan_.slots[slot].value->type;
  for (int axis = 0; type.has_rank() && !type.is_list && axis < type.rank(); ++axis) {
    const std::optional<int64_t> id = type.dim(axis).symbol_id();
    const int variable = static_cast<int>(program_.variables.size());
    if (id && program_.variables.emplace(*id, variable).second) binders.push_back({slot, axis, variable});
  }
}

Formula Planner::formula(const Dim& dim) {
  Formula formula = program_.formula(dim);
  for (const Dim& symbol : dim.symbols()) segment().variables.push_back(program_.variables.at(*symbol.symbol_id()));
  return formula;
}

void Planner::mark_last_list_reads() {
  std::unordered_set<int> read_later(plan_.results.begin(), plan_.results.end());
  for (auto segment = plan_.segments.rbegin(); segment != plan_.segments.rend(); ++segment) {
    if (!segment->last) continue;
    Step& step = *segment->last;
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      const int slot = step.inputs[i];
      if (slot >= 0 && plan_.slots[slot].value->type.is_list && !read_later.contains(slot))
        step.last_list_reads.push_back(i);
    }
    read_later.insert(step.inputs.begin(), step.inputs.end());
  }
}

Plan Planner::finish(const std::vector<Side>& result_sides) {
  for (size_t i = 0; i < result_sides.size(); ++i) {
    plan_.results.push_back(slot(graph_.results()[i], result_sides[i]));
    read(plan_.results.back(), SlotPlan::kForever);
  }
  mark_last_list_reads();
  for (Segment& segment : plan_.segments) {
    sort_unique(segment.variables);
    sort_unique(segment.outer_device_slots);
    for (const int index : segment.slots) {
      const SlotPlan& slot = plan_.slots[index];
      if (slot.kind != SlotPlan::kAlias) continue;
      const SlotPlan& root = plan_.slots[slot.root];
      if (root.kind == SlotPlan::kGiven || root.segment != slot.segment) segment.outer_aliases.push_back(index);
    }
  }
  return std::move(plan_);
}

}  // namespace treadle::core
