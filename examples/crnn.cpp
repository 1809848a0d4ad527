// Defines a CRNN of any width in code, and checks it against the ONNX file that its weights come from.
// Usage: crnn examples/ocr/reader.onnx
#include <treadle/treadle.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>

using namespace treadle;

namespace {

// The file has each LSTM's weights as [directions, gates * hidden, ...].
Recurrent bidirectional_lstm(Network& net, const Node& source) {
  Recurrent lstm{.cell = Recurrent::Cell::lstm, .bidirectional = true};
  const int64_t hidden = source.inputs[2].constant()->shape()[2];
  for (const int direction : {0, 1}) {
    Recurrent::Gates& gates = lstm.weights.emplace_back();
    int64_t row = 0;
    for (const char* gate : {"input", "forget", "cell", "output"}) {
      const auto part = [&](int input) {
        return net.slice(net.gather(*source.inputs[input].constant(), direction), 0, row, row + hidden);
      };
      gates[gate] = {.input = part(1), .recurrent = part(2), .input_bias = part(3)};
      row += hidden;
    }
  }
  return lstm;
}

Network define_crnn(const Network& file) {
  const auto weights = [&](const char* op, size_t layer, int input) {
    return *file.find(op).at(layer).inputs[input].constant();
  };
  Network net;
  Value x = net.input("image", {"batch", 1, 32, "width"});
  const Shape pools[] = {{2, 2}, {2, 2}, {}, {2, 1}, {}, {2, 1}, {}};
  for (size_t i = 0; i < 7; ++i) {
    x = net.relu(net.conv(x, weights("Conv", i, 1), weights("Conv", i, 2), {.pads = Shape(4, i < 6 ? 1 : 0)}));
    if (!pools[i].empty()) x = net.max_pool(x, pools[i]);
  }
  x = net.transpose(net.gather(x, 0, 2), {0, 2, 1});  // [batch, steps, features]
  for (size_t i = 0; i < 2; ++i) {
    x = net.recurrent(x, bidirectional_lstm(net, file.find("LSTM").at(i))).sequence;
    x = net.op("MatMul", {x, weights("MatMul", i, 1)})[0] + weights("Add", i, 0);
  }
  net.output("logits", net.transpose(x, {1, 0, 2}));
  return net;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: crnn READER.onnx");
  const Engine own = build(define_crnn(Network::read(argv[1]))), original = build(argv[1]);
  std::mt19937 random(0);
  for (const int64_t width : {32, 100, 333, 2000}) {
    const Tensor image(DType::f32, {1, 1, 32, width});
    for (float& pixel : image.values<float>()) pixel = std::uniform_real_distribution<float>(-1, 1)(random);
    const Tensor got = own.run({{"image", image}}).at("logits"), want = original.run({{"image", image}}).at("logits");
    const auto is_close = [](float a, float b) { return std::abs(a - b) < 1e-3; };
    if (got.shape() != want.shape() || !std::ranges::equal(got.values<float>(), want.values<float>(), is_close))
      throw Error("the networks differ at width " + std::to_string(width));
    std::cout << "width " << width << ": " << got.shape()[0] << " steps match\n";
  }
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
