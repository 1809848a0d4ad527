#pragma once

#include <optional>

#include "ir/model.h"
#include "streaming/schedule.h"

namespace treadle::core::streaming {

struct StateInfo {
  std::string name;
  std::string op;  // that keeps it
  // False if it starts out infinite, as the history of a padded max pool does.
  bool is_finite = true;
  // In the step.
  size_t input = 0, output = 0;
};

// A model in parts, for running it a chunk at a time.
struct Split {
  // From the model's inputs to the initial states.
  Model start;
  // From the inputs that are not initial, the states and then the schedule's cues, to the model's outputs and the next
  // states. Each cue is an empty uint8 tensor of shape [0, cue].
  Model step;
  // The same with no cues and less work, for the calls that Schedule::is_steady allows.
  std::optional<Model> steady_step;
  Schedule schedule;
  std::vector<StateInfo> states;
  // By input: whether only `start` reads it.
  std::vector<bool> is_initial;
  // By input and by output; -1 where there is none.
  std::vector<int> input_time_axes, output_time_axes;
  // By how many steps of the input the outputs lag, at most.
  int64_t delay = 0;
  // Whether each call is a run of the whole model, which then need not take an empty chunk.
  bool runs_whole = false;
};

// Throws the reason if the chunks would not give the results of the whole. A model with variables runs as it is.
Split split(const Model& model);

// The parts of a model that runs as it is, with these states. Leaves `step` to be that model.
Split split_at_ports(const Model& model, std::vector<StateInfo> states);

}  // namespace treadle::core::streaming
