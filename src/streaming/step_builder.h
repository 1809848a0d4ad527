#pragma once

#include <unordered_map>

#include "ops/sizes.h"
#include "streaming/place.h"
#include "streaming/schedule.h"
#include "streaming/split.h"

namespace treadle::core::streaming {

// A value of the whole model, as one step of the stream has it.
struct Signal {
  enum Kind : uint8_t {
    kStatic,
    kSeries,    // the steps that this chunk completes
    kPosition,  // a series of positions, which counts from the chunk's start until something computes with it
    kSoFar,     // what the whole run would give if it ended with this chunk
    kLength,    // computed from the length; its value, if it has one, is computed from the chunk's
  };
  Kind kind = kStatic;
  Value* value = nullptr;
  Place place = {};
  Clock clock = {};
  double spacing = 1;  // of positions
  const Value* whole = nullptr;

  bool has_steps() const { return kind == kSeries || kind == kPosition; }
};

// Follows time through a graph by its ops' axis mappings, and builds the graph that runs it a chunk at a time. Its
// parameters are the model's inputs, the states and the cues; each cue is a number, as the last size of an empty
// tensor. A steady step has no cues: it serves the calls for which Schedule::is_steady holds. Both have the same
// states.
class StepBuilder {
 public:
  // Throws the reason if the chunks would not give the results of the whole.
  StepBuilder(const Graph& whole, const Dim& time, Graph& step, bool is_steady);

  struct State {
    StateInfo info;
    Value *initial, *next = nullptr;
  };
  std::vector<State> states;
  std::vector<Signal> inputs, outputs;
  Schedule schedule;

 private:
  using Signals = std::vector<Signal>;

  // step_builder.cpp
  void visit(const Node& node);
  void visit_sizes(const Node& node);
  void visit_stepless(const Node& node, const Signals& from);
  bool visit_source(const Node& node, const Signals& from);
  void visit_stepped(const Node& node, Signals from);
  void visit_view(const Node& node, const Signal& x);
  void visit_straight(const AxisMapping& mapping, Signals from, Signal::Kind kind);
  bool applies_lengths(const Node& node, const Signals& from) const;
  // The node on these values, with any size input that mentions time rewritten for a result of `steps` at `place`.
  Node& rebuild(const Node& node, const Signals& from, const Place& place, const Dim& steps);
  void set(const Value* whole, Signal signal);
  Signal signal_of(const Value* whole) const;
  // The clock of the series that have this length in the whole run.
  std::optional<Clock> clock_of(const Dim& length) const;

  // step_states.cpp
  Value* sizes(const Dims& dims);
  Value* sizes_at(const Value* whole, const Place& place, const Dim& steps);
  // A parameter for a state. Null for `initial` means `fill`. The caller sets its next value, as states.back().next.
  Value* add_state(const Node& node, const Type& type, Value* initial = nullptr, double fill = 0);
  Dim add_cue(size_t index);
  Dim steps_of(const Clock& clock);
  Signal absolute(const Node& node, Signal signal);
  // The `length` steps from `skip` on, with `fill` past the end.
  Value* cropped(Value* x, int axis, const Dim& skip, const Dim& length, double fill = 0);
  struct Segment {
    Value* value;
    Dim trim;
  };
  Segment add_stage(const Node& node, const Signal& x, const Stage& stage, double fill = 0);
  // Holds back the series that are ahead of others, and gives the clock of them all.
  Clock align(const Node& node, Signals& from);

  // step_windows.cpp
  bool visit_last_step(const Node& node, const Signal& x);
  bool visit_frames(const Node& node, const Signal& x);
  bool visit_extension(const Node& node, const Signals& from, int input);
  void visit_window(const Node& node, Signals from, int input, const AxisFlow& flow);
  void run_self_padding(const Node& node, Signals from, int input, const Stage& stage, int to);
  void set_windowed(const Value* whole, Value* y, int axis, const Dim& trim, const Clock& clock);

  // step_recurrences.cpp
  void visit_recurrent(const Node& node, Signals from);
  void visit_loop(const Node& node, Signals from);
  void visit_cumulative(const Node& node, const Signal& x);
  void visit_causal(const AxisMapping& mapping, Signals from);

  Dim time_;
  Tracked tracked_;
  Builder b_;
  bool is_steady_;
  SymbolOrigins origins_;
  std::unordered_map<const Value*, Signal> signals_;
  std::vector<std::pair<Dim, Clock>> lengths_;
  Dims clock_steps_;                               // by clock of the schedule
  std::vector<std::pair<Clock, Value*>> offsets_;  // how many steps came before the chunk
};

Values values_of(const std::vector<Signal>& signals);

}  // namespace treadle::core::streaming
