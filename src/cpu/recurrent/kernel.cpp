// LSTM, GRU, RNN and stacks of them.
#include <list>
#include <optional>

#include "cpu/recurrent/narrow.h"
#include "cpu/recurrent/plan.h"
#include "cpu/recurrent/recurrence.h"
#include "cpu/recurrent/stack.h"

namespace treadle::core::cpu {
namespace {

constexpr RecurrentInput kWeightInputs[] = {kRecurrentW,        kRecurrentR,          kRecurrentBias,
                                            kRecurrentPeephole, kRecurrentProjection, kRecurrentResetBias};

class RecurrentKernel final : public CpuKernel {
 public:
  RecurrentKernel(const Node& node, Resources& resources)
      : CpuKernel(resources),
        rule_(Cell::of(node)),
        directions_(rule_.cell.directions()),
        layers_(static_cast<int>(divide_up(std::ssize(node.inputs()), kRecurrentInputCount))),
        outputs_per_layer_(node.output_count() / layers_) {
    for (int layer = 0; layer < layers_; ++layer) packed_.push_back(pack_constants(node, layer, resources.weights));
    if (node.is(kNarrowRecurrence)) pack_narrow(node, resources);
  }

  Use use(int input) const override {
    const bool is_weight = std::ranges::count(kWeightInputs, input % kRecurrentInputCount) > 0;
    return is_weight && packed_[input / kRecurrentInputCount] ? Use::shape : Use::data;
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    state.steps = call.in(kRecurrentX).shape[0];
    state.rows = call.in(kRecurrentX).shape[1];
    for (int layer = 0, first = 0; layer < layers_; ++layer, first += kRecurrentInputCount) {
      state.shapes[layer] = CellShape(rule_.cell, routines_, call.in(first + kRecurrentW).shape,
                                      call.in(first + kRecurrentR).shape, call.has(first + kRecurrentProjection));
    }
    const CellPlanner planner(pool_, routines_, directions_, state.steps, state.rows);
    state.pipeline = planner.pipeline(std::span(state.shapes).first(layers_));
    int64_t shared = 0, own = 0;
    for (int layer = 0; layer < layers_; ++layer) {
      const CellShape& shape = state.shapes[layer];
      state.plans[layer] = state.pipeline.stages > 1 ? CellPlan{.block = state.pipeline.block} : planner.plan(shape);
      shared += directions_ * (Recurrence::state_floats(shape, state.rows, state.plans[layer].block) +
                               (packed_[layer] ? 0 : round_up(shape.packed_floats(), kLine)));
      const CellWeights* weights = packed_[layer] ? packed_[layer]->data() : nullptr;
      own = std::max(own, Recurrence::worker_floats(shape, weights, state.rows, state.plans[layer].block));
    }
    return state.scratch.plan(shared, own, pool_.threads());
  }

  void run(Call& call) const override {
    State& state = call.state<State>();
    float* memory = Scratch::shared(call);
    for (int layer = 0; layer < layers_; ++layer) memory = start(call, state, layer, memory);
    if (state.pipeline.stages > 1) {
      run_pipeline(call, state);
    } else {
      for (int layer = 0; layer < layers_; ++layer) {
        state.plans[layer].parts > 1 ? run_in_lockstep(call, state, layer) : run_sequences(call, state, layer);
      }
    }
    for (int i = 0; i < layers_ * directions_; ++i) state.recurrences[i]->finish();
  }

  std::string describe(Call& call) const override {
    const State& state = call.state<State>();
    const CellPlan& plan = state.plans[0];
    const std::string split = state.pipeline.stages > 1 ? fmt::format("a pipeline of {} stages", state.pipeline.stages)
                              : plan.parts > 1          ? fmt::format("units in {} parts", plan.parts)
                              : plan.threads > 1        ? fmt::format("{} sequences", directions_ * plan.groups)
                                                        : "one thread";
    const std::string weights = narrow_.empty() ? "" : fmt::format(", {} weights", call.in(kRecurrentR).dtype);
    return fmt::format("{} x{} to {}{}, {}", rule_.cell.op_name(), layers_, call.out().shape, weights, split);
  }

 private:
  using Weights = std::array<CellWeights, 2>;
  template <class T>
  using PerLayer = std::array<T, kMaxStackLayers>;

  struct State {
    int64_t steps, rows;
    PerLayer<CellShape> shapes;
    PerLayer<CellPlan> plans;
    Pipeline pipeline;
    Scratch scratch;
    // Those of a stack's layers, or of one layer's directions.
    PerLayer<std::optional<Recurrence>> recurrences;
  };

  Weights pack(const CellShape& shape, const CellInputs& inputs, float* to) const {
    Weights weights;
    for (int d = 0; d < directions_; ++d) {
      weights[d] = shape.pack(routines_, inputs, d, to + d * round_up(shape.packed_floats(), kLine));
    }
    return weights;
  }

  // Nothing if some weights arrive with each call.
  std::optional<Weights> pack_constants(const Node& node, int layer, WeightStore& store) const {
    const auto input = [&](RecurrentInput which) { return node.input(layer * kRecurrentInputCount + which); };
    CellInputs inputs{};
    for (const RecurrentInput which : kWeightInputs) {
      if (input(which) == nullptr) continue;
      if (input(which)->constant() == nullptr) return std::nullopt;
      if (input(which)->dtype() == DType::f32) inputs[which] = input(which)->constant()->as<float>();
    }
    const CellShape shape(rule_.cell, routines_, input(kRecurrentW)->constant()->shape,
                          input(kRecurrentR)->constant()->shape, input(kRecurrentProjection) != nullptr);
    return pack(shape, inputs, store.allocate(directions_ * round_up(shape.packed_floats(), kLine)));
  }

  void pack_narrow(const Node& node, Resources& resources) {
    const CellShape shape(rule_.cell, routines_, node.input(kRecurrentW)->constant()->shape,
                          node.input(kRecurrentR)->constant()->shape, node.input(kRecurrentProjection) != nullptr);
    for (int d = 0; d < directions_; ++d) {
      const auto matrix = [&](RecurrentInput which, int first_gate, int gates) {
        return &narrow_.emplace_back(node, which, d, first_gate, gates, shape, resources);
      };
      CellWeights& weights = packed_[0].value()[d];
      weights.narrow_input = matrix(kRecurrentW, 0, shape.gates);
      weights.narrow_recurrent = matrix(kRecurrentR, 0, shape.first_gates);
      if (shape.first_gates < shape.gates) weights.narrow_second = matrix(kRecurrentR, shape.first_gates, 1);
    }
  }

  // Sets a layer's recurrences at their beginning, in `memory`, and returns what is left of that.
  float* start(const Call& call, State& state, int layer, float* memory) const {
    const CellShape& shape = state.shapes[layer];
    const int first_input = layer * kRecurrentInputCount, first_output = layer * outputs_per_layer_;
    CellPorts ports{.steps = state.steps, .rows = state.rows};
    for (int i = 0; i < kRecurrentInputCount; ++i)
      ports.inputs[i] = call.has(first_input + i) ? call.in(first_input + i).data : nullptr;
    for (int i = 0; i < outputs_per_layer_; ++i) ports.outputs[i] = call.out(first_output + i).as<float>();
    if (layer > 0) ports.inputs[kRecurrentX] = call.out(first_output - outputs_per_layer_).data;
    const Weights weights = packed_[layer] ? *packed_[layer] : pack(shape, ports.inputs, memory);
    if (!packed_[layer]) memory += directions_ * round_up(shape.packed_floats(), kLine);
    const int64_t block = state.plans[layer].block;
    for (int d = 0; d < directions_; ++d, memory += Recurrence::state_floats(shape, state.rows, block)) {
      state.recurrences[layer + d].emplace(routines_, rule_, shape, weights[d], ports, d, block, memory);
    }
    return memory;
  }

  void run_sequences(const Call& call, const State& state, int layer) const {
    const int64_t groups = state.plans[layer].groups;
    const auto run_sequence = [&](int64_t sequence, int worker) {
      state.recurrences[layer + sequence / groups]->advance_alone(
          {0, state.steps}, share(state.rows, sequence % groups, groups), state.scratch.of(call, worker));
    };
    if (state.plans[layer].threads > 1) return pool_.run(directions_ * groups, run_sequence);
    for (int d = 0; d < directions_; ++d) run_sequence(d, 0);
  }

  void run_in_lockstep(const Call& call, const State& state, int layer) const {
    const CellPlan& plan = state.plans[layer];
    const int parts = plan.parts, shift = state.shapes[layer].phases - 1;
    for (int first = layer; first < layer + directions_; first += plan.together) {
      pool_.run_lockstep(
          state.steps << shift, parts * plan.together, [=, &call, &state](int64_t turn, int part, int worker) {
            state.recurrences[first + part / parts]->advance(turn >> shift, static_cast<int>(turn & shift),
                                                             {0, state.rows}, part % parts, parts,
                                                             state.scratch.of(call, worker));
          });
    }
  }

  void run_pipeline(const Call& call, const State& state) const {
    const int stages = state.pipeline.stages;
    const int64_t block = state.pipeline.block;
    pool_.run_lockstep(divide_up(state.steps, block) + stages - 1, stages, [&](int64_t round, int stage, int worker) {
      if (round < stage) return;
      const Range steps{(round - stage) * block, std::min(state.steps, (round - stage + 1) * block)};
      const Range own = share(layers_, stage, stages);
      for (int64_t layer = own.begin; layer < own.end; ++layer) {
        state.recurrences[layer]->advance_alone(steps, {0, state.rows}, state.scratch.of(call, worker));
      }
    });
  }

  CellRule rule_;
  int directions_, layers_, outputs_per_layer_;
  std::vector<std::optional<Weights>> packed_;  // by layer
  std::list<NarrowCellMatrix> narrow_;
};

const KernelRegistration kKernels{
    {"LSTM", make_float_kernel<RecurrentKernel>},    {"GRU", make_float_kernel<RecurrentKernel>},
    {"RNN", make_float_kernel<RecurrentKernel>},     {kNarrowRecurrence, make_kernel<RecurrentKernel>},
    {kRecurrentStack, make_kernel<RecurrentKernel>},
};

}  // namespace
}  // namespace treadle::core::cpu
