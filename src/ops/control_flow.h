#pragma once

#include <functional>

#include "ir/builder.h"

namespace treadle::core {

// Loop runs its region while the iteration index is below `count` and the condition holds. With no count, sliced ports
// set it by their common length; with one, reading past a sliced port's end is an error.
//
//   inputs        count?, condition?, carried..., sliced..., invariant..., a length? per stacked port
//   body params   index (int64 scalar), carried..., sliced..., invariant...
//   body results  condition, carried..., stacked...
//   outputs       carried..., stacked...
//
// Counts, lengths and conditions hold one element. Ports slice and stack along axis 0; a reversed one starts from
// the far end. A stacked port with a length has that many steps, those never run being zeros; without, one per
// iteration.
struct LoopPorts {
  struct Sliced {
    Value* value;
    bool reversed = false;
  };
  struct Stacked {
    Value* length = nullptr;
    bool reversed = false;
  };
  Value* count = nullptr;
  Value* condition = nullptr;  // for the first iteration; the body's own decides the later ones, even if this is null
  Values carried;
  std::vector<Sliced> sliced;
  Values invariant;
  std::vector<Stacked> stacked;  // build_loop fills in defaults for any left off

  static LoopPorts of(const Node& loop);

  // Positions among the body's parameters and results, and the node's outputs.
  static size_t carried_param(size_t i) { return 1 + i; }
  size_t sliced_param(size_t i) const { return 1 + carried.size() + i; }
  size_t invariant_param(size_t i) const { return 1 + carried.size() + sliced.size() + i; }
  static size_t carried_result(size_t i) { return 1 + i; }
  size_t stacked_result(size_t i) const { return 1 + carried.size() + i; }
  size_t stacked_output(size_t i) const { return carried.size() + i; }
};

struct LoopArguments {
  Value* index;
  Values carried, sliced, invariant;
};

struct LoopResults {
  Value* condition = nullptr;  // null to go on
  Values carried, stacked;
};

// `body` may use outer values freely, and may rely on the types it sees: if a carried shape turns out to change,
// its work is thrown away and it is called again with wider types. To rewrite a loop, build a new one whose body
// calls Builder::inline_region on the old.
Node& build_loop(Builder& builder, LoopPorts ports,
                 const std::function<LoopResults(Builder&, const LoopArguments&)>& body);

// If runs region 0 when its one-element condition holds and region 1 otherwise. Its inputs are the condition, then
// the arguments of region 0, then those of region 1. The branches may differ in shape and rank.
Values branch_arguments(const Node& node, int branch);
// Exporters guard a branch by the shapes that it needs, so one that the shape rules reject is no error until it is
// taken. Its region is then empty, and this is the message; otherwise it is empty.
const std::string& branch_error(const Node& node, int branch);

// With a constant condition, builds only that branch, in place.
using Branch = std::function<Values(Builder&)>;
Values build_if(Builder& builder, Value* condition, const Branch& then_branch, const Branch& else_branch);

}  // namespace treadle::core
