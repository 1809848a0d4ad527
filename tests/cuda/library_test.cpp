// The public API with tensors on the GPU.
#include <cuda_runtime.h>

#include <atomic>

#include "api/compiled.h"
#include "cuda/gpu_test.h"
#include "streaming/single_step.h"
#include "support/networks.h"

namespace treadle::test {
namespace {

using CudaLibrary = core::test::GpuTest;
const Options kCuda{.device = Device::cuda};

TEST_F(CudaLibrary, OutputsLieWhereTheInputsDo) {
  const Engine engine = build(sensor_network(), kCuda);
  const Tensor x = random({3, 20, 6}, 1), want = build(sensor_network(), kReference).run({{"x", x}}).at("y");
  EXPECT_TRUE(is_close(engine.run({{"x", x}}).at("y"), want));
  const Tensor y = engine.run({{"x", engine.copy_to(Place::gpu, x)}}).at("y");
  ASSERT_EQ(y.place(), Place::gpu);
  EXPECT_TRUE(is_close(engine.copy_to(Place::host, y), want));
}

TEST_F(CudaLibrary, EnqueuesInTheOrderOfTheCallersStream) {
  const Engine engine = build(sensor_network(), kCuda), exact = build(sensor_network(), kReference);
  const auto on_gpu = [&](const Shape& shape) { return engine.copy_to(Place::gpu, Tensor(DType::f32, shape)); };
  const Tensor input = on_gpu({2, 300, 6});
  const std::vector<Tensor> outputs{on_gpu({2, 300, 3}), on_gpu({2, 2, 16})};
  std::vector<Tensor> sources, results;
  for (int call = 0; call < 12; ++call) {
    sources.push_back(engine.copy_to(Place::gpu, random(input.shape(), call)));
    results.push_back(on_gpu(outputs[0].shape()));
  }
  cudaStream_t stream;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  Context context = engine.context();
  for (size_t call = 0; call < sources.size(); ++call) {
    cudaMemcpyAsync(input.data(), sources[call].data(), input.bytes(), cudaMemcpyDefault, stream);
    context.enqueue({&input, 1}, outputs, stream);
    cudaMemcpyAsync(results[call].data(), outputs[0].data(), outputs[0].bytes(), cudaMemcpyDefault, stream);
  }
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  context.wait();
  cudaStreamDestroy(stream);
  for (size_t call = 0; call < sources.size(); ++call)
    EXPECT_TRUE(
        is_close(engine.copy_to(Place::host, results[call]), exact.run({{"x", random(input.shape(), call)}}).at("y")));
}

TEST_F(CudaLibrary, ACallOnReadyTensorsPassesTheDefaultStream) {
  const Engine engine = build(sensor_network(), kCuda);
  const Tensor x = random({2, 9, 6}, 1), there = engine.copy_to(Place::gpu, x);
  Context context = engine.context();
  context.assume_tensors_ready();
  context.run({&there, 1});  // allocating would wait for the whole GPU
  std::atomic<bool> has_run = false;
  const auto hold = [](void* flag) { static_cast<std::atomic<bool>*>(flag)->wait(false); };
  ASSERT_EQ(cudaLaunchHostFunc(nullptr, hold, &has_run), cudaSuccess);
  const Tensor y = context.run({&there, 1})[0];
  has_run = true;
  has_run.notify_one();
  ASSERT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
  EXPECT_TRUE(is_close(engine.copy_to(Place::host, y), engine.run({{"x", x}}).at("y")));
}

TEST_F(CudaLibrary, StreamsAsTheCpuDoes) {
  Stream gpu = build(sensor_network(), kCuda).stream(), cpu = build(sensor_network(), kCpu).stream();
  for (int call = 0; call < 20; ++call) {
    const Tensor chunk = random({2, call < 12 ? 1 : call, 6}, call);
    if (call == 15) gpu.restore(cpu.state());
    EXPECT_TRUE(is_close(gpu.run({&chunk, 1})[0], cpu.run({&chunk, 1})[0])) << call;
  }
}

TEST(CudaSingleStep, IsOneKernel) {
  using enum Recurrent::Cell;
  for (const Recurrent::Cell cell : {lstm, gru}) {
    const auto split = core::streaming::split(api::Access::compiled(build(sensor_network(cell), kCpu))->model());
    auto ops = core::test::compile_for(90, core::streaming::single_step(split, split.step).value()).ops;
    std::erase_if(ops, [](const auto& op) { return op.first == "Const" || op.first == "Squeeze"; });
    EXPECT_THAT(ops, ElementsAre(testing::Pair("PersistentLoop", 1)));
  }
}

TEST_F(CudaLibrary, SingleStepsAmongLongerChunksStreamAsTheCpuDoes) {
  using enum Recurrent::Cell;
  for (const Recurrent::Cell cell : {lstm, gru}) {
    const Engine engine = build(sensor_network(cell), kCuda);
    Stream gpu = engine.stream(), cpu = build(sensor_network(cell), kCpu).stream();
    for (int call = 0; call < 400; ++call) {
      const Tensor chunk = random({1, call % 9 == 8 ? 3 : 1, 6}, call);
      const Tensor given = call % 7 == 6 ? engine.copy_to(Place::gpu, chunk) : chunk;
      const std::span<const Tensor> got = gpu.run({&given, 1}), want = cpu.run({&chunk, 1});
      for (size_t i = 0; i < want.size(); ++i)
        EXPECT_TRUE(is_close(engine.copy_to(Place::host, got[i]), want[i])) << call;
    }
  }
}

TEST_F(CudaLibrary, ManyCallsFromBothPlacesEqualSeparateOnes) {
  const Engine engine = build(sensor_network(), kCuda);
  std::vector<std::vector<Tensor>> calls;
  for (int call = 0; call < 300; ++call) {
    const Tensor x = random({1 + call % 2, call % 50 == 0 ? 40'000 : 1 + call * call % 997, 6}, call);
    calls.push_back({call % 3 == 0 ? engine.copy_to(Place::gpu, x) : x});
  }
  Context many = engine.context(), alone = engine.context();
  const std::vector<std::vector<Tensor>> results = many.run_many(calls);
  for (size_t call = 0; call < calls.size(); ++call) {
    const std::span<const Tensor> want = alone.run(calls[call]);
    for (size_t i = 0; i < want.size(); ++i) {
      EXPECT_EQ(results[call][i].place(), want[i].place());
      EXPECT_TRUE(is_close(engine.copy_to(Place::host, results[call][i]), engine.copy_to(Place::host, want[i])))
          << call;
    }
  }
}

TEST_F(CudaLibrary, ACustomOpRunsItsCudaKernelOrElseItsCpuOne) {
  const auto same = [](const std::vector<Type>& inputs, const Attributes&) { return inputs; };
  const auto negate = [](const CustomOp::Call& call) {
    std::ranges::transform(call.inputs[0].values<float>(), call.outputs[0].values<float>().begin(), std::negate<>());
  };
  // It differs from the CPU's, so that the result tells which ran.
  const auto copy = [](const CustomOp::Call& call, cudaStream_t stream) {
    cudaMemcpyAsync(call.outputs[0].data(), call.inputs[0].data(), call.inputs[0].bytes(), cudaMemcpyDefault, stream);
  };
  register_op({"test.Host", {}, same, negate});
  register_op({"test.Device", {}, same, negate, copy});
  Network net;
  const Value x = net.input("x", {"n"});
  net.output("y", net.op("test.Host", {net.op("test.Device", {x + 1})[0] * 2})[0] + 1);
  const Engine engine = build(net, kCuda);
  for (float n = 0; n < 12; ++n)
    EXPECT_THAT(floats(engine.run({{"x", Tensor::of({1}, std::vector{n})}}).at("y")), ElementsAre(-2 * n - 1));
}

TEST_F(CudaLibrary, ANodeKeptInFp32DoesNotOverflow) {
  Network net;
  const Value large = net.dense(net.input("x", {"N", 64}), random({64, 64}, 1, 5e4));
  net.output("y", net.dense(net.relu(large), random({8, 64}, 2, 0.01)));
  const Tensors inputs{{"x", random({4, 64}, 3)}};
  const Tensor want = build(net, kReference).run(inputs).at("y");
  Options half{.device = Device::cuda, .precision = Precision::fp16};
  EXPECT_FALSE(is_close(build(net, half).run(inputs).at("y"), want, 2e-2));
  half.keep_fp32 = {net.find("MatMul").at(0).name};
  EXPECT_TRUE(is_close(build(net, half).run(inputs).at("y"), want, 2e-2));
}

}  // namespace
}  // namespace treadle::test
