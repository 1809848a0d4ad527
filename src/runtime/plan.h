#pragma once

#include <limits>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/formula.h"
#include "runtime/arena.h"
#include "runtime/backend.h"

// How to run a lowered graph, worked out once for all sizes and shared by every Context.
namespace treadle::core {

// A size, compiled over the Program's variables.
struct Formula {
  Ints code;  // empty for a constant
  int64_t constant = 0;

  int64_t operator()(const Ints& variables) const {
    return code.empty() ? constant : evaluate_formula(code, variables.data());
  }
};

// A place for one value, on one side: a value read on both the host and the device has two.
struct SlotPlan {
  enum Kind : uint8_t {
    kGiven,  // a parameter, or an output of the step that ends a segment
    kConstant,
    kSizes,  // computed from `contents` when sizes are bound
    kArena,
    kAlias,
  };
  static constexpr int kForever = std::numeric_limits<int>::max();
  static constexpr int64_t kOpen = -1;  // a size in `dims` that only the step can tell

  Kind kind;
  bool on_device;
  const Value* value;
  std::vector<Formula> dims, contents;
  void* constant = nullptr;
  int root = -1;  // the slot whose data an alias shares
  int segment = 0;
  int last_step = 0;            // within that segment
  bool is_overwritten = false;  // by a step that works in place, so a loop gives this parameter a buffer of its own
};

// Sets a variable from a size that has just become known.
struct Binder {
  int slot, axis, variable;
};

struct Check {
  SizeCheck::Kind kind;
  Formula a, b;
  const Node* node;
};

struct Step {
  const Node* node;
  std::unique_ptr<Kernel> kernel;  // null for a view
  std::vector<int> inputs;         // slots; -1 where absent
  std::vector<int> outputs;
  bool on_stream = false;     // rather than called directly, on the host
  bool is_recordable = true;  // reads no host data that can change while sizes stay the same
  bool runs_rule = false;     // on concrete shapes, first
  bool sizes_itself = false;
  std::vector<int> last_list_reads;  // inputs whose lists nothing later reads
};

// Steps whose sizes all follow from variables known at its start, then perhaps one step that makes new sizes known.
struct Segment {
  std::vector<int> variables;  // that any of its sizes depend on
  std::vector<Check> checks;
  std::vector<int> slots;          // that it shapes when it binds
  std::vector<int> outer_aliases;  // of data that can move while sizes stay the same
  std::vector<int> outer_device_slots;
  std::vector<Step> steps;
  std::optional<Step> last;
  std::vector<Binder> binders;  // from the outputs of `last`
};

struct Plan {
  std::vector<SlotPlan> slots;
  std::vector<int> params, results;
  std::vector<Binder> binders;  // from the parameters
  std::vector<Segment> segments;
};

// What the plans of a graph and of all its regions share.
struct Program {
  Program(Backend& backend, const Graph& graph, int64_t max_loop_trips);

  Formula formula(const Dim& dim) const;

  Backend& backend;
  int64_t max_loop_trips;
  std::unordered_map<int64_t, int> variables;  // by symbol id
  std::map<std::pair<const void*, size_t>, Buffer> device_constants;
  std::map<std::string, int> host_ops;
  Graph copies;  // holds the node that copy steps stand for
  Plan plan;
};

}  // namespace treadle::core
