#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "ops/window.h"

namespace treadle::core {

// How one output depends on one axis of one input.
struct AxisFlow {
  enum Kind : uint8_t {
    // Any element of the output may read any position. Always true, and so the default.
    kMixed,
    // The same, and the axis is used up: by a reduction, or as the depth of a GEMM.
    kReduced,
    // Position i reads position i alone, and all positions are treated alike. So the op may run on any selection of
    // positions, made in every input whose axis passes to this one. A dynamic size that turns out to be 1 broadcasts.
    kPassed,
    // The axis has size 1, and every position reads it.
    kBroadcast,
    // Position i reads those from i * stride - pad_begin on, as `window` says, and all positions are treated alike.
    // A negative pad crops, so a Slice is a window of size 1.
    kWindow,
    // Position i reads those up to i, counting both axes from their ends; unless `reach` is 0, only the last `reach`.
    kCausal,
  };

  Kind kind = kMixed;
  // The output's axis that takes its place, or -1.
  int to = -1;
  WindowAxis window = {};
  // Elements of this value may be added at the axis' end without changing any result that was there: 0 for a sum or
  // a convolution, minus infinity for a maximum or a softmax. A window's padding reads as it. Where the op pairs the
  // axis with one of another input, both must get theirs.
  std::optional<double> neutral = {};
  int64_t reach = 0;
};

// What a node does with each axis of each input. Passes read this in place of op names, and an op's rule
// (OpDef::map_axes) fills it in. Elementwise ops and views need no rule. Size inputs have no flows, and a node with a
// list or an unknown rank mixes everything.
class AxisMapping {
 public:
  // Which other arrangements of its axes the op takes, once whatever names an axis is renumbered.
  enum class Layouts : uint8_t {
    fixed,
    leading,  // input 0 may gain axes in front, which pass through
    any,      // also, its axes may come in any order, which the outputs keep
  };
  // A size input with `runs` runs of one element per axis, as Pad's pads have two.
  struct PerAxisInput {
    int input, runs;
  };

  explicit AxisMapping(const Node& node);

  const Node& node() const { return node_; }
  const AxisFlow& flow(int input, int axis, int output = 0) const;
  // The output's axis that this one passes to, if it does.
  std::optional<int> passed_to(int input, int axis, int output = 0) const;
  // The input's axis that passes to the output's, if one does.
  std::optional<int> passed_from(int input, int output_axis, int output = 0) const;

  // For rules. Those that set flows skip an absent input, and a later one overrides an earlier.
  static constexpr int kEveryOutput = -1;
  int rank(int input = 0) const { return node_.input(input)->rank(); }
  void set(int input, int axis, const AxisFlow& flow, int output = kEveryOutput);
  void pass(int input, int axis, int to, int output = kEveryOutput);
  // Passes `count` axes in a row.
  void pass_run(int input, int first, int to, int count);
  // Passes the input's axes to the last ones of output 0, as NumPy broadcasts; but for the last `skipped` of both.
  void broadcast(int input, int skipped = 0);
  // Passes input 0's axes in order, but for those listed, which get `flow`. They vanish unless `keeps_axes`.
  void pass_except(const Ints& axes, AxisFlow flow, bool keeps_axes = true);
  // Both note where the node names axes of input 0, and return them counted from the front. The second takes what an
  // absent input means, and gives nothing unless the input is constant.
  int axis_attribute(std::string_view name);
  std::optional<Ints> axes_input(int input, const Ints& absent = {});

  Layouts layouts = Layouts::fixed;
  // Whether every input is laid out like the output, as for Add and Concat, and not the first alone.
  bool joins_inputs = false;
  std::vector<std::string_view> axis_attributes;
  int axes_input_index = -1;
  Ints named_axes;  // what that input holds or stands for
  std::vector<PerAxisInput> per_axis_inputs;

 private:
  struct Entry {
    int input, axis, output;
    AxisFlow flow;
  };

  const Node& node_;
  std::vector<Entry> entries_;
};

// The rule of an op that has only the kElementwise or the kView trait, for rules that add to them.
void map_elementwise_axes(AxisMapping& mapping);
void map_view_axes(AxisMapping& mapping);

// 0, 1, ..., count - 1.
Ints first_axes(int64_t count);

// A node like the mapped one, on `inputs` whose first has axis i of the original at `moved[i]`. The op's layouts must
// allow that, and it can gain no axes if it has per-axis inputs.
Node& with_moved_axes(Builder& builder, const AxisMapping& mapping, Values inputs, const Ints& moved);

}  // namespace treadle::core
