// Treadle's side of the sweep, in one process because starting CUDA takes far longer than a point does. Reads lines of
// "cell precision features hidden steps batch" and prints the median microseconds of a whole call for each.

#include <algorithm>
#include <chrono>
#include <future>
#include <iostream>

#include "api/devices.h"
#include "ir/builder.h"
#include "ops/recurrent.h"
#include "random_values.h"
#include "runtime/engine.h"

namespace treadle::core {
namespace {

// Steps and batch are free, so one engine serves them all.
struct Layer {
  std::string cell, precision;
  int64_t features = 0, hidden = 0;

  auto operator<=>(const Layer&) const = default;
};

std::unique_ptr<Engine> make_engine(const Layer& layer) {
  const Cell cell{.kind = layer.cell == "GRU" ? Cell::Kind::GRU : Cell::Kind::LSTM, .reset_after = layer.cell == "GRU"};
  const int64_t gates = cell.gates() * layer.hidden;
  Model model{.input_names = {"x"}, .output_names = {"y"}};
  Builder builder(*model.graph);
  const auto weights = [&](const Shape& shape) { return builder.constant(random_values(shape, 0.06F)); };
  Value* x = model.graph->add_param(Type(DType::f32, {Dim::symbol(), Dim::symbol(), layer.features}));
  const Values inputs{x, weights({1, gates, layer.features}), weights({1, gates, layer.hidden}), weights({1, gates})};
  model.graph->set_results({builder.node(cell.op_name(), inputs, cell.attrs()).output()});
  const Precision precision = layer.precision == "fp16" ? Precision::fp16 : Precision::fp32;
  return std::make_unique<Engine>(std::move(model), make_backend(Device::cuda, {.precision = precision}));
}

double median_microseconds(const Engine& engine, const View& x) {
  Context context(engine);
  context.set_inputs({&x, 1});
  std::vector<double> times(21);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    context.execute();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void time_layers() {
  std::vector<std::pair<Layer, Shape>> points;
  std::map<Layer, std::shared_future<std::unique_ptr<Engine>>> engines;
  Layer layer;
  for (int64_t steps = 0, batch = 0;
       std::cin >> layer.cell >> layer.precision >> layer.features >> layer.hidden >> steps >> batch;) {
    points.emplace_back(layer, Shape{steps, batch, layer.features});
    if (!engines.contains(layer)) engines[layer] = std::async(std::launch::async, make_engine, layer);
  }
  for (const auto& entry : engines) entry.second.wait();
  for (const auto& [of, shape] : points) {
    fmt::print("{:.1f}\n", median_microseconds(*engines[of].get(), random_values(shape, 1)));
  }
}

}  // namespace
}  // namespace treadle::core

int main() {
  try {
    treadle::core::time_layers();
    return 0;
  } catch (const treadle::core::Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
