// Ports that carry nothing: idle, repeated, constant or unchanging ones.
#include <algorithm>

#include "ops/compose.h"
#include "ops/control_flow.h"
#include "passes/loops/loop_edit.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Committing drops them. It also moves constants inside, and passes each invariant once.
bool drop_idle_ports(LoopEdit& loop) {
  const auto live = loop.needed();
  std::unordered_set<const Value*> passed;
  bool is_idle = std::ranges::any_of(loop.stacked, [](const LoopEdit::Stacked& port) { return !port.output; });
  for (const Value* param : loop.body.params()) {
    const Value* outer = loop.outer(param);
    is_idle |= param != loop.index && !live.contains(param);
    is_idle |= outer && (outer->constant() || !passed.insert(outer).second);
  }
  const bool lacks_count = !LoopPorts::of(loop.at.node).count && loop.count;
  return (is_idle || lacks_count) && loop.commit();
}

bool never_changes(const LoopEdit& loop, const LoopEdit::Carried& port) {
  if (port.next == port.param || loop.outer(port.next) == port.initial) return true;
  return port.next->constant() && port.initial->constant() &&
         identical(*port.next->constant(), *port.initial->constant());
}

bool make_invariant(LoopEdit& loop) {
  bool changed = false;
  for (LoopEdit::Carried& port : loop.carried) {
    if (!never_changes(loop, port)) continue;
    loop.replace(port.param, loop.add_invariant(port.initial));
    loop.resolve(port.output, port.initial);
    changed = true;
  }
  return changed && loop.commit();
}

bool merge_repeated_ports(LoopEdit& loop) {
  bool changed = false;
  for (auto port = loop.sliced.begin(); port != loop.sliced.end(); ++port) {
    const auto first = std::find_if(loop.sliced.begin(), port, [&](const LoopEdit::Sliced& other) {
      return other.sequence == port->sequence && other.reversed == port->reversed;
    });
    if (first == port) continue;
    loop.replace(port->param, first->param);
    changed = true;
  }
  for (auto port = loop.carried.begin(); port != loop.carried.end(); ++port) {
    const auto first = std::find_if(loop.carried.begin(), port, [&](const LoopEdit::Carried& other) {
      return other.initial == port->initial && other.next == port->next;
    });
    if (first == port) continue;
    loop.replace(port->param, first->param);
    if (first->output && port->output)
      loop.at.node.graph().replace(port->output, first->output);
    else if (port->output)
      first->output = port->output;
    port->output = nullptr;
    changed = true;
  }
  return changed && loop.commit();
}

// Reading a tensor's list is reading the tensor, once the list is made where the reads are.
bool unwrap_lists(LoopEdit& loop) {
  bool changed = false;
  for (Value* param : loop.body.params()) {
    const Node* maker = loop.outer(param) ? loop.outer(param)->producer(op::ListFromTensor) : nullptr;
    const auto reads = [](const Node* user) { return user->is(op::ListGet) || user->is(op::ListLength); };
    if (!maker || param->users().empty() || param->is_result() || !std::ranges::all_of(param->users(), reads)) continue;
    Builder inner(*loop.body.nodes().front());
    loop.replace(param, inner.copy(*maker, {loop.add_invariant(maker->input(0))}).output());
    changed = true;
  }
  return changed && loop.commit();
}

// The Concat along the last axis that gives a carried value's next one, perhaps only in the rows that a mask selects.
const Node* packing_of(const LoopEdit::Carried& port) {
  const Value* packed = port.next;
  if (const Node* select = packed->producer(op::Where)) {
    const Value* mask = select->input(0);
    if (!mask->type.has_rank() || (mask->rank() > 0 && mask->dims().back() != 1)) return nullptr;
    packed = select->input(select->input(1) == port.param ? 2 : 1);
    if (std::ranges::count(select->inputs(), port.param) != 1) return nullptr;
  }
  const Node* joined = packed->producer(op::Concat);
  if (!joined || joined->is_dynamic || !is_tensor_with_rank(port.param) || port.param->rank() != packed->rank() ||
      normalize_axis(joined->attrs.integer("axis"), packed->rank()) != packed->rank() - 1 ||
      port.param->dims().back() != packed->dims().back())
    return nullptr;
  // A part that is cut from the old value belongs to a sliding window, which is better left whole.
  const auto is_own_state = [&](const Value* part) {
    return part->dims().back().is_constant() &&
           !(part->producer(op::Slice) && part->producer()->input(0) == port.param);
  };
  const auto unpacks = [&](const Node* user) { return user->is(op::Slice) || user == port.next->producer(); };
  return std::ranges::all_of(joined->inputs(), is_own_state) && std::ranges::all_of(port.param->users(), unpacks)
             ? joined
             : nullptr;
}

// Old TensorFlow cells carry c and h, or a whole stack's states, side by side in one tensor.
bool unpack_state(LoopEdit& loop) {
  const auto found = std::ranges::find_if(loop.carried, packing_of);
  if (found == loop.carried.end() || found->param->users().empty()) return false;
  const LoopEdit::Carried packed = *found;
  const Node* select = packed.next->producer(op::Where);
  const Values parts = packing_of(packed)->inputs();
  loop.carried.erase(found);

  Builder front(*loop.body.nodes().front()), back(loop.body);
  Values params;
  int64_t start = 0;
  for (Value* next : parts) {
    const int64_t end = start + next->dims().back().value();
    Type type = packed.param->type;
    type.shape->back() = end - start;
    Value* param = params.emplace_back(loop.body.add_param(type));
    if (select) {
      const bool holds_first = select->input(1) == packed.param;
      next = back.copy(*select, {select->input(0), holds_first ? param : next, holds_first ? next : param}).output();
    }
    loop.carried.push_back({slice(loop.at.b, packed.initial, -1, start, end), param, next, packed.output});
    start = end;
  }
  loop.replace(packed.param, concat(front, params, -1));
  return loop.commit();
}

}  // namespace

Rewrites loop_port_rewrites() {
  return {{"make_invariant", on_loop<make_invariant>},
          {"unwrap_lists", on_loop<unwrap_lists>},
          {"unpack_state", on_loop<unpack_state>},
          {"merge_repeated_ports", on_loop<merge_repeated_ports>},
          {"drop_idle_ports", on_loop<drop_idle_ports>}};
}

}  // namespace treadle::core::passes
