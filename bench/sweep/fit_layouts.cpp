// Times the cheapest layouts of a range of recurrent layers on the GPU, and fits the constants of their cost model.

#include <cmath>
#include <cstdlib>
#include <map>

#include "api/devices.h"
#include "cuda/recurrent/cell_plan.h"
#include "ir/builder.h"
#include "ops/compose.h"
#include "random_values.h"
#include "runtime/engine.h"
#include "treadle/engine.h"

namespace treadle::core::cuda::recurrent {
namespace {

// So many that a kernel's start does not count.
constexpr int64_t kSteps = 500, kFeatures = 16;
// Each is a place in the order of the present model's estimates.
constexpr int kRanks[] = {0, 1, 3, 6, 12, 24};

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define CONSTANT(name) std::pair(#name, &CostConstants::name)
// clang-format off
constexpr std::array kConstants = {
    CONSTANT(mma_per_warp), CONSTANT(mma_alone), CONSTANT(fma_per_warp), CONSTANT(fma_alone),
    CONSTANT(fma_beyond_instruction_cache), CONSTANT(operand_load), CONSTANT(weight_load), CONSTANT(serial_share),
    CONSTANT(streamed_per_warp), CONSTANT(streamed_alone), CONSTANT(shuffle), CONSTANT(matmul_latency),
    CONSTANT(shuffle_latency), CONSTANT(barrier_per_warp), CONSTANT(barrier_latency), CONSTANT(direct_per_piece),
    CONSTANT(direct_latency), CONSTANT(direct_latency_per_block), CONSTANT(staged), CONSTANT(staged_per_piece),
    CONSTANT(staged_latency), CONSTANT(staged_latency_per_piece), CONSTANT(staged_latency_per_block), CONSTANT(grid),
    CONSTANT(grid_per_piece), CONSTANT(grid_latency), CONSTANT(grid_latency_per_block), CONSTANT(prefetched_share),
    CONSTANT(cell), CONSTANT(cell_per_unit), CONSTANT(exact_activation), CONSTANT(fast_activation),
    CONSTANT(cell_latency), CONSTANT(feed)};
// clang-format on
static_assert(kConstants.size() * sizeof(double) == sizeof(CostConstants));

struct Layer {
  CellSizes sizes;
  int64_t rows;
};

struct Timing {
  Layer layer;
  Candidate candidate;
  double microseconds;
};
// One list for each layer and precision.
using Timings = std::map<std::pair<size_t, Precision>, std::vector<Timing>>;

std::vector<Layer> layers() {
  std::vector<Layer> all;
  for (const int hidden : {64, 128, 256, 512}) {
    for (const int64_t rows : {1, 32}) {
      all.push_back({{{.kind = Cell::Kind::LSTM}, hidden, hidden, hidden <= 128 ? 2 : 1}, rows});
      all.push_back({{{.kind = Cell::Kind::GRU, .reset_after = true}, hidden, hidden}, rows});
    }
  }
  return all;
}

// One model holds them all, so that they compile in parallel.
Model model_of(std::span<const Layer> all) {
  Model model;
  Builder b(*model.graph);
  Values results;
  for (const auto& [sizes, rows] : all) {
    const std::string name = std::to_string(results.size());
    const auto weights = [&](const Shape& shape) { return b.constant(random_values(shape, 0.06F)); };
    const int64_t gates = int64_t{sizes.cell.gates()} * sizes.hidden;
    Value* x = model.graph->add_param(Type(DType::f32, {kSteps, rows, kFeatures}));
    b.sources = {name};
    for (int layer = 0; layer < sizes.layers; ++layer) {
      const Values inputs{x, weights({1, gates, x->type.dim(-1).value()}), weights({1, gates, sizes.hidden})};
      x = squeeze(b, b.node(sizes.cell.op_name(), inputs, sizes.cell.attrs()).output(), {2});
    }
    results.push_back(x);
    model.input_names.push_back("x" + name);
    model.output_names.push_back("y" + name);
  }
  model.graph->set_results(results);
  return model;
}

void time_rank(int rank, Precision precision, const Gpu& gpu, Timings& timings) {
  const std::vector<Layer> all = layers();
  setenv("TREADLE_CUDA_LAYOUT", std::to_string(rank).c_str(), 1);
  const Engine engine(model_of(all), make_backend(Device::cuda, {.precision = precision}));
  std::vector<Tensor> tensors;
  for (const Layer& layer : all) tensors.push_back(random_values({kSteps, layer.rows, kFeatures}, 1));
  const std::vector<View> inputs(tensors.begin(), tensors.end());
  Context context(engine);
  context.set_inputs(inputs);
  for (const KernelTime& time : context.profile()) {
    if (time.sources.empty()) continue;
    const size_t index = std::stoul(time.sources[0]);
    const Layer& layer = all[index];
    if (!time.kernel.starts_with(layer.sizes.cell.op_name())) continue;
    // Lowering may have left the layers of a stack apart.
    CellSizes sizes = layer.sizes;
    if (time.kernel.find(" x2 ") == std::string::npos) sizes.layers = 1;
    const Candidate candidate = ranked(cell_candidates(sizes, precision, gpu), layer.rows, gpu, rank);
    timings[{index, precision}].push_back({{sizes, layer.rows}, candidate, time.microseconds});
  }
}

double estimate(const Timing& timing, const CostConstants& constants, const Gpu& gpu) {
  Candidate candidate = timing.candidate;
  candidate.step = step_cost(timing.layer.sizes, candidate.layout, constants);
  return candidate.cost(timing.layer.rows, gpu);
}

// The standard deviation of log(estimate / time). The clock's rate is the mean, and so drops out.
double spread(const Timings& timings, const CostConstants& constants, const Gpu& gpu) {
  double count = 0, sum = 0, squares = 0;
  for (const auto& [key, list] : timings) {
    for (const Timing& timing : list) {
      const double error = std::log(estimate(timing, constants, gpu) / timing.microseconds);
      count += 1;
      sum += error;
      squares += error * error;
    }
  }
  return std::sqrt(squares / count - sum * sum / count / count);
}

// By coordinate descent, since the model takes maxima. A constant that the timings say little about stays.
CostConstants fit(const Timings& timings, const Gpu& gpu) {
  constexpr double kLeastGain = 1e-4;
  CostConstants best = kCosts;
  for (const double factor : {1.3, 1.3, 1.1, 1.1, 1.1, 1.03, 1.03, 1.03}) {
    for (const auto& [name, member] : kConstants) {
      for (const double change : {factor, 1 / factor}) {
        CostConstants tried = best;
        tried.*member *= change;
        if (spread(timings, tried, gpu) < spread(timings, best, gpu) - kLeastGain) best = tried;
      }
    }
  }
  return best;
}

void report(std::string_view label, const Timings& timings, const CostConstants& constants, const Gpu& gpu) {
  double loss = 0;
  for (const auto& [key, list] : timings) {
    const auto chosen =
        std::ranges::min_element(list, {}, [&](const Timing& t) { return estimate(t, constants, gpu); });
    loss += chosen->microseconds / std::ranges::min_element(list, {}, &Timing::microseconds)->microseconds - 1;
  }
  fmt::print("{}: estimates are off by {:.1f}%, and the chosen layout averages {:.1f}% slower than the best\n", label,
             100 * spread(timings, constants, gpu), 100 * loss / static_cast<double>(timings.size()));
}

void fit_layouts() {
  const Gpu gpu = Gpu::present();
  Timings timings;
  for (const Precision precision : {Precision::fp32, Precision::fp16})
    for (const int rank : kRanks) time_rank(rank, precision, gpu, timings);
  const CostConstants fitted = fit(timings, gpu);
  for (const auto& [name, member] : kConstants) fmt::print("{} = {:.3g}\n", name, fitted.*member);
  report("Present", timings, kCosts, gpu);
  report("Fitted", timings, fitted, gpu);
}

}  // namespace
}  // namespace treadle::core::cuda::recurrent

int main() {
  try {
    treadle::core::cuda::recurrent::fit_layouts();
    return 0;
  } catch (const treadle::Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
