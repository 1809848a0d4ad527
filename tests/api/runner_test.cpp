// Computing straight into the caller's tensors, which is the same on every device.
#include "api/runner.h"

#include "support/networks.h"

namespace treadle::test {
namespace {

// Which outputs needed no copy.
std::vector<bool> run_into(api::Runner& runner, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
  runner.set_inputs(inputs);
  runner.offer_outputs(outputs);
  runner.context.execute();
  std::vector<bool> in_place;
  for (const Tensor& output : outputs) in_place.push_back(runner.context.result(in_place.size()).data == output.data());
  runner.copy_results(outputs);
  return in_place;
}

Tensor part_of(const Tensor& floats, int64_t start, const Shape& shape) {
  return Tensor::borrow(DType::f32, shape, static_cast<float*>(floats.data()) + start);
}

TEST(OfferedOutputs, AreComputedInPlaceAtEverySize) {
  const Engine engine = build(sensor_network(), kCpu);
  api::Runner runner(api::Access::compiled(engine));
  for (const int64_t steps : {5, 5, 40, 1}) {
    const Tensor x = random({2, steps, 6}, steps), y(DType::f32, {2, steps, 3});
    EXPECT_TRUE(run_into(runner, {x}, {y, Tensor(DType::f32, {2, 2, 16})})[0]);
    EXPECT_EQ(floats(y), floats(engine.run({{"x", x}}).at("y")));
  }
}

TEST(OfferedOutputs, AreCopiedIfMisalignedOrOverAnInput) {
  const Engine engine = build(sensor_network(), kCpu);
  api::Runner runner(api::Access::compiled(engine));
  for (const int64_t start : {0, 32, 61}) {
    const Tensor memory = random({100}, 1), x = part_of(memory, 0, {2, 5, 6}), y = part_of(memory, start, {2, 5, 3});
    const Tensor want = engine.run({{"x", x}}).at("y");
    EXPECT_FALSE(run_into(runner, {x}, {y, Tensor(DType::f32, {2, 2, 16})})[0]);
    EXPECT_EQ(floats(y), floats(want));
  }
}

TEST(OfferedOutputs, StayAsTheyWereIfOneDoesNotFit) {
  api::Runner runner(api::Access::compiled(build(sensor_network(), kCpu)));
  const Tensor y = random({2, 5, 3}, 2);
  const auto before = floats(y);
  EXPECT_THROW(run_into(runner, {random({2, 5, 6}, 1)}, {y, Tensor(DType::f32, {2, 3, 16})}), Error);
  EXPECT_EQ(floats(y), before);
}

}  // namespace
}  // namespace treadle::test
