#pragma once

#include "api/runner.h"
#include "api/stream/plan.h"

namespace treadle::api {

using Inputs = std::span<const Tensor>;

// Where in its sequence a call lies.
struct Chunk {
  int64_t position, length;
  bool has_ended = false;
};

// Runs a plan's parts, on states that others keep. Once warm, it allocates nothing.
class Stepper {
 public:
  Stepper(std::shared_ptr<Compiled> whole, std::shared_ptr<StreamPlan> plan);

  // Both queue their work on the runner that they return. `states` are the states or, `in_records`, their addresses.
  Runner& start(Inputs inputs, std::span<const core::PlacedView> addresses = {});
  // A step computes what it can of the next states straight into `next_states`.
  Runner& step(Inputs inputs, const Chunk& chunk, std::span<const core::PlacedView> states, bool in_records = false,
               std::span<const core::Buffer> next_states = {});
  // `caches` are the inputs that the cached step has beyond the model's own.
  Runner& step_with_caches(Inputs inputs, std::span<const core::PlacedView> states,
                           std::span<const core::PlacedView> caches);

  Runner& runner(StreamPlan::Part part, bool in_records = false);
  // For copies that belong to no call.
  core::Context& copier() { return runner(StreamPlan::kStart).context; }
  // Complete on return.
  core::Tensor to_host(const core::PlacedView& view);
  void cancel_when(std::function<bool()> should_stop);

  // The steps in these inputs. Throws if they are too few or too many.
  int64_t length_of(Inputs inputs) const;
  // With zeros for the initial states that are absent.
  std::vector<Tensor> with_initial_states(Inputs inputs) const;
  // For the call that ends a sequence: `given`, which may be empty, with no steps for each series. Their other sizes
  // are those of the states or else of `last_shapes`.
  std::vector<Tensor> without_steps(Inputs given, std::span<const core::PlacedView> states,
                                    std::span<const core::Shape> last_shapes) const;

  const std::shared_ptr<Compiled> whole;
  const std::shared_ptr<StreamPlan> plan;

 private:
  // The inputs that are not initial and, among or after them, the states.
  void begin_step(Runner& step, Inputs inputs, std::span<const core::PlacedView> states, bool maps_ports = false) const;
  // Whether every dynamic dimension is 1, and the plan has a step for that.
  bool is_single_step(Inputs inputs, std::span<const core::PlacedView> states) const;

  std::array<std::array<std::optional<Runner>, 2>, StreamPlan::kPartCount> runners_;
  std::function<bool()> should_stop_;
  core::Ints cues_;
};

// Whether it was default-constructed.
bool is_absent(const Tensor& tensor);

}  // namespace treadle::api
