#include "support/quantized.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "cpu/check.h"
#include "cpu/narrow/microkernels.h"
#include "ops/attention.h"
#include "ops/compose.h"
#include "ops/recurrent.h"
#include "runtime/engine.h"

namespace treadle::core::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr double kExact = 1e-12;

// Runs `check` with each microkernel for these weights chosen in turn.
void for_microkernels(DType weights, const std::function<void()>& check) {
  for (const cpu::NarrowKernel& kernel : cpu::supported_microkernels()) {
    if (kernel.weights != weights) continue;
    SCOPED_TRACE(kernel.name);
    setenv("TREADLE_CPU_MICROKERNEL", std::string(kernel.name).c_str(), 1);
    check();
    unsetenv("TREADLE_CPU_MICROKERNEL");
  }
}

Model fixed_model(const std::vector<Tensor>& inputs, const Body& body) {
  std::vector<Type> types;
  for (const Tensor& input : inputs) types.push_back(Type::of_constant(input).without_value());
  return make_model(types, body);
}

// Returns the kernels that ran last.
std::string check_integer(const std::vector<Tensor>& inputs, const Body& body, double tolerance = kExact) {
  const Model model = fixed_model(inputs, body);
  std::string kernels;
  for_microkernels(DType::i8, [&] {
    EXPECT_TRUE(runs_right(model, {inputs}, tolerance));
    kernels = kernels_of(model, inputs, 1);
  });
  return kernels;
}

Quantization some_levels(Dice& dice, float scale) {
  const DType dtype = dice.pick({DType::u8, DType::i8});
  const int64_t zero_point = dice.chance(3) ? 0 : dice.between(-60, 60) + (dtype == DType::u8 ? 128 : 0);
  return {dtype, scale, static_cast<int32_t>(zero_point)};
}

// Some of what an epilogue holds, in its order. `bias` broadcasts along the channels.
Value* some_epilogue(Dice& dice, Builder& b, Value* y, const Shape& bias, Value* residual) {
  if (dice.chance(3)) y = b.op(op::Relu, {y});
  if (dice.chance(2)) y = rounded(b, y, some_levels(dice, 0x1p-4F));
  if (dice.chance(2)) y = add(b, y, exact_bias(b, bias));
  if (dice.chance(3)) y = mul(b, y, 0.5);
  if (residual) y = add(b, y, dice.chance(2) ? rounded(b, residual, some_levels(dice, 0x1p-6F)) : residual);
  if (dice.chance(3)) y = b.op(op::Clip, {y}, {{"alpha", -1.3}, {"beta", 2.0}});
  if (dice.chance(4)) y = b.op(op::Abs, {y});
  return dice.chance(2) ? some_levels(dice, 0x1p-3F).quantize(b, y) : y;
}

TEST(CpuQuantized, DenseLayersGiveTheReferencesBits) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    Dice dice(seed);
    const int64_t rows = dice.between(1, 45), columns = dice.between(1, 140);
    const int64_t depth = dice.chance(2) ? dice.pick({64, 128}) : dice.between(1, 150);
    const Tensor residual = dice.tensor({rows, columns}, DType::u8, 1).converted(DType::f32);
    const std::string kernels = check_integer({dice.tensor({rows, depth}), residual}, [&](Builder& b, const Values& x) {
      const DType dtype = dice.pick({DType::i8, DType::u8});
      Value* weights = dice.chance(2) ? quantized_weights(b, {depth, columns}, 1, dtype, dice.chance(2))
                                      : transpose(b, quantized_weights(b, {columns, depth}, 0, dtype), {1, 0});
      Value* y = b.op(op::MatMul, {rounded(b, x[0], some_levels(dice, 0x1p-7F)), weights});
      return Values{some_epilogue(dice, b, y, {columns}, dice.chance(2) ? x[1] : nullptr)};
    });
    EXPECT_THAT(kernels, HasSubstr("QuantizedDense")) << seed;
  }
}

TEST(CpuQuantized, ConvolutionsGiveTheReferencesBits) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Dice dice(seed);
    const bool is_depthwise = seed % 3 == 0, is_line = seed % 5 == 0;
    const int64_t groups = is_depthwise ? dice.pick({3, 16, 40, 70}) : dice.pick({1, 1, 1, 3});
    const int64_t channels = is_depthwise ? 1 : dice.pick({2, 3, 8, 21});
    const int64_t filters = groups * (is_depthwise ? 1 : dice.between(1, 70 / groups));
    Shape image{dice.between(1, 2), groups * channels}, weights{filters, channels}, bias{filters};
    Ints strides, dilations, pads;
    for (int axis = is_line ? 1 : 0; axis < 2; ++axis) {
      image.push_back(is_depthwise && axis == 1 ? dice.between(13, 40) : dice.between(5, 9));
      weights.push_back(is_depthwise && axis == 1 ? dice.pick({2, 3, 5, 7}) : dice.between(1, 3));
      bias.push_back(1);
      strides.push_back(dice.between(1, 2));
      dilations.push_back(dice.pick({1, 1, 2}));
      pads.insert(pads.end(), {dice.between(0, 2), dice.between(0, 1)});
    }
    const std::string kernels = check_integer({dice.tensor(image)}, [&](Builder& b, const Values& x) {
      const Attrs attrs{{"groups", groups}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
      Value* w = quantized_weights(b, weights, 0, dice.pick({DType::i8, DType::u8}), dice.chance(2));
      Value* y = b.op(op::Conv, {rounded(b, x[0], some_levels(dice, 0x1p-7F)), w, exact_bias(b, {filters})}, attrs);
      return Values{some_epilogue(dice, b, y, bias, nullptr)};
    });
    EXPECT_THAT(kernels, HasSubstr(is_depthwise ? "QuantizedDepthwiseConv" : "QuantizedConv")) << seed;
  }
}

TEST(CpuQuantized, SmallWeightsWithOutliersNeverSaturate) {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const int64_t rows = dice.between(1, 30), depth = dice.between(150, 300), columns = dice.between(1, 140);
    const bool is_signed = dice.chance(2);
    Floats values(depth * columns);
    for (double& value : values) value = static_cast<double>(dice.between(-64, 64));
    for (int i = 0; i < 5; ++i) {
      const int64_t at = dice.between(0, depth - 2) * columns + dice.between(0, columns - 1);
      values[at] = values[at + columns] = dice.pick({-128, -65, 65, 127});
    }
    for (double& value : values) value += is_signed ? 0 : 128;
    const Quantization levels{is_signed ? DType::i8 : DType::u8, 1, is_signed ? 0 : 100};
    Tensor x = dice.tensor({rows, depth}, DType::u8, 100).converted(DType::f32);
    std::fill_n(x.as<float>(), depth, 255);
    const Model model = fixed_model({x}, [&](Builder& b, const Values& in) {
      Value* w = levels.dequantize(b, b.constant(Tensor::from_doubles(levels.dtype, {depth, columns}, values)));
      return Values{b.op(op::MatMul, {rounded(b, in[0], {DType::u8, 1, 3}), w})};
    });
    for_microkernels(DType::i8, [&] {
      EXPECT_TRUE(runs_right(model, {{x}}, kExact));
      const bool has_pairs = std::string_view(std::getenv("TREADLE_CPU_MICROKERNEL")) == "avx2";
      EXPECT_EQ(kernels_of(model, {x}, 1).find("avx2-pairs") != std::string::npos, has_pairs);
    });
  }
}

// With each microkernel that takes Winograd's algorithm.
void expect_winograd(const std::vector<Tensor>& inputs, const Body& body, double tolerance = kExact) {
  const Model model = fixed_model(inputs, body);
  for (const cpu::NarrowKernel& kernel : cpu::supported_microkernels()) {
    if (kernel.multiply_words == nullptr) continue;
    setenv("TREADLE_CPU_MICROKERNEL", std::string(kernel.name).c_str(), 1);
    EXPECT_TRUE(runs_right(model, {inputs}, tolerance));
    EXPECT_THAT(kernels_of(model, inputs, 1), HasSubstr("by Winograd"));
    unsetenv("TREADLE_CPU_MICROKERNEL");
  }
}

TEST(CpuQuantized, WinogradGivesTheReferencesBits) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const int64_t channels = dice.pick({16, 17, 40}), filters = dice.pick({16, 21, 70});
    const Shape image{dice.between(1, 2), channels, dice.between(11, 14), dice.between(11, 30)};
    expect_winograd({dice.tensor(image)}, [&](Builder& b, const Values& x) {
      const Ints pads{dice.between(0, 2), dice.between(0, 1), dice.between(0, 2), dice.between(0, 1)};
      Value* w = quantized_weights(b, {filters, channels, 3, 3}, 0, dice.pick({DType::i8, DType::u8}), dice.chance(2));
      Value* y = b.op(op::Conv, {rounded(b, x[0], some_levels(dice, 0x1p-7F)), w}, {{"pads", pads}});
      return Values{some_epilogue(dice, b, y, {filters, 1, 1}, nullptr)};
    });
  }
}

TEST(CpuQuantized, WinogradTakesEachCallsRange) {
  const auto convolve = [](Builder& b, const Values& x) {
    const Values q = quantize_dynamically(b, x[0]);
    Value* w = quantized_weights(b, {70, 18, 3, 3}, 0, DType::u8, false);
    return Values{b.op(op::Conv, {dequantize(b, q[0], q[1], q[2]), w}, {{"pads", Ints{1, 1, 1, 1}}})};
  };
  expect_winograd({Dice(1).tensor({1, 18, 13, 15})}, convolve, 1e-5);
}

TEST(CpuQuantized, WinogradIsExactAtTheLargestSums) {
  constexpr int64_t kChannels = 301;
  for (const double weight : {-128.0, 127.0}) {
    const Tensor image = Tensor::from_doubles(DType::f32, {1, kChannels, 12, 12}, Floats(kChannels * 12 * 12, 255));
    const Tensor weights = Tensor::from_doubles(DType::i8, {16, kChannels, 3, 3}, Floats(16 * kChannels * 9, weight));
    expect_winograd({image}, [&](Builder& b, const Values& x) {
      Value* w = Quantization{DType::i8, 1, 0}.dequantize(b, b.constant(weights));
      return Values{b.op(op::Conv, {rounded(b, x[0], {DType::u8, 1, 0}), w}, {{"pads", Ints{1, 1, 1, 1}}})};
    });
  }
}

TEST(CpuQuantized, TwoRunTimeTensorsMultiplyInIntegers) {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    Dice dice(seed);
    const int64_t heads = dice.between(1, 3), rows = dice.between(1, 70), columns = dice.between(1, 140);
    const int64_t depth = dice.pick({1, 7, 64, 130});
    const std::vector<Tensor> inputs{dice.tensor({dice.pick<int64_t>({1, heads}), rows, depth}),
                                     dice.tensor({dice.pick<int64_t>({1, heads}), columns, depth})};
    const std::string kernels = check_integer(inputs, [&](Builder& b, const Values& x) {
      Value* left = rounded(b, x[0], some_levels(dice, 0x1p-7F));
      Value* y = b.op(op::MatMul, {left, transpose(b, rounded(b, x[1], some_levels(dice, 0x1p-6F)), {0, 2, 1})});
      return Values{dice.chance(2) ? some_levels(dice, 0x1p-3F).quantize(b, y) : y};
    });
    EXPECT_THAT(kernels, HasSubstr("QuantizedMatMul")) << seed;
  }
}

TEST(CpuQuantized, AttentionStaysInBytesAtAnyLength) {
  const Quantization signs{DType::i8, 0x1p-7F, 3}, scores{DType::u8, 0x1p-4F, 120}, weights{DType::u8, 0x1p-8F, 0};
  const Model model = make_model({{DType::f32, Dims{2, Dim::symbol("T"), 24}}}, [&](Builder& b, const Values& in) {
    Value* x = rounded(b, in[0], signs);
    Value* alike = rounded(b, b.op(op::MatMul, {x, transpose(b, x, {0, 2, 1})}), scores);
    return Values{b.op(op::MatMul, {rounded(b, b.op(op::Softmax, {alike}), weights), x})};
  });
  Dice dice(3);
  const InputSets sets{{dice.tensor({2, 45, 24})}, {dice.tensor({2, 0, 24})}, {dice.tensor({2, 1, 24})}};
  for_microkernels(DType::i8, [&] {
    EXPECT_TRUE(runs_right(model, sets, kExact));
    EXPECT_THAT(
        kernels_of(model, sets[0], 1),
        testing::AllOf(HasSubstr("QuantizedMatMul 45"), HasSubstr("QuantizedSoftmax"), Not(HasSubstr("Dequantize"))));
  });
}

TEST(CpuQuantized, AResizeWritesBytes) {
  for (const Ints& sizes : {Ints{1, 12, 140, 20}, Ints{1, 6, 70, 40}, Ints{1, 3, 70, 20}}) {
    const Tensor image = Dice(4).tensor({1, 6, 70, 20}, DType::u8, 100).converted(DType::f32);
    const std::string kernels = check_integer({image}, [&](Builder& b, const Values& x) {
      Value* y = b.op(op::Resize, {x[0], nullptr, b.ints(sizes)}, {{"mode", "linear"}});
      return Values{Quantization{DType::i8, 0.5, -100}.quantize(b, y)};
    });
    EXPECT_EQ(kernels, "QuantizedResize\n");
  }
}

TEST(CpuQuantized, TheLargestBytesDoNotSaturate) {
  const Tensor x = Tensor::from_ints(DType::u8, {7, 256}, Ints(size_t{7} * 256, 255));
  check_integer({x}, [](Builder& b, const Values& in) {
    Value* one = b.scalar(DType::f32, 1);
    Value* weights = b.constant(Tensor::from_ints(DType::i8, {256, 20}, Ints(size_t{256} * 20, -128)));
    return Values{b.op(op::MatMul, {dequantize(b, in[0], one), dequantize(b, weights, one)})};
  });
}

TEST(CpuQuantized, TensorsStayInBytesThroughPoolsResidualsAndConcat) {
  const Quantization wide{DType::u8, 0x1p-4F, 128}, positive{DType::i8, 0x1p-5F, -128};
  const std::string kernels = check_integer({Dice(1).tensor({2, 5, 12, 13})}, [&](Builder& b, const Values& x) {
    const auto conv = [&](Value* input, int64_t filters, int64_t size) {
      Value* weights = quantized_weights(b, {filters, input->dims()[1].value(), size, size}, 0);
      return b.op(op::Conv, {input, weights}, {{"pads", Ints(4, size / 2)}});
    };
    Value* stem = rounded(b, b.op(op::Relu, {conv(rounded(b, x[0], wide), 20, 3)}), positive);
    const Attrs pool{{"size", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"pads", Ints(4, 1)}};
    stem = rounded(b, b.op(op::MaxPool, {stem}, pool), positive);
    Value* block = rounded(b, add(b, rounded(b, conv(stem, 20, 1), wide), stem), positive);
    return Values{wide.quantize(b, conv(rounded(b, concat(b, {stem, block}, 1), positive), 4, 1))};
  });
  EXPECT_THAT(kernels, HasSubstr("QuantizedMaxPool"));
  EXPECT_THAT(kernels, Not(testing::AnyOf(HasSubstr("Dequantize"), HasSubstr("Elementwise"))));
}

TEST(CpuQuantized, DynamicQuantisationFollowsEachCallsRange) {
  Dice dice(2);
  const Model model = free_model({dice.tensor({1, 1, 72})}, [](Builder& b, const Values& x) {
    const Values q = quantize_dynamically(b, x[0]);
    Value* y = b.op(op::MatMul, {dequantize(b, q[0], q[1], q[2]), quantized_weights(b, {72, 90}, 1, DType::u8, false)});
    return Values{b.op(op::Gelu, {add(b, y, exact_bias(b, {90}))}), q[0], q[1], q[2]};
  });
  const InputSets sets{{dice.tensor({2, 300, 72}, DType::f32, 9)},
                       {Tensor(DType::f32, {1, 3, 72})},
                       {dice.tensor({1, 0, 72})},
                       {dice.tensor({1, 1, 72})}};
  for_microkernels(DType::i8, [&] {
    EXPECT_TRUE(runs_right(model, sets, 1e-5));
    EXPECT_THAT(kernels_of(model, sets[3], 1), HasSubstr("QuantizedDense 72 to [1, 1, 90], int8"));
  });
}

TEST(CpuQuantized, WeightsStayNarrowBesideFloatInputs) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    const int64_t block = dice.pick({5, 16, 128}), blocks = dice.between(2, 6), columns = dice.between(2, 100);
    const int64_t depth = block * blocks - dice.between(0, 3), bits = dice.pick({2, 4, 8});
    const std::vector<Tensor> inputs{dice.tensor({dice.pick({1, 5, 20}), depth})};
    const Model model = free_model(inputs, [&](Builder& b, const Values& x) {
      const DType dtype = dice.pick({DType::u8, DType::i8});
      const auto integers = [&](const Shape& shape) {
        Value* values = b.constant(dice.tensor(shape, DType::i32, (1 << bits) - 1));
        return cast(b, sub(b, values, dtype == DType::i8 ? 1 << (bits - 1) : 0), dtype);
      };
      Value* q = integers({columns, blocks, block});
      if (bits < 8) q = packed_constant(b, *q->constant(), bits);
      Value* weights = dequantize(b, q, b.constant(dice.tensor({columns, blocks, 1})), integers({columns, blocks, 1}));
      weights = transpose(b, slice(b, merge_axes(b, weights, 1), 1, 0, depth), {1, 0});
      return Values{b.op(op::Relu, {add(b, b.op(op::MatMul, {x[0], weights}), exact_bias(b, {columns}))})};
    });
    EXPECT_TRUE(runs_right(model, {inputs})) << seed;
    EXPECT_THAT(kernels_of(model, inputs, 1), HasSubstr(fmt::format("{}-bit weights in blocks of {}", bits, block)));
  }
}

TEST(CpuQuantized, ConversionsMatchTheReference) {
  Dice dice(3);
  EXPECT_TRUE(runs_right({dice.tensor({3, 37}, DType::f32, 5)}, [&](Builder& b, const Values& x) {
    Value *scale = b.scalar(DType::f32, 0.0137), *scales = b.constant(dice.tensor({37}));
    Value *codes = quantize_fp8(b, x[0], scale), *zero = b.scalar(DType::i8, -7);
    return Values{codes, dequantize_fp8(b, codes, scale), quantize(b, x[0], scale, zero),
                  dequantize(b, quantize(b, x[0], scales, zero), scales, zero),
                  b.op(op::Quantize, {b.op(op::Round, {x[0]}), b.scalar(DType::f32, 2), zero}, {{"ties_up", true}})};
  }));
}

// Large enough for narrow weights, with a partial slice and a partial vector.
Model recurrent_model(const Cell& cell, const std::function<Value*(Builder&, const Shape&)>& weights) {
  const int64_t units = cell.kind == Cell::Kind::RNN ? 185 : 107, rows = cell.gates() * units;
  return free_model({Tensor(DType::f32, {1, 1, 19})}, [&](Builder& b, const Values& x) {
    const Values inputs{x[0], weights(b, {cell.directions(), rows, 19}), weights(b, {cell.directions(), rows, units}),
                        exact_bias(b, {cell.directions(), rows})};
    return b.node(cell.op_name(), inputs, cell.attrs()).outputs();
  });
}

const Cell kCells[] = {{.direction = Cell::Direction::both},
                       {.kind = Cell::Kind::GRU},
                       {.kind = Cell::Kind::GRU, .reset_after = true},
                       {.kind = Cell::Kind::RNN}};

TEST(CpuQuantized, RecurrencesMultiplyInIntegersOnlyWhereTheWeightsAllowIt) {
  Dice dice(4);
  const InputSets sets{{dice.tensor({5, 1, 19})}, {dice.tensor({2, 50, 19})}};
  for (const Cell& cell : kCells) {
    for (const bool rounds_input : {false, true}) {
      const Model model = recurrent_model(cell, [&](Builder& b, const Shape& shape) {
        Values parts = quantized_weights(b, shape, 1, DType::i8, cell.reset_after)->producer()->inputs();
        parts[kQuantizeScale] = mul(b, parts[kQuantizeScale], 0.125);
        return b.op(op::Dequantize, parts, {{"rounds_input", rounds_input}});
      });
      if (!rounds_input) {
        EXPECT_TRUE(matches_reference(model, {sets[0]}, Device::cpu));
        continue;
      }
      for_microkernels(DType::i8, [&] {
        for (size_t i = 0; i < sets.size(); ++i)
          EXPECT_TRUE(are_close(run(model, sets[i], Device::cpu, {.threads = 3}), run(model, sets[i]), 5e-3));
        EXPECT_THAT(kernels_of(model, sets[0], 1), HasSubstr("int8 weights"));
      });
    }
  }
}

// Bfloat16 holds these exactly, so only the order of the additions is left to differ.
Tensor exact_in_bfloat(const Tensor& tensor) { return tensor.converted(DType::bf16).converted(DType::f32); }

void check_bfloat(const Model& model, const std::vector<Tensor>& inputs, double tolerance) {
  const std::vector<Tensor> answers = run(model, inputs);
  for_microkernels(DType::bf16, [&] {
    const BackendOptions options{.precision = Precision::bf16, .threads = 3};
    EXPECT_TRUE(are_close(run(model, inputs, Device::cpu, options), answers, tolerance));
    const Engine engine(model.clone(), make_backend(Device::cpu, options));
    EXPECT_THAT(to_string(engine.lowered_graph()), HasSubstr("bfloat16"));
  });
}

TEST(CpuBfloat, LayersMatchTheReference) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    const int64_t channels = dice.between(32, 70), filters = dice.between(1, 90), size = dice.between(1, 2);
    const std::vector<Tensor> inputs{exact_in_bfloat(dice.tensor({2, channels, 5, channels}))};
    const auto weights = [&](Builder& b, const Shape& shape) {
      return b.constant(exact_in_bfloat(dice.tensor(shape)));
    };
    const Model model = fixed_model(inputs, [&](Builder& b, const Values& x) {
      const Attrs attrs{{"strides", Ints{1, 4}}, {"pads", Ints{1, size - 1, 0, 0}}};
      Value* y = seed % 2 == 0
                     ? add(b, b.op(op::MatMul, {x[0], weights(b, {channels, filters})}), exact_bias(b, {filters}))
                     : b.op(op::Conv, {x[0], weights(b, {filters, channels, size, size})}, attrs);
      return Values{b.op(dice.pick({op::Relu, op::Gelu}), {y})};
    });
    check_bfloat(model, inputs, 1e-5);
  }
}

TEST(CpuBfloat, AttentionIsCloseToTheReference) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    const int64_t queries = dice.pick({32, 50, 130}), keys = dice.pick({1, 33, 96, 201});
    const int64_t depth = dice.pick({5, 32, 72}), width = dice.pick({3, 32, 70}), length = dice.between(1, keys);
    const std::vector<Tensor> inputs{dice.tensor({1, 4, queries, depth}), dice.tensor({1, 2, keys, depth}),
                                     dice.tensor({1, 2, keys, width}), dice.tensor({1, 1, queries, keys}),
                                     Tensor::from_ints(DType::i64, {1}, Ints{length})};
    const Attention attention{
        .scale = 0.3, .causal = dice.chance(2), .window = dice.pick({0, 45}), .empty = Attention::Empty::zeros};
    const Model model = fixed_model(inputs, [&](Builder& b, const Values& x) {
      return Values{attention.add(b, {x[0], x[1], x[2], x[3], nullptr, x[4]})};
    });
    check_bfloat(model, inputs, 1e-2);
  }
}

TEST(CpuBfloat, RecurrencesAreCloseToTheReference) {
  Dice dice(5);
  for (const Cell& cell : kCells) {
    const Model model = recurrent_model(
        cell, [&](Builder& b, const Shape& shape) { return b.constant(dice.tensor(shape, DType::f32, 0.1)); });
    check_bfloat(model, {dice.tensor({4, 3, 19})}, 5e-3);
  }
}

TEST(CpuQuantized, AnOperandTypeWithNoMicrokernelIsAnError) {
  EXPECT_THAT(error_of([] { cpu::find_microkernel(cpu::chosen_routines(), DType::f16); }), HasSubstr("float16"));
}

}  // namespace
}  // namespace treadle::core::test
