#include "ops/samples.h"

#include <algorithm>
#include <random>

#include "ir/inference.h"
#include "ops/attention.h"
#include "ops/compose.h"
#include "ops/recurrent.h"

namespace treadle::core::test {
namespace {

using Samples = std::vector<Sample>;

bool is_argument(const Sample& sample, int input) {
  const Tensor& tensor = sample.inputs[input];
  return tensor && tensor.rank() > 0 && !find_op(sample.op)->is_size_input(input);
}

class Maker {
 public:
  explicit Maker(uint64_t seed) : random_(seed) {}

  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  Tensor real(const Shape& shape) { return random_tensor(shape, random_()); }
  Tensor upto(const Shape& shape, double most, DType dtype = DType::i64) {
    return random_tensor(shape, random_(), dtype, most);
  }
  Attrs window(Attrs own) {
    own.set({"strides", Ints{between(1, 3), between(1, 2)}}).set({"dilations", Ints{between(1, 2), 1}});
    if (between(0, 3) == 0) return own.set({"padding", "same_upper"});
    return own.set({"pads", Ints{between(0, 2), between(0, 1), between(0, 2), between(0, 1)}});
  }

 private:
  std::mt19937_64 random_;
};

Tensor list(const Ints& values) { return integers({std::ssize(values)}, values); }

void add_windows(Maker& m, Samples& samples) {
  const Tensor x = m.real({2, 4, 9, 7});
  samples.insert(
      samples.end(),
      {
          {"Conv", {x, m.real({5, 4, 3, 2}), m.real({5})}, m.window({})},
          {"Conv", {x, m.real({6, 2, 3, 2})}, m.window({{"groups", 2}})},
          {"ConvTranspose", {x, m.real({4, 3, 3, 2})}, m.window({})},
          {"MaxPool", {x}, m.window({{"size", Ints{3, 2}}, {"ceil_mode", m.between(0, 1)}})},
          {"AveragePool", {x}, m.window({{"size", Ints{3, 2}}, {"count_pads", true}, {"ceil_mode", m.between(0, 1)}})},
          {"AveragePool", {x}, m.window({{"size", Ints{3, 2}}})},
          {"LRN", {x}, {{"size", m.between(1, 4)}, {"alpha", 1.0}}},
          {"Pad", {x, list({0, 0, m.between(-2, 2), 1, 0, 0, m.between(-2, 2), 0}), m.real({})}},
          {"Pad", {x, list({0, 0, 2, 0, 0, 1, 1, 0})}, {{"mode", "reflect"}}},
          {"Slice",
           {x, list({m.between(0, 2), 0}), list({m.between(-3, -1), kOpenEnd}), list({-2, 1}),
            list({m.between(1, 3), 1})}},
          {"Slice", {x, list({1, -2}), list({2, kOpenEnd})}},
          {"Slice", {x, list({-1}), list({-kOpenEnd}), list({2}), list({-1})}},
          {"Resize", {x, floats({4}, {1, 1, 2, 1})}, {{"mode", "linear"}}},
          {"Resize", {x, {}, list({2, 4, 5, 11})}},
      });
}

void add_reductions(Maker& m, Samples& samples) {
  const Tensor x = m.real({2, 3, 5, 4});
  for (const char* op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"})
    samples.push_back({op, {x, list({m.between(0, 1), -2})}, {{"keep_dims", m.between(0, 1)}}});
  for (const char* op : {"ArgMax", "ArgMin"})
    samples.push_back(
        {op, {x}, {{"axis", m.between(-4, 3)}, {"keep_dims", m.between(0, 1)}, {"last", m.between(0, 1)}}});
  for (const char* op : {"CumSum", "CumProd"})
    samples.push_back(
        {op, {x, list({m.between(-4, 3)})}, {{"exclusive", m.between(0, 1)}, {"reverse", m.between(0, 1)}}});
  for (const char* op : {"Softmax", "LogSoftmax"}) samples.push_back({op, {x}, {{"axis", m.between(-4, 3)}}});
  samples.insert(samples.end(), {
                                    {"ReduceSum", {x}},
                                    {"ReduceMax", {m.upto({3, 2}, 1, DType::boolean), list({1})}},
                                    {"LayerNorm", {x, m.real({3, 1, 4}), m.real({4})}, {{"axis", m.between(-2, 3)}}},
                                    {"TopK", {x, list({2})}, {{"axis", m.between(-4, 3)}}},
                                    {"MatMul", {x, m.real({3, 4, 6})}},
                                    {"MatMul", {x, m.real({4, 6})}},
                                    {"MatMul", {x, m.real({4})}},
                                    {"MatMul", {m.real({5}), x}},
                                    {"MatMul", {m.real({1, 6, 5}), x}},
                                    {"Det", {m.real({2, 4, 3, 3})}},
                                    {"Fourier", {m.real({3, 6, 4, 2}), list({m.between(0, 2)})}},
                                });
}

void add_movement(Maker& m, Samples& samples) {
  const Tensor x = m.real({2, 3, 5, 4});
  samples.insert(samples.end(),
                 {
                     {"Transpose", {x}, {{"perm", Ints{2, 0, -1, 1}}}},
                     {"Transpose", {x}},
                     {"Concat", {x, m.real({2, 3, 1, 4})}, {{"axis", -2}}},
                     {"Expand", {m.real({3, 1, 4}), list({2, 1, 5, 4})}},
                     {"Tile", {m.real({3, 1, 4}), list({1, 2, 2})}},
                     {"ReverseSequence", {x, m.upto({3}, 5)}, {{"batch_axis", 1}, {"time_axis", 2}}},
                     {"Identity", {x}},
                     {"Variable", {x, m.real({2})}},
                     {"Assign", {x, m.real({2})}},
                     {"CheckLengths", {m.upto({5}, 4, DType::i32), integers({}, {4})}},
                     {"CheckDivisor", {list({3, -1, 7, 2})}},
                     {"Reshape", {x, list({2, 15, 1, 4})}},
                     {"Reshape", {x, list({3, 2, 5, 2, 2})}},
                     {"Squeeze", {m.real({3, 1, 4, 1}), list({1})}},
                     {"Squeeze", {m.real({3, 1, 4, 1})}},
                     {"Unsqueeze", {x, list({0, -2})}},
                     {"Where", {m.upto({5, 1}, 1, DType::boolean), x, m.real({3, 1, 4})}},
                     {"BitCast", {x}, {{"to", DType::i32}}},
                     {"Gather", {x, m.upto({6}, 1)}, {{"axis", m.between(-4, 3)}}},
                     {"Gather", {x, m.upto({}, 1)}, {{"axis", m.between(-4, 3)}}},
                     {"Gather", {x, m.upto({2, 6, 7}, 4)}, {{"axis", 2}, {"batch_dims", m.between(0, 1)}}},
                     {"GatherElements", {x, m.upto({2, 2, 6, 4}, 4)}, {{"axis", 2}}},
                     {"GatherND", {x, m.upto({2, 6, 2}, 1)}, {{"batch_dims", m.between(0, 1)}}},
                     {"ScatterElements", {x, m.upto({2, 2, 3, 4}, 4), m.real({2, 2, 3, 4})}, {{"axis", 2}}},
                     {"ScatterND", {x, m.upto({6, 2}, 1), m.real({6, 5, 4})}, {{"reduction", "add"}}},
                     {"GridSample", {x, m.real({2, 3, 6, 2})}},
                     {"RoiAlign", {x, m.upto({5, 4}, 4).converted(DType::f32), m.upto({5}, 1)}, {{"size", Ints{2, 2}}}},
                     {"CropAndResize", {x, m.real({6, 4}), m.upto({6}, 1), list({2, 3})}},
                 });
}

void add_recurrences(Maker& m, Samples& samples) {
  for (const Cell::Kind kind : {Cell::Kind::LSTM, Cell::Kind::GRU, Cell::Kind::RNN}) {
    const Cell cell{.kind = kind, .direction = static_cast<Cell::Direction>(m.between(0, 2))};
    const int64_t d = cell.directions(), gates = int64_t{3} * cell.gates();
    samples.push_back({cell.op_name(),
                       {m.real({5, 4, 2}), m.real({d, gates, 2}), m.real({d, gates, 3}), m.real({d, gates}),
                        m.upto({4}, 5, DType::i32), m.upto({5, 4}, 1, DType::boolean), m.real({d, 4, 3}),
                        kind == Cell::Kind::LSTM ? m.real({d, 4, 3}) : Tensor()},
                       cell.attrs()});
  }
}

void add_quantization(Maker& m, Samples& samples) {
  const Tensor x = m.real({2, 3, 5, 4}), codes = m.upto({2, 3, 5, 4}, 126, DType::u8), zero(DType::u8, {});
  const Tensor scales = floats({3, 1, 1}, {0.004, 0.013, 7}), zero_points = m.upto({3, 1, 1}, 100, DType::i8);
  samples.insert(
      samples.end(),
      {
          {"Quantize", {x, scales, zero_points}, {{"ties_up", m.between(0, 1)}}},
          {"Quantize", {x, floats({3, 1, 1}, {0.001, 0.13, 70}), zero}, {{"fp8", true}}},
          {"Dequantize", {codes.converted(DType::i8), scales, zero_points}},
          {"Dequantize", {codes, scales, zero}, {{"fp8", true}}},
          {"DynamicQuantize", {x}},
          {"Unpack", {m.upto({2, 3, 5}, 255, DType::u8)}, {{"bits", 2 * m.between(1, 2)}, {"signed", m.between(0, 1)}}},
      });
}

void add_attention(Maker& m, Samples& samples) {
  for (const int64_t groups : {1, 2, 4}) {
    const Attention how{.scale = 0.7,
                        .softcap = static_cast<double>(m.between(0, 1)),
                        .causal = m.between(0, 2) > 0,
                        .window = m.between(0, 1) * 3,
                        .empty = static_cast<Attention::Empty>(m.between(1, 2))};
    Sample sample{op::Attention,
                  {m.real({3, 4, 5, 2}), m.real({3, groups, 7, 2}), m.real({3, groups, 7, 6}), m.real({1, 4, 5, 7}),
                   m.upto({3, 1, 1, 7}, 1, DType::boolean), m.upto({3}, 7)},
                  how.attrs()};
    sample.inputs.resize(m.between(3, 6));
    samples.push_back(sample);
  }
  const Tensor x = m.real({2, 6, 5, 4});
  samples.push_back({op::Rotary, {x, m.real({5, 4}), m.real({2, 1, 5, 4})}, {{"interleaved", m.between(0, 1)}}});
  samples.push_back({"GroupNorm", {x, m.real({6}), m.real({6})}, {{"groups", m.between(0, 3)}}});
}

// Those with no row of their own, in the first dtype that they take.
void add_elementwise(Maker& m, Samples& samples) {
  for (const OpDef* op : all_ops()) {
    if (!op->has(kElementwise) || std::ranges::count(samples, op->name, &Sample::op) > 0) continue;
    for (const DType dtype : {DType::f32, DType::u8, DType::boolean}) {
      Sample sample{op->name, {m.upto({2, 1, 4}, 3, dtype), m.upto({3, 4}, 3, dtype)}};
      sample.inputs.resize(op->min_inputs);
      if (error_of([&] { sample.model(); }) != "no error") continue;
      samples.push_back(sample);
      break;
    }
  }
}

}  // namespace

Model Sample::model() const {
  std::vector<Type> types;
  for (const Tensor& tensor : arguments()) types.emplace_back(tensor.dtype, to_dims(tensor.shape));
  return make_model(types, [&](Builder& b, const Values& params) {
    Values values;
    auto param = params.begin();
    for (int i = 0; i < std::ssize(inputs); ++i)
      values.push_back(is_argument(*this, i) ? *param++ : inputs[i] ? b.constant(inputs[i]) : nullptr);
    return b.node(op, values, attrs).outputs();
  });
}

std::vector<Tensor> Sample::arguments() const {
  std::vector<Tensor> tensors;
  for (int i = 0; i < std::ssize(inputs); ++i)
    if (is_argument(*this, i)) tensors.push_back(inputs[i]);
  return tensors;
}

std::vector<Tensor> Sample::outputs() const {
  Graph graph;
  Builder b(graph);
  Values values;
  for (const Tensor& tensor : inputs) values.push_back(tensor ? b.constant(tensor) : nullptr);
  const Node& node = b.node(op, values, attrs);
  const std::optional<std::vector<Tensor>> folded = fold(node);
  return folded ? *folded : run(model(), arguments());
}

std::vector<Sample> op_samples(uint64_t seed) {
  Maker maker(seed);
  Samples samples;
  for (const auto add :
       {add_windows, add_reductions, add_movement, add_recurrences, add_attention, add_quantization, add_elementwise})
    add(maker, samples);
  return samples;
}

}  // namespace treadle::core::test
