// Times every plan of the GPU's GEMM by TMA on a range of dense layers, as CSV for fit_tilings.py.

#include <cstdlib>

#include "api/devices.h"
#include "cuda/conv/tiling.h"
#include "ops/compose.h"
#include "random_values.h"
#include "runtime/engine.h"
#include "treadle/engine.h"

namespace treadle::core {
namespace {

enum class Ending : uint8_t { plain, gelu, residual };

struct Layer {
  int64_t depth, columns;
  Ending ending;
};

constexpr Layer kLayers[] = {
    {768, 2304, Ending::plain},    {768, 768, Ending::residual}, {768, 3072, Ending::gelu},
    {3072, 768, Ending::residual}, {384, 1152, Ending::plain},   {384, 1536, Ending::gelu},
    {1536, 384, Ending::residual}, {96, 384, Ending::gelu},      {384, 96, Ending::residual},
    {256, 64, Ending::plain},      {128, 512, Ending::residual}, {1024, 256, Ending::plain},
    {256, 1024, Ending::residual}, {2048, 512, Ending::plain},   {144, 24, Ending::plain},
    {960, 160, Ending::plain},     {1024, 4096, Ending::plain},  {512, 128, Ending::plain},
};
constexpr int64_t kRows[] = {32, 128, 200, 400, 800, 1500, 3136, 4096, 6304, 12000, 25088};

// Each layer lies between two others, so that its operands have the types that they have inside a network.
Model make_model() {
  constexpr int64_t kOuterWidth = 8;
  Model model{.input_names = {"x"}};
  Builder b(*model.graph);
  Value* x = model.graph->add_param(Type(DType::f32, {Dim::symbol(), kOuterWidth}));
  const auto dense = [&](Value* rows, int64_t columns) {
    return b.op(op::MatMul, {rows, b.constant(random_values({rows->dims()[1].value(), columns}, 0.1F))});
  };
  Values results;
  for (const Layer& layer : kLayers) {
    b.sources = {};
    Value *input = dense(x, layer.depth), *residual = dense(x, layer.columns);
    b.sources = {std::to_string(results.size())};
    Value* y = dense(input, layer.columns);
    b.sources = {};
    if (layer.ending == Ending::gelu) y = b.op(op::Gelu, {y});
    if (layer.ending == Ending::residual) y = add(b, y, residual);
    model.output_names.push_back(std::to_string(results.size()));
    results.push_back(dense(y, kOuterWidth));
  }
  model.graph->set_results(results);
  return model;
}

void time_plan(const Model& model, const cuda::Gpu& gpu, int index, int splits) {
  const cuda::Tiling& tiling = cuda::tilings_of(cuda::Unit::warpgroup, true)[index];
  setenv("TREADLE_CUDA_TILING", fmt::format("{},{}", index, splits).c_str(), 1);
  const Engine engine(model.clone(), make_backend(Device::cuda, {.precision = Precision::fp16}));
  Context context(engine);
  for (const int64_t rows : kRows) {
    if (splits > 1 && rows > kRows[5]) break;
    const Tensor x = random_values({rows, model.graph->param(0)->dims()[1].value()}, 1);
    const View input = x;
    context.set_inputs({&input, 1});
    for (const KernelTime& time : context.profile()) {
      if (time.sources.empty()) continue;
      const Layer& layer = kLayers[std::stoi(time.sources[0])];
      const cuda::GemmSize size{rows,  layer.columns, cuda::divide_up(2 * layer.depth, cuda::kStepBytes),          1,
                                false, true,          layer.ending == Ending::plain ? 1 : cuda::kHeavyEpilogueWork};
      if (!cuda::can_split(tiling, splits, size, gpu)) continue;
      const auto [steps, tiles, exposed_steps, drains, rest] = cuda::time_terms(tiling, splits, size, gpu);
      fmt::print("{},{},{},{},{},{},{:.3f},{:.3f},{:.3f},{:.3f},{:.3f},{:.2f}\n", index, time.kernel, splits, rows,
                 layer.depth, layer.columns, steps, tiles, exposed_steps, drains, rest, time.microseconds);
    }
  }
}

void time_tilings() {
  const Model model = make_model();
  const cuda::Gpu gpu = cuda::Gpu::present();
  const auto tilings = cuda::tilings_of(cuda::Unit::warpgroup, true);
  fmt::print("tiling,kernel,splits,rows,depth,columns,steps,tiles,exposed_steps,drains,rest,microseconds\n");
  for (int index = 0; index < std::ssize(tilings); ++index) {
    for (const int splits : {1, 2, 4, 8}) {
      if (cuda::can_split(tilings[index], splits, {1, 1, splits, 1}, gpu)) time_plan(model, gpu, index, splits);
    }
  }
}

}  // namespace
}  // namespace treadle::core

int main() {
  try {
    treadle::core::time_tilings();
    return 0;
  } catch (const treadle::Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
