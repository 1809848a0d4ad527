// Ports that carry nothing: idle, repeated, constant or unchanging ones.
#include <algorithm>

#include "ops/control_flow.h"
#include "passes/loops/loop_edit.h"
#include "passes/values.h"

namespace treadle::passes {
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
    const Node* maker = loop.outer(param) ? loop.outer(param)->producer("ListFromTensor") : nullptr;
    const auto reads = [](const Node* user) { return user->is("ListGet") || user->is("ListLength"); };
    if (!maker || param->users().empty() || param->is_result() || !std::ranges::all_of(param->users(), reads)) continue;
    Builder inner(*loop.body.nodes().front());
    loop.replace(param, inner.copy(*maker, {loop.add_invariant(maker->input(0))}).output());
    changed = true;
  }
  return changed && loop.commit();
}

}  // namespace

Rewrites loop_port_rewrites() {
  return {{"make_invariant", on_loop<make_invariant>},
          {"unwrap_lists", on_loop<unwrap_lists>},
          {"merge_repeated_ports", on_loop<merge_repeated_ports>},
          {"drop_idle_ports", on_loop<drop_idle_ports>}};
}

}  // namespace treadle::passes
