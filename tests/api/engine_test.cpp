#include <filesystem>
#include <future>

#include "support/networks.h"

namespace treadle::test {
namespace {

TEST(PublicEngine, SavesAndLoadsWithItsPorts) {
  const std::string path = testing::TempDir() + "sensors.treadle";
  const Engine built = build(sensor_network(), kCpu);
  built.save(path);
  const Engine loaded = load(path, kReference);
  std::filesystem::remove(path);
  EXPECT_EQ(to_string(loaded.inputs()[0].type), "float32[N, S, 6]");
  EXPECT_EQ(to_string(loaded.outputs()[1].type), "float32[N, 2, 16]");
  const Tensors inputs{{"x", random({2, 9, 6}, 1)}};
  EXPECT_TRUE(is_close(built.run(inputs).at("y"), loaded.run(inputs).at("y")));
}

TEST(PublicEngine, SaysWhatIsWrongWithAnInput) {
  const Engine engine = build(sensor_network(), kCpu);
  EXPECT_THAT(error_of([&] { engine.run({{"z", random({1, 1, 6}, 1)}}); }), HasSubstr("'z'"));
  EXPECT_THAT(error_of([&] { engine.run({}); }), HasSubstr("'x'"));
  EXPECT_THAT(error_of([&] { engine.run({{"x", random({1, 1, 5}, 1)}}); }), HasSubstr("float32[1, 1, 5]"));
  EXPECT_THAT(error_of([&] { engine.run({{"x", Tensor(DType::f64, {1, 1, 6})}}); }), HasSubstr("float64"));
  EXPECT_THAT(error_of([] { Tensor::of({2, 2}, std::vector<float>{1, 2, 3}); }), HasSubstr("3"));
  EXPECT_THAT(error_of([] { Tensor(DType::f32, {2}).values<int32_t>(); }), HasSubstr("int32"));
}

TEST(PublicContext, WritesTheCallersBuffersOrNoneOfThem) {
  const Engine engine = build(sensor_network(), kCpu);
  Context context = engine.context();
  const Tensor x = random({2, 5, 6}, 1);
  const std::vector<Shape> shapes = context.output_shapes({x.shape()});
  EXPECT_THAT(shapes, ElementsAre(Shape{2, 5, 3}, Shape{2, 2, 16}));
  std::vector<float> own(30, 7);
  std::vector<Tensor> outputs{Tensor::borrow(DType::f32, shapes[0], own.data()), Tensor(DType::f32, {2, 2, 15})};
  EXPECT_THAT(error_of([&] { context.run({&x, 1}, outputs); }), HasSubstr("'hidden'"));
  EXPECT_THAT(own, testing::Each(7));
  outputs[1] = Tensor(DType::f32, shapes[1]);
  context.run({&x, 1}, outputs);
  EXPECT_EQ(own, floats(engine.run({{"x", x}}).at("y")));
}

TEST(PublicContext, TakesItsOwnLastOutputAsAnInput) {
  Network network;
  const Value x = network.input("x", {1, 64});
  network.output("y", network.tanh(network.dense(x, random({64, 64}, 1))));
  const Engine engine = build(network, kCpu);
  Context context = engine.context();
  Tensor fed = random({1, 64}, 2), apart = fed;
  for (int i = 0; i < 3; ++i) {
    fed = context.run({&fed, 1})[0];
    apart = engine.run({{"x", apart}}).at("y");
  }
  EXPECT_EQ(floats(fed), floats(apart));
}

TEST(PublicContext, AnOutputThatPassesAnInputThroughOutlivesIt) {
  Network network;
  const Value x = network.input("x", {2, 8});
  network.output("same", x);
  network.output("flat", network.reshape(x, {16}));
  const Engine engine = build(network, kCpu);
  Context context = engine.context();
  const Tensor given = random({2, 8}, 1);
  const std::vector<float> expected = floats(given);
  const std::span<const Tensor> outputs = context.run({&given, 1});
  std::ranges::fill(given.values<float>(), 0);
  for (const Tensor& output : outputs) EXPECT_EQ(floats(output), expected);
}

TEST(PublicContext, EightThreadsShareOneEngine) {
  const Network network = sensor_network(Recurrent::Cell::lstm, true);
  const Engine engine = build(network, kCpu), exact = build(network, kReference);
  std::vector<std::future<void>> threads;
  for (int thread = 0; thread < 8; ++thread)
    threads.push_back(std::async(std::launch::async, [&, thread] {
      Context context = engine.context();
      for (int call = 0; call < 12; ++call) {
        const Tensor x = random({1 + (thread + call) % 5, 1 + (7 * thread + 13 * call) % 40, 6}, thread + call);
        EXPECT_TRUE(is_close(context.run({&x, 1})[0], exact.run({{"x", x}}).at("y")));
      }
    }));
}

TEST(PublicContext, CancelsALongLoopAndRunsAgain) {
  Network network;
  const Value count = network.input("count", {}, DType::i64);
  const auto body = [&](const Loop::Trip& iteration) { return Loop::Next{{iteration.carried[0] + 1}}; };
  network.output("y", network.loop({.count = count, .carried = {0.0}}, body)[0]);
  Context context = build(network, kCpu).context();
  int polls = 0;
  context.cancel_when([&] { return ++polls == 100; });
  const Tensor endless = Tensor::of<int64_t>({}, {INT32_MAX}), three = Tensor::of<int64_t>({}, {3});
  EXPECT_THROW(context.run({&endless, 1}), Cancelled);
  EXPECT_THAT(floats(context.run({&three, 1})[0]), ElementsAre(3));
}

TEST(PublicLogger, HearsNotices) {
  std::string heard;
  set_logger([&](Severity severity, std::string_view message) {
    if (severity == Severity::notice) heard += message;
  });
  build(sensor_network(), {.device = Device::cpu, .precision = Precision::fp16});
  set_logger({});
  EXPECT_THAT(heard, HasSubstr("fp32"));
}

TEST(PublicCustomOp, RunsInASavedEngineAtAnySize) {
  register_op({.name = "test.Repeat",
               .attributes = {{"times", int64_t{2}}},
               .output_types =
                   [](const std::vector<Type>& in, const Attributes& attributes) {
                     if (in.at(0).shape.value().size() != 1) throw Error("it takes a vector");
                     return std::vector<Type>{
                         {DType::f32, Sizes{(*in[0].shape)[0] * get<int64_t>(attributes.at("times"))}}};
                   },
               .cpu =
                   [](const CustomOp::Call& call) {
                     const auto from = call.inputs[0].values<float>(), to = call.outputs[0].values<float>();
                     for (size_t i = 0; i < to.size(); ++i) to[i] = from[i % from.size()];
                   }});
  Network network;
  network.output("y", network.op("test.Repeat", {network.input("x", {"n"})}, {{"times", int64_t{3}}})[0] + 1);
  EXPECT_EQ(to_string(network.outputs()[0].type), "float32[3*n]");
  EXPECT_THAT(error_of([&] { network.op("test.Repeat", {random({2, 2}, 1)}); }), HasSubstr("it takes a vector"));
  const std::string path = testing::TempDir() + "custom.treadle";
  build(network, kCpu).save(path);
  const Engine engine = load(path, kCpu);
  std::filesystem::remove(path);
  EXPECT_THAT(floats(engine.run({{"x", Tensor::of({2}, std::vector<float>{1, 2})}}).at("y")),
              ElementsAre(2, 3, 2, 3, 2, 3));
}

}  // namespace
}  // namespace treadle::test
