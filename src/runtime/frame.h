#pragma once

#include <deque>
#include <functional>

#include "runtime/plan.h"

namespace treadle::core {

// What the frames of one Context share.
struct Session {
  const Program& program;
  Stream& stream;
  Memory* memory;
  Ints variables;
  // While set, tasks go here one at a time instead of being run.
  std::function<void(const Task&, bool on_stream)> profiler;
  std::function<bool()> should_stop;

  void poll() const {
    if (should_stop && should_stop()) throw Cancelled();
  }
};

struct Slot : View {
  std::shared_ptr<List> list;
};

class Frame;

class StepCall final : public Call {
 public:
  StepCall(const Step& step, Frame& frame);

  const View& allocate(int output, const Shape& shape) override;
  const List& list(int input) const override { return *input_slot(input).list; }
  List take_list(int input) override;
  void set_list(int output, List list) override;

  Session& session() const;
  Slot& input_slot(size_t input) const;
  Slot& output_slot(size_t output) const;
  // Lets go of the lists that no later step reads, so that whoever holds them next may change them in place.
  void release_lists();
  void set_scratch(void* data, size_t bytes);
  bool has_work() const;

 private:
  const Step& step_;
  Frame& frame_;
};

// One Context's memory and bound sizes for one plan.
class Frame {
 public:
  Frame(const Plan& plan, Session& session);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  Slot& param(size_t index) { return slots_[plan_.params[index]]; }
  // Valid until the next run.
  Slot& result(size_t index) { return slots_[plan_.results[index]]; }
  // As Context::offer.
  void offer(size_t result, void* data, size_t bytes);
  void run();
  void release_lists();

 private:
  friend class StepCall;

  struct Batch {
    size_t begin, end;
    bool on_stream, is_recordable;
  };

  struct SegmentState {
    SegmentState(const Segment& segment, Frame& frame);

    bool is_bound = false;
    Ints bound_values;           // of the segment's variables
    std::deque<StepCall> calls;  // the last step's too
    std::vector<Task> tasks;
    std::vector<Batch> batches;
    Buffer host_arena, device_arena;
    // What the last step's shape rule and bind() last saw.
    Ints signature;
    Buffer scratch;
  };

  // A result's slot in an arena, which a run may move to memory that the caller offers.
  struct MovableSlot {
    int root;
    std::vector<int> aliases;
    void* home = nullptr;  // in the arena; null while it is there
    void* offered = nullptr;
    size_t offered_bytes = 0;
  };

  void move_results(int segment);
  void bind(const Segment& segment, SegmentState& state);
  void check(const Check& check) const;
  void shape_slots(const Segment& segment);
  void place_slots(const Segment& segment, SegmentState& state);
  void run_batches(const Segment& segment, const SegmentState& state);
  void run_last_step(const Step& step, SegmentState& state);
  void bind_last_step(const Step& step, SegmentState& state);
  void apply(const std::vector<Binder>& binders);
  Shape expected_shape(int slot) const;

  const Plan& plan_;
  Session& session_;
  std::vector<Slot> slots_;
  std::vector<Buffer> buffers_;  // per slot, for those that live in no arena
  std::vector<int> list_slots_;
  std::deque<SegmentState> segments_;
  std::vector<MovableSlot> movable_;  // those that have ever had an offer
  // Kept between calls so that those do not allocate.
  ArenaLayout host_layout_{64}, device_layout_{256};
  std::vector<size_t> offsets_;
  Ints key_;
};

}  // namespace treadle::core
