#include <cmath>
#include <random>
#include <thread>

#include "cuda/backend.h"
#include "cuda/gpu_test.h"
#include "cuda/recurrent/cell_plan.h"
#include "ops/compose.h"
#include "runtime/engine.h"

namespace treadle::core::test {
namespace {

using Kind = Cell::Kind;
using cuda::recurrent::Team;

// A stack of layers with seeded weights. The inputs are x, then whichever of lengths, mask and states it has.
struct Network {
  Cell cell;
  int64_t hidden = 32, projected = 0, layers = 1, features = 11;
  bool lengths = false, mask = false, states = false, peepholes = false;
  Dim rows = Dim::symbol();

  int64_t state() const { return projected > 0 ? projected : hidden; }
  bool is_lstm() const { return cell.kind == Kind::LSTM; }

  std::vector<Type> types(const Dim& steps, const Dim& batch) const {
    std::vector<Type> types{{DType::f32, {steps, batch, features}}};
    if (lengths) types.push_back({DType::i32, {batch}});
    if (mask) types.push_back({DType::boolean, {steps, batch}});
    if (states) types.push_back({DType::f32, {cell.directions(), batch, state()}});
    if (states && is_lstm()) types.push_back({DType::f32, {cell.directions(), batch, hidden}});
    return types;
  }

  std::vector<Tensor> inputs(int64_t steps, int64_t batch) const {
    std::vector<Tensor> tensors;
    for (const Type& type : types(steps, batch)) {
      const double scale = type.dtype == DType::i32 ? static_cast<double>(steps + 1) : 1;
      tensors.push_back(random_tensor(*type.fixed_shape(), steps * 100 + batch + tensors.size(), type.dtype, scale));
    }
    return tensors;
  }

  Node& add_layer(Builder& b, Value* x, const Values& given, uint64_t seed) const {
    const int64_t d = cell.directions(), gates = cell.gates() * hidden;
    const auto weights = [&](const Shape& shape) {
      const double scale = shape.rank() == 3 ? 1 / std::sqrt(shape.back()) : 0.5;
      return b.constant(random_tensor(shape, seed++, DType::f32, scale));
    };
    Values inputs{x, weights({d, gates, x->dims()[2].value()}), weights({d, gates, state()}), weights({d, gates})};
    auto next = given.begin() + 1;
    for (const bool has : {lengths, mask, states, states && is_lstm()}) inputs.push_back(has ? *next++ : nullptr);
    inputs.push_back(peepholes ? weights({d, 3 * hidden}) : nullptr);
    inputs.push_back(projected > 0 ? weights({d, projected, hidden}) : nullptr);
    inputs.push_back(cell.reset_after ? weights({d, hidden}) : nullptr);
    return b.node(cell.op_name(), inputs, cell.attrs());
  }

  Model model() const {
    return make_model(types(Dim::symbol(), rows), [&](Builder& b, const Values& given) {
      Values outputs{given[0]};
      for (int64_t layer = 0; layer < layers; ++layer) {
        const Node& node = add_layer(b, outputs[0], given, 10 * layer);
        outputs[0] = cell.directions() == 1 ? squeeze(b, swap_axes(b, node.output(), 1, 2), {1})
                                            : merge_axes(b, node.output(), 2);
        for (int i = 1; i < node.output_count(); ++i) outputs.push_back(node.output(i));
      }
      return outputs;
    });
  }
};

Network random_network(uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  const auto bound = [&] { return below(4) == 0 ? 0.7 : 0; };
  const auto activation = [&](Unary usual, Unary other) { return default_activation(below(4) == 0 ? other : usual); };
  constexpr int64_t kSizes[] = {1, 7, 37, 64, 100, 128, 200, 256, 300};
  Network net{.cell = {.kind = static_cast<Kind>(seed % 5 / 2),
                       .direction = static_cast<Cell::Direction>(below(3)),
                       .skipped = static_cast<Cell::Skipped>(below(3)),
                       .gate = activation(Unary::Sigmoid, Unary::HardSigmoid),
                       .candidate = activation(Unary::Tanh, Unary::Relu),
                       .output = activation(Unary::Tanh, Unary::Softsign),
                       .gate_clip = bound()},
              .hidden = kSizes[below(std::size(kSizes))],
              .layers = below(3) == 0 ? 2 + below(2) : 1,
              .lengths = below(2) == 0,
              .mask = below(3) == 0,
              .states = below(2) == 0};
  net.cell.reset_after = net.cell.kind == Kind::GRU && below(2) == 0;
  if (net.is_lstm()) {
    net.cell.cell_clip = bound();
    net.cell.projection_clip = bound();
    net.cell.coupled = below(4) == 0;
    net.peepholes = below(3) == 0;
    net.projected = below(3) == 0 ? 1 + below(90) : 0;
  }
  return net;
}

class Cells : public GpuTest, public testing::WithParamInterface<int> {};

TEST_P(Cells, MatchTheReferenceWithEveryOption) {
  const Network net = random_network(GetParam());
  const auto precision = static_cast<Precision>(std::max(0, GetParam() % 6 - 2));
  EXPECT_TRUE(matches_reference(
      net.model(), {net.inputs(9, 1), net.inputs(5, 3), net.inputs(0, 2), net.inputs(4, 37), net.inputs(3, 150)},
      Device::cuda, {.precision = precision}));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Cells, testing::Range(0, 36));

class LargeCells : public GpuTest, public testing::WithParamInterface<std::tuple<int, Precision>> {};

TEST_P(LargeCells, MatchTheReference) {
  const auto [hidden, precision] = GetParam();
  const Network net{.cell = {.kind = hidden == 650 ? Kind::GRU : Kind::LSTM,
                             .direction = hidden == 512 ? Cell::Direction::both : Cell::Direction::forward},
                    .hidden = hidden,
                    .lengths = true,
                    .states = true};
  EXPECT_TRUE(matches_reference(net.model(), {net.inputs(4, 1), net.inputs(3, hidden > 1024 ? 9 : 70)}, Device::cuda,
                                {.precision = precision}));
}

INSTANTIATE_TEST_SUITE_P(Sizes, LargeCells,
                         testing::Combine(testing::Values(512, 650, 1024, 2100),
                                          testing::Values(Precision::fp32, Precision::fp16)));

using CellsAtOnce = GpuTest;

TEST_F(CellsAtOnce, EightContextsGiveRightAnswers) {
  for (const Network& net : {Network{.hidden = 1024, .rows = 2}, Network{.hidden = 128, .layers = 3, .rows = 40}}) {
    const std::vector<Tensor> inputs = net.inputs(20, net.rows.value()), want = run(net.model(), inputs);
    const std::vector<View> views(inputs.begin(), inputs.end());
    const Engine engine(net.model(), cuda::make_backend(cuda::Gpu::present()));
    std::vector<std::jthread> threads;
    for (int i = 0; i < 8; ++i) {
      threads.emplace_back([&] {
        Context context(engine);
        for (int call = 0; call < 30; ++call) EXPECT_TRUE(is_close(context.run(views)[0], want[0]));
      });
    }
  }
}

TEST(CellLowering, EveryFormCompiles) {
  const Network everything{.cell = {.direction = Cell::Direction::both, .cell_clip = 3},
                           .hidden = 200,
                           .projected = 37,
                           .lengths = true,
                           .mask = true,
                           .states = true,
                           .peepholes = true,
                           .rows = 100};
  const std::tuple<int, Precision, Network> cases[] = {
      {90, Precision::bf16, everything},
      {90, Precision::fp32, {.cell = {.kind = Kind::GRU}, .hidden = 256, .rows = 1}},
      {87, Precision::tf32, {.cell = {.kind = Kind::RNN}, .hidden = 37, .rows = 4096}},
      {75, Precision::fp16, {.hidden = 650, .rows = 1}},
  };
  for (const auto& [architecture, precision, net] : cases) {
    const Compiled compiled = compile_for(architecture, net.model(), precision);
    EXPECT_EQ(compiled.ops.at("Persistent" + std::string(net.cell.op_name())), 1);
    EXPECT_TRUE(compiled.host_ops.empty());
  }
}

TEST(CellLowering, LikeLayersBecomeOneWavefront) {
  EXPECT_EQ(
      compile_for(90, Network{.hidden = 64, .layers = 3, .lengths = true, .rows = 1}.model()).ops.at("PersistentLSTM"),
      1);
}

TEST(CellLowering, ALayerThatNeedsTheFinalStateBelowStaysApart) {
  const Network net{.cell = {.kind = Kind::RNN}, .hidden = 8, .states = true, .rows = 1};
  const Model model = make_model(net.types(Dim::symbol(), 1), [&](Builder& b, const Values& given) {
    const Node& lower = net.add_layer(b, given[0], given, 0);
    return net.add_layer(b, squeeze(b, lower.output(), {2}), {nullptr, lower.output(1)}, 10).outputs();
  });
  EXPECT_EQ(compile_for(90, model).ops.at("PersistentRNN"), 2);
}

TEST(CellPlan, TheTeamGrowsWithTheWeights) {
  const auto team = [](int architecture, int hidden) {
    const cuda::Gpu gpu = cuda::Gpu::described(architecture);
    const auto candidates = cuda::recurrent::cell_candidates({.hidden = hidden, .state = hidden}, Precision::fp32, gpu);
    return cheapest(candidates, 1, gpu).layout.tiling.team;
  };
  EXPECT_EQ(team(90, 32), Team::block);
  EXPECT_EQ(team(90, 256), Team::cluster);
  EXPECT_EQ(team(90, 1024), Team::grid);
  EXPECT_EQ(team(80, 512), Team::grid);
}

TEST(CellPlan, EverySizeHasALayoutThatCoversItAndFits) {
  for (const int architecture : {75, 87, 90}) {
    const cuda::Gpu gpu = cuda::Gpu::described(architecture);
    for (int hidden = 1; hidden <= 2048; hidden = hidden * 3 / 2 + 1) {
      const auto precision = static_cast<Precision>(hidden % 4);
      const auto candidates = cuda::recurrent::cell_candidates({.hidden = hidden, .state = hidden}, precision, gpu);
      ASSERT_FALSE(candidates.empty()) << hidden << " on sm_" << architecture;
      for (const auto& candidate : shortlist(candidates, Dim::symbol(), gpu)) {
        const auto& tiling = candidate.layout.tiling;
        EXPECT_GE(tiling.units(candidate.layout.matrices[0].groups), hidden);
        EXPECT_LE(tiling.blocks, gpu.multiprocessors);
        EXPECT_LE(candidate.layout.shared_bytes, gpu.shared_bytes_per_block);
        EXPECT_TRUE(gpu.has_clusters || tiling.team != Team::cluster);
      }
    }
  }
}

}  // namespace
}  // namespace treadle::core::test
