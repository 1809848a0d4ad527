#pragma once

#include <array>
#include <unordered_set>

#include "runtime/plan.h"

namespace treadle::core {

// Makes the plan of one graph: give it the parameters, then have it add the nodes, then finish with the results.
class Planner {
 public:
  enum class Side : uint8_t {
    host,
    device,  // which is the host, for a back end that computes there
    either,
  };

  Planner(Program& program, const Graph& graph);

  // A control value is a size, a counter or a predicate: it lives on the host, as does arithmetic on it.
  void add_param(bool is_control);
  void add_nodes();
  bool is_control(const Value* value) const;
  Plan finish(const std::vector<Side>& result_sides);

 private:
  void add_node(const Node& node);
  void add_view(const Node& node);
  void add_loop(const Node& node);
  void add_if(const Node& node);
  void add_kernel(const Node& node, std::unique_ptr<Kernel> kernel, bool on_stream);
  bool is_control_arithmetic(const Node& node) const;
  // The slot to pass for a region's parameter; -1 if the region can do without.
  int argument(const Value* value);

  // The value's slot on that side, copied there first if need be.
  int slot(const Value* value, Side side);
  int add_slot(SlotPlan::Kind kind, const Value* value, bool on_device);
  int add_alias(const Value* value, int source);
  int add_known_slot(const Value* value, bool on_device);
  int add_copy(int from);
  // Adds the step to the current segment, whose outputs go in its arena.
  void add_step(Step step, const std::vector<const Value*>& outputs, bool on_device);
  // Ends the segment with the step.
  void add_last_step(Step step, const std::vector<const Value*>& outputs, const std::vector<bool>& on_device);
  void read(int slot, int step);
  void bind_new_symbols(int slot, std::vector<Binder>& binders);
  Formula formula(const Dim& dim);
  void mark_last_list_reads();

  Segment& segment() { return plan_.segments.back(); }
  bool is_device(Side side) const { return side == Side::device && program_.backend.memory() != nullptr; }

  Program& program_;
  const Graph& graph_;
  Plan plan_;
  std::unordered_map<const Value*, std::array<std::optional<int>, 2>> slots_;  // on the host and on the device
  std::unordered_set<const Value*> controls_;
  std::unordered_set<const Node*> in_place_;  // whose output is their input 0, overwritten
};

}  // namespace treadle::core
