#include "support/networks.h"

namespace treadle::test {
namespace {

// Of x [1, S, features].
Tensor steps_of(const Tensor& x, int64_t begin, int64_t end) {
  const int64_t features = x.shape()[2];
  return Tensor::borrow(DType::f32, {1, std::min(end, x.shape()[1]) - begin, features},
                        &x.values<float>()[begin * features]);
}

// The first output is joined over the chunks, and the others are the last chunk's.
void expect_streams_exactly(const Network& network) {
  const Engine engine = build(network, kCpu);
  const Tensor x = random({1, 40, 6}, 1);
  const Tensors whole = engine.run({{"x", x}});
  Stream stream = engine.stream();
  for (const int64_t size : {1, 7, 500}) {
    stream.reset();
    std::vector<float> joined;
    std::span<const Tensor> outputs;
    for (int64_t begin = 0; begin < 40; begin += size) {
      const Tensor chunk = steps_of(x, begin, begin + size);
      outputs = stream.run({&chunk, 1});
      std::ranges::copy(outputs[0].values<float>(), std::back_inserter(joined));
    }
    const Tensor& first = whole.at(engine.outputs()[0].name);
    EXPECT_TRUE(is_close(Tensor::of(first.shape(), joined), first)) << size;
    for (size_t i = 1; i < outputs.size(); ++i) EXPECT_TRUE(is_close(outputs[i], whole.at(engine.outputs()[i].name)));
  }
}

Network over_steps(const std::function<Value(Network&, const Value&)>& before,
                   const std::function<Value(Network&, const Value&)>& after = {}) {
  Network net;
  const Value x = net.input("x", {1, "S", 6});
  const Value y = net.recurrent(before ? before(net, x) : x, random_layers(Recurrent::Cell::gru, 6, 8, 1)).sequence;
  net.output("y", after ? after(net, y) : y);
  return net;
}

Network convolved(const Shape& pads) {
  return over_steps([&](Network& net, const Value& x) {
    const Value y =
        net.conv(net.transpose(x, {0, 2, 1}), random({6, 6, 3}, 1), random({6}, 2), {.pads = pads, .dilations = {2}});
    return net.transpose(y, {0, 2, 1});
  });
}

TEST(PublicStream, ChunksEqualTheWholeRun) {
  using enum Recurrent::Cell;
  for (const Recurrent::Cell cell : {tanh, lstm, gru}) expect_streams_exactly(sensor_network(cell));
}

TEST(PublicStream, CarriesACausalConvolution) { expect_streams_exactly(convolved({4, 0})); }

TEST(PublicStream, SaysHowFarAConvolutionLooksAhead) { EXPECT_EQ(build(convolved({1, 3}), kCpu).stream().delay(), 3); }

TEST(PublicStream, CarriesALoopThatIsNoKnownCell) {
  Network net;
  const Value x = net.input("x", {1, "S", 6});
  const Values results =
      net.loop({.carried = {random({1, 6}, 1)}, .iterators = {{x, 1}}}, [&](const Loop::Trip& iteration) {
        const Value h = net.layer_norm(iteration.carried[0] * 0.5 + iteration.steps[0]);
        return Loop::Next{{h}, {{h, 1}}};
      });
  net.output("y", results[1]);
  net.output("last", results[0]);
  expect_streams_exactly(net);
}

TEST(PublicStream, RefusesWhatLooksAheadOrReducesOverTime) {
  const auto refusal = [](const Network& network) { return error_of([&] { build(network, kCpu).stream(); }); };
  EXPECT_THAT(refusal(sensor_network(Recurrent::Cell::lstm, true)), HasSubstr("backwards"));
  EXPECT_THAT(refusal(over_steps({}, [](Network& net, const Value& y) { return net.softmax(y, 1); })),
              HasSubstr("across time"));
  const auto mean = [](Network& net, const Value& y) {
    return net.op("ReduceMean", {y, Tensor::of({1}, Shape{1})})[0];
  };
  EXPECT_THAT(refusal(over_steps({}, mean)), HasSubstr("reduces over time"));
}

TEST(PublicStream, StateIsSavedRestoredAndSurvivesABadCall) {
  const Engine engine = build(sensor_network(), kCpu);
  const Tensor first = random({1, 5, 6}, 1), second = random({1, 3, 6}, 2), other_batch = random({2, 3, 6}, 3);
  Stream stream = engine.stream(), copy = engine.stream();
  stream.run({&first, 1});
  copy.restore(stream.state());
  EXPECT_THROW(stream.run({&other_batch, 1}), Error);
  EXPECT_THROW(copy.restore({first}), Error);
  const std::vector<float> next = floats(stream.run({&second, 1})[0]);
  EXPECT_EQ(next, floats(copy.run({&second, 1})[0]));
  stream.reset();
  EXPECT_NE(next, floats(stream.run({&second, 1})[0]));
}

TEST(PublicStream, TiesAnOutputToAnInput) {
  Network net;
  const Value x = net.input("x", {"N"});
  net.output("total", net.input("state", {"N"}) + x);
  Stream stream = build(net, kCpu).stream({{"state", "total"}});
  const std::vector<Tensor> inputs{Tensor::of({2}, std::vector<float>{1, 2}), Tensor()};
  stream.run(inputs);
  EXPECT_THAT(floats(stream.run(inputs)[0]), ElementsAre(2, 4));
}

}  // namespace
}  // namespace treadle::test
