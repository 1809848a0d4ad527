#pragma once

#include "api/stream/stepper.h"

namespace treadle::api {

core::lower::CacheFormat cache_format(const Compiled& engine);

// The key-value caches of one sequence: slots with a capacity and a length, in the engine's memory and precision, that
// attention appends to in place. What they hold never changes, so a snapshot of them copies nothing.
class Caches {
 public:
  // The plan must have a cached step.
  explicit Caches(const Stepper& stepper);

  bool holds(size_t state) const { return slot_of_[state] >= 0; }
  // Starts over from the values of all the stream's states.
  void start(Stepper& stepper, std::span<const core::PlacedView> states);

  // Runs the step on the other states, and on more room if need be. Its keys count only after commit().
  Runner& step(Stepper& stepper, Inputs inputs, std::span<core::PlacedView> states);
  void commit();

  // A function that gives a state as it is now, at any later time and on any thread.
  std::function<core::Tensor(size_t state)> snapshot() const;

 private:
  struct Block;

  int64_t length(size_t slot) const { return lengths_[length_of_[slot]]; }
  void reserve(Stepper& stepper, int64_t capacity);

  std::shared_ptr<Compiled> whole_;
  core::lower::CacheFormat format_;
  std::vector<int> slot_of_;                // by state; -1 if it is no cache
  std::vector<size_t> states_, length_of_;  // by slot
  std::shared_ptr<Block> block_;
  core::Ints lengths_;
  int64_t appended_ = 0;
  std::vector<core::PlacedView> extras_;
};

}  // namespace treadle::api
