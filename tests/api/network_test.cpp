#include "support/networks.h"

namespace treadle::test {
namespace {

using enum Recurrent::Cell;

Tensor only_output(const Network& network, const Tensors& inputs) {
  return build(network, kCpu).run(inputs).at(network.outputs().at(0).name);
}

// The equations of TensorRT's RNNv2, for one direction of one layer.
Value spelled_out(Network& net, const Value& x, Recurrent::Cell cell, const Recurrent::Gates& gates, bool reversed) {
  const Value zeros = Tensor(DType::f32, {2, 8});
  const auto body = [&](const Loop::Trip& iteration) {
    const Value &h = iteration.carried[0], &c = iteration.carried[1];
    const auto fed = [&](const char* g) {
      return net.dense(iteration.steps[0], gates.at(g).input, gates.at(g).input_bias);
    };
    const auto held = [&](const char* g) { return net.dense(h, gates.at(g).recurrent, gates.at(g).recurrent_bias); };
    const auto gate = [&](const char* g) { return net.sigmoid(fed(g) + held(g)); };
    Value next, memory = c;
    if (cell == lstm) {
      memory = gate("forget") * c + gate("input") * net.tanh(fed("cell") + held("cell"));
      next = gate("output") * net.tanh(memory);
    } else if (cell == gru) {
      next = (1 - gate("update")) * net.tanh(fed("hidden") + gate("reset") * held("hidden")) + gate("update") * h;
    } else {
      next = net.op(cell == relu ? "Relu" : "Tanh", {fed("input") + held("input")})[0];
    }
    return Loop::Next{{next, memory}, {{next, 1, reversed}}};
  };
  return net.loop({.carried = {zeros, zeros}, .iterators = {{x, 1, reversed}}}, body)[2];
}

TEST(PublicNetwork, EveryRecurrentLayerEqualsItsEquations) {
  for (const Recurrent::Cell cell : {relu, tanh, lstm, gru}) {
    const Recurrent layers = random_layers(cell, 5, 8, 2, true);
    Network net;
    Value x = net.input("x", {2, "S", 5});
    net.output("layer", net.recurrent(x, layers).sequence);
    for (const int first : {0, 2})
      x = net.concat({spelled_out(net, x, cell, layers.weights[first], false),
                      spelled_out(net, x, cell, layers.weights[first + 1], true)},
                     2);
    net.output("loops", x);
    const Tensors outputs = build(net, kCpu).run({{"x", random({2, 11, 5}, 1)}});
    EXPECT_TRUE(is_close(outputs.at("layer"), outputs.at("loops"))) << static_cast<int>(cell);
  }
}

TEST(PublicNetwork, ARowStopsAtItsLengthAndGoesOnFromItsStates) {
  Network net;
  Recurrent layers = random_layers(lstm, 1, 4, 2);
  layers.lengths = net.input("length", {1}, DType::i32);
  layers.initial_hidden = net.input("h0", {1, 2, 4});
  layers.initial_cell = net.input("c0", {1, 2, 4});
  const Recurrent::Outputs states = net.recurrent(net.input("x", {1, "S", 1}), layers);
  net.output("y", states.sequence);
  net.output("h", states.hidden);
  net.output("c", states.cell);
  const Engine engine = build(net, kCpu);
  const auto run = [&](const std::vector<float>& x, int32_t length, const Tensors& from) {
    return engine.run({{"x", Tensor::of({1, std::ssize(x), 1}, x)},
                       {"length", Tensor::of({1}, std::vector{length})},
                       {"h0", from.at("h")},
                       {"c0", from.at("c")}});
  };
  const Tensors start{{"h", random({1, 2, 4}, 1)}, {"c", random({1, 2, 4}, 2)}};
  const Tensors half = run({1, 2, 9}, 2, start);
  EXPECT_THAT(half.at("y").values<float>().last(4), testing::Each(0));
  EXPECT_TRUE(is_close(run({3, 4}, 2, half).at("c"), run({1, 2, 3, 4}, 4, start).at("c")));
  EXPECT_THAT(error_of([&] { run({1, 2}, 3, start); }), HasSubstr("length"));
}

TEST(PublicNetwork, ALoopWithABranchStopsOnItsData) {
  Network net;
  const Value start = net.input("n", {}, DType::i64);
  const Values collatz = net.loop({.condition = start > 1, .carried = {start}}, [&](const Loop::Trip& iteration) {
    const Value& n = iteration.carried[0];
    const Value next =
        net.conditional(n / 2 * 2 < n, [&] { return Values{3 * n + 1}; }, [&] { return Values{n / 2}; })[0];
    return Loop::Next{{next}, {{next}}, next > 1};
  });
  net.output("path", collatz[1]);
  const auto path = [&](int64_t n) { return floats(only_output(net, {{"n", Tensor::of({}, std::vector{n})}})); };
  EXPECT_THAT(path(6), ElementsAre(3, 10, 5, 16, 8, 4, 2, 1));
  EXPECT_THAT(path(1), ElementsAre());
}

TEST(PublicNetwork, RefusesMisuseAtOnce) {
  Network net, other;
  const Value x = net.input("x", {"N", 3});
  EXPECT_THAT(error_of([&] { net.dense(x, random({2, 4}, 1)); }), HasSubstr("float32[N, 3]"));
  EXPECT_THAT(error_of([&] { other.relu(x); }), HasSubstr("another"));
  EXPECT_THAT(error_of([&] { net.op("Nothing", {x}); }), HasSubstr("Nothing"));
  EXPECT_THAT(error_of([&] { net.recurrent(net.reshape(x, {1, -1, 3}), {.weights = {{}}}); }), HasSubstr("forget"));
  EXPECT_THAT(error_of([&] { build(net); }), HasSubstr("no output"));
  Value leaked;
  net.loop({.iterators = {{x}}},
           [&](const Loop::Trip& iteration) { return Loop::Next{{}, {{leaked = iteration.steps[0] + 1}}}; });
  EXPECT_THAT(error_of([&] { net.relu(leaked); }), HasSubstr("return it from the callback"));
  net.output("y", net.relu(x));
  EXPECT_THAT(floats(only_output(net, {{"x", Tensor::of({1, 3}, std::vector<float>{-1, 0, 2})}})),
              ElementsAre(0, 0, 2));
}

TEST(PublicNetwork, EditsInsideALoopAndUndoesABadEdit) {
  Network net;
  const Value x = net.input("x", {"S"});
  const auto body = [&](const Loop::Trip& iteration) {
    return Loop::Next{{iteration.carried[0] + net.relu(iteration.steps[0])}};
  };
  net.output("sum", net.loop({.carried = {0.0}, .iterators = {{x}}}, body)[0]);
  const auto sum = [&] { return floats(only_output(net, {{"x", Tensor::of({3}, std::vector<float>{1, -2, 4})}}))[0]; };
  const Node relu = net.find("Relu").at(0);
  EXPECT_NE(error_of([&] { net.replace(relu.outputs[0], net.cast(relu.inputs[0], DType::i32)); }), "no error");
  EXPECT_EQ(sum(), 5);
  net.replace(relu.outputs[0], net.op("Abs", relu.inputs)[0]);
  EXPECT_EQ(sum(), 7);
  net.remove(net.find("Abs").at(0));
  EXPECT_EQ(sum(), 3);
}

}  // namespace
}  // namespace treadle::test
