#include "support/networks.h"

#include "api/access.h"

namespace treadle::test {

Tensor random(const Shape& shape, uint64_t seed, double scale) {
  return api::to_public(core::test::random_tensor(core::Shape(shape), seed, DType::f32, scale));
}

std::vector<float> floats(const Tensor& tensor) { return api::host_view(tensor).floats(); }

testing::AssertionResult is_close(const Tensor& got, const Tensor& want, double tolerance) {
  return core::test::is_close(api::host_view(got), api::host_view(want), tolerance);
}

Recurrent random_layers(Recurrent::Cell cell, int64_t features, int64_t hidden, int layers, bool bidirectional) {
  using Names = std::vector<std::string>;
  const Names gates = cell == Recurrent::Cell::lstm  ? Names{"input", "forget", "cell", "output"}
                      : cell == Recurrent::Cell::gru ? Names{"update", "reset", "hidden"}
                                                     : Names{"input"};
  const int directions = 1 + bidirectional;
  Recurrent stack{.cell = cell, .bidirectional = bidirectional};
  uint64_t seed = 100;
  const auto weights = [&](const Shape& shape) { return random(shape, ++seed, 0.4); };
  for (int i = 0; i < layers * directions; ++i) {
    const int64_t inputs = i < directions ? features : directions * hidden;
    Recurrent::Gates& own = stack.weights.emplace_back();
    for (const std::string& gate : gates)
      own[gate] = {weights({hidden, inputs}), weights({hidden, hidden}), weights({hidden}), weights({hidden})};
  }
  return stack;
}

Network sensor_network(Recurrent::Cell cell, bool bidirectional) {
  Network network;
  const Value x = network.input("x", {"N", "S", 6});
  const Recurrent::Outputs states = network.recurrent(x, random_layers(cell, 6, 16, 2, bidirectional));
  network.output("y", network.dense(states.sequence, random({3, bidirectional ? 32 : 16}, 1), random({3}, 2)));
  network.output("hidden", states.hidden);
  return network;
}

}  // namespace treadle::test
