// LSTM, GRU and RNN: how a layer's directions, rows and units are shared among threads.
#include <bit>
#include <optional>

#include "cpu/machine.h"
#include "cpu/recurrent/walk.h"

namespace treadle::cpu {
namespace {

constexpr RecurrentInput kWeightInputs[] = {kRecurrentW,        kRecurrentR,          kRecurrentBias,
                                            kRecurrentPeephole, kRecurrentProjection, kRecurrentResetBias};

// Threads take either whole sequences (a direction of a group of rows), or slices of every step in lockstep.
struct Plan {
  int threads = 1;
  int64_t groups = 1;  // of rows
  int parts = 1;       // of a step; more than one means lockstep
  int together = 1;    // directions in one lockstep
  int64_t block = 1;   // steps whose inputs are multiplied at once
};

Plan plan_for(const ThreadPool& pool, int64_t lanes, const CellShape& shape, int directions, int64_t steps,
              int64_t rows) {
  // Each part of a step must repay the journey of h between cores.
  constexpr int64_t kLeastPartCycles = 500, kUpdateCycles = 50;
  const int64_t weights = shape.recurrent_floats() + shape.input_floats();
  const int64_t step_cycles =
      (std::max<int64_t>(rows, 3) * shape.recurrent_floats() + rows * shape.input_floats()) / (2 * lanes) +
      rows * shape.padded_units / lanes * kUpdateCycles;
  const int64_t room = cache_floats() * 3 / 4;
  Plan plan{.threads = pool.threads_for(directions * steps * step_cycles / 2)};
  // Each group reads all the weights, which takes many rows to repay unless they stay in the cache.
  plan.groups = std::clamp<int64_t>(rows / (weights <= room ? 4 : 16), 1, divide_up(plan.threads, directions));

  const auto parts = static_cast<int>(std::min<int64_t>(
      {shape.slices(), plan.threads, ThreadPool::kMaxLockstepParts, step_cycles / shape.phases / kLeastPartCycles}));
  const int together = parts * directions <= std::min(plan.threads, ThreadPool::kMaxLockstepParts) ? directions : 1;
  const int64_t sequences = std::min<int64_t>(directions * plan.groups, plan.threads);
  const bool waits_for_weights = shape.recurrent_floats() > room && rows < kTileRows;
  if (parts > 1 && parts * together + (waits_for_weights ? 1 : 0) > sequences) {
    plan.groups = 1;
    plan.parts = parts;
    plan.together = together;
  }
  if (plan.groups == 1 && rows < 2 * kTileRows) {
    plan.block =
        static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min<int64_t>(steps, 64 / std::max<int64_t>(rows, 1))));
  }
  return plan;
}

class RecurrentKernel final : public CpuKernel {
 public:
  RecurrentKernel(const Node& node, Resources& resources)
      : CpuKernel(resources), rule_(Cell::of(node)), directions_(rule_.cell.directions()) {
    CellInputs inputs{};
    for (const RecurrentInput input : kWeightInputs) {
      if (node.input(input) == nullptr) continue;
      if (node.input(input)->constant() == nullptr) return;
      inputs[input] = node.input(input)->constant()->as<float>();
    }
    const CellShape shape(rule_.cell, routines_, node.input(kRecurrentW)->constant()->shape,
                          node.input(kRecurrentR)->constant()->shape, node.input(kRecurrentProjection) != nullptr);
    packed_ = pack(shape, inputs, resources.weights.allocate(directions_ * shape.packed_floats()));
  }

  Use use(int input) const override {
    return packed_ && std::ranges::find(kWeightInputs, input) != std::end(kWeightInputs) ? Use::shape : Use::data;
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    const Shape& x = call.in(kRecurrentX).shape;
    state.shape = CellShape(rule_.cell, routines_, call.in(kRecurrentW).shape, call.in(kRecurrentR).shape,
                            call.has(kRecurrentProjection));
    state.plan = plan_for(pool_, routines_.lanes, state.shape, directions_, x[0], x[1]);
    state.walk_floats = Walk::state_floats(state.shape, x[1], state.plan.block);
    const int64_t shared = directions_ * (state.walk_floats + (packed_ ? 0 : state.shape.packed_floats()));
    return state.scratch.plan(shared, Walk::worker_floats(state.shape, x[1]),
                              state.plan.threads > 1 ? pool_.threads() : 1);
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    float* shared = Scratch::shared(call);
    std::optional<Weights> given;
    if (!packed_) {
      CellInputs inputs{};
      for (const RecurrentInput input : kWeightInputs) inputs[input] = floats_of(call, input);
      given = pack(state.shape, inputs, shared + directions_ * state.walk_floats);
    }
    Walks walks;
    for (int d = 0; d < directions_; ++d) {
      walks[d].emplace(routines_, rule_, state.shape, (packed_ ? *packed_ : *given)[d], call, d, state.plan.block,
                       shared + d * state.walk_floats);
    }
    state.plan.parts > 1 ? run_in_lockstep(call, state, walks) : run_sequences(call, state, walks);
    for (int d = 0; d < directions_; ++d) walks[d]->finish(call);
  }

  std::string describe(Call& call) const override {
    const Plan& plan = call.state<State>().plan;
    const std::string split = plan.parts > 1     ? fmt::format("units in {} parts", plan.parts)
                              : plan.threads > 1 ? fmt::format("{} sequences", directions_ * plan.groups)
                                                 : "one thread";
    return fmt::format("{} to {}, {}", rule_.cell.op_name(), call.out().shape, split);
  }

 private:
  using Weights = std::array<CellWeights, 2>;
  using Walks = std::array<std::optional<Walk>, 2>;
  struct State {
    CellShape shape;
    Plan plan;
    int64_t walk_floats;
    Scratch scratch;
  };

  Weights pack(const CellShape& shape, const CellInputs& inputs, float* to) const {
    Weights weights;
    for (int d = 0; d < directions_; ++d) weights[d] = shape.pack(routines_, inputs, d, to + d * shape.packed_floats());
    return weights;
  }

  void run_sequences(const Call& call, const State& state, const Walks& walks) const {
    const int64_t steps = call.in(kRecurrentX).shape[0], rows = call.in(kRecurrentX).shape[1],
                  groups = state.plan.groups;
    const auto run_sequence = [&](int64_t sequence, int worker) {
      const Walk& walk = *walks[sequence / groups];
      const Range own = share(rows, sequence % groups, groups);
      float* scratch = state.scratch.of(call, worker);
      for (int64_t step = 0; step < steps; ++step) {
        for (int phase = 0; phase < state.shape.phases; ++phase) walk.advance(step, phase, own, 0, 1, scratch);
      }
    };
    if (state.plan.threads > 1) return pool_.run(directions_ * groups, run_sequence);
    for (int d = 0; d < directions_; ++d) run_sequence(d, 0);
  }

  void run_in_lockstep(const Call& call, const State& state, const Walks& walks) const {
    const int64_t steps = call.in(kRecurrentX).shape[0], rows = call.in(kRecurrentX).shape[1];
    const int parts = state.plan.parts, shift = state.shape.phases - 1;
    for (int first = 0; first < directions_; first += state.plan.together) {
      pool_.run_lockstep(steps << shift, parts * state.plan.together, [&](int64_t turn, int part, int worker) {
        walks[first + part / parts]->advance(turn >> shift, static_cast<int>(turn & shift), {0, rows}, part % parts,
                                             parts, state.scratch.of(call, worker));
      });
    }
  }

  CellRule rule_;
  int directions_;
  std::optional<Weights> packed_;  // absent if they arrive with each call
};

const KernelRegistration kKernels{
    {"LSTM", make_float_kernel<RecurrentKernel>},
    {"GRU", make_float_kernel<RecurrentKernel>},
    {"RNN", make_float_kernel<RecurrentKernel>},
};

}  // namespace
}  // namespace treadle::cpu
