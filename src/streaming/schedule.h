#pragma once

#include <cstdint>
#include <vector>

#include "base/shape.h"

// How many steps each value of a streamed model has, as a function of the steps that have come in. The host works this
// out, so the graph needs no control flow and its state has a fixed size.
namespace treadle::core::streaming {

// After t steps of input, a series would have floor((t + total) / stride) steps if the sequence ended there. The
// first floor((t + ready) / stride) are the same however it goes on; before t reaches `start`, none is.
struct Clock {
  int64_t stride = 1, ready = 0, total = 0, start = 1;

  int64_t count(int64_t position, bool has_ended = false) const;
  // In steps of the input.
  int64_t delay() const { return total - ready; }
  // The position from which count() is that formula.
  int64_t settled() const;
  bool operator==(const Clock&) const = default;
};

// Output i reads the `extent` positions from i * stride - before on. A negative pad crops.
struct Reach {
  int64_t extent = 1, stride = 1, before = 0, after = 0;

  bool operator==(const Reach&) const = default;
};

// The clock of a window's output. Throws if its sizes pass the limits.
Clock clock_after(const Clock& input, const Reach& reach);

// A series' last `history` steps are kept, and the chunk's are appended. A segment of that goes to an op.
struct Stage {
  enum Kind : uint8_t {
    kPadded,       // the segment includes the padding, so the op adds none; the history starts out as padding
    kSelfPadding,  // the op pads the segment, and the outputs that read padding where there is none are dropped
    kPast,         // the segment ends with the chunk, and the op gives outputs for its last steps
  };
  // The segment starts `skip` steps into the history. The op's first `trim` outputs have been given before.
  struct Cue {
    int64_t skip, length, trim;
  };

  // `kept` is the least number of last steps that the padding at the end is made from.
  Stage(Kind kind, const Reach& reach, const Clock& input, const Clock& output, int64_t kept = 0);

  Cue cue(int64_t from, int64_t to, bool has_ended) const;

  Kind kind;
  Reach reach;
  Clock input, output;
  int64_t kept, history = 0;
  int64_t settled = 0;  // from this position on, the cues repeat every output.stride steps

 private:
  int64_t first_needed(int64_t position) const;
};

struct Schedule {
  std::vector<Stage> stages;
  std::vector<Clock> clocks;  // all but the input's own
  int64_t settled = 0, period = 1;

  void add(const Stage& stage);
  // Calls of one length at positions of one phase have the same cues.
  int64_t phase(int64_t position) const {
    if (position < settled) return position;
    return period == 1 ? settled : settled + (position - settled) % period;
  }
  bool needs_position() const { return settled > 0 || period > 1; }
  // Whether every series gains just `length` steps.
  bool is_steady(int64_t position, int64_t length) const { return period == 1 && position >= settled && length > 0; }
  // The three numbers of each stage's cue, and then the steps that each clock gains.
  void cues(int64_t position, int64_t length, bool has_ended, Ints& numbers) const;
};

}  // namespace treadle::core::streaming
