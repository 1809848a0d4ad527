#include "support/quantized.h"

#include "cuda/gpu_test.h"
#include "ops/attention.h"
#include "ops/compose.h"

namespace treadle::core::test {
namespace {

// Two dense layers from x [rows, 160], the second with a residual, between bytes of this type.
Model dense_layers(DType dtype, int32_t zero_point) {
  return make_model({Type(DType::f32, {Dim::symbol(), 160})}, [&](Builder& b, const Values& in) -> Values {
    const auto dense = [&](Value* x, int64_t columns) {
      return add(b, b.op(op::MatMul, {x, quantized_weights(b, {x->dims()[1].value(), columns}, 1)}),
                 exact_bias(b, {columns}));
    };
    Value* x = rounded(b, in[0], {dtype, 0x1p-6F, zero_point});
    Value* hidden = rounded(b, b.op(op::Relu, {dense(x, 48)}), {dtype, 0x1p-3F, 0});
    Value* y = add(b, rounded(b, dense(hidden, 160), {dtype, 0.5F, zero_point}), x);
    return {y, Quantization{dtype, 0.25F, zero_point}.quantize(b, dense(x, 37))};
  });
}

Model convolutions() {
  return make_model({Type(DType::f32, {Dim::symbol(), 32, Dim::symbol(), 9})},
                    [&](Builder& b, const Values& in) -> Values {
                      Value* x = rounded(b, in[0], {DType::u8, 0x1p-7F, 0});
                      Value* y = b.op(op::Conv, {x, quantized_weights(b, {32, 32, 3, 3}, 0), exact_bias(b, {32})},
                                      {{"padding", "same_upper"}});
                      y = rounded(b, b.op(op::Relu, {add(b, y, x)}), {DType::u8, 0x1p-4F, 0});
                      return {b.op(op::Conv, {y, quantized_weights(b, {24, 32, 1, 1}, 0)})};
                    });
}

Model fp8_layers() {
  return make_model({Type(DType::f32, {Dim::symbol(), 256})}, [&](Builder& b, const Values& in) -> Values {
    const auto in_fp8 = [&](Value* x, double scale) {
      return dequantize_fp8(b, quantize_fp8(b, x, scalar_like(b, x, scale)), scalar_like(b, x, scale));
    };
    Value* normal = b.op(op::LayerNorm, {in[0]});
    Value* weights = in_fp8(b.constant(random_tensor({256, 96}, 1)), 0x1p-8);
    return {b.op(op::Gelu, {b.op(op::MatMul, {in_fp8(normal, 0x1p-6), weights})}), normal};
  });
}

// A transformer block whose norm is also a residual. x is [batch, length, 128].
Model attention_block() {
  return make_model(
      {Type(DType::f32, {Dim::symbol(), Dim::symbol(), 128})}, [&](Builder& b, const Values& in) -> Values {
        const auto dense = [&](Value* x, float scale) {
          return mul(b, b.op(op::MatMul, {rounded(b, x, {DType::u8, scale, 127}), quantized_weights(b, {128, 128}, 1)}),
                     0.05);
        };
        Value* normal = b.op(op::LayerNorm, {in[0]});
        Value* heads =
            transpose(b, split_axis(b, dense(normal, 0x1p-6F), 2, {b.integer(2), b.integer(64)}), {0, 2, 1, 3});
        Value* mixed = b.op(op::Attention, {heads, heads, heads}, Attention{.scale = 0.125}.attrs());
        return {add(b, dense(reshape(b, transpose(b, mixed, {0, 2, 1, 3}), shape_of(b, in[0])), 0x1p-6F), normal)};
      });
}

// Layers that have no integer kernel, between those that have.
Model stem(DType dtype) {
  return make_model(
      {Type(DType::f32, {Dim::symbol(), 3, Dim::symbol(), 21})}, [&](Builder& b, const Values& in) -> Values {
        const auto conv = [&](Value* x, const Shape& weights, int64_t groups) {
          return b.op(op::Conv, {x, quantized_weights(b, weights, 0), exact_bias(b, {weights[0]})},
                      {{"groups", groups}});
        };
        Value* y = conv(rounded(b, in[0], {dtype, 0x1p-6F, 1}), {32, 3, 3, 3}, 1);
        y = b.op(op::MaxPool, {y}, {{"size", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}});
        y = rounded(b, conv(rounded(b, y, {dtype, 0x1p-4F, 3}), {32, 32, 1, 1}, 1), {dtype, 0x1p-2F, 5});
        return {conv(rounded(b, b.op(op::Relu, {conv(y, {32, 1, 3, 3}, 32)}), {dtype, 0x1p-2F, 0}), {16, 32, 1, 1}, 1)};
      });
}

class QuantizedTest : public GpuTest {};

TEST_F(QuantizedTest, IntegerLayersGiveTheReferencesBits) {
  const auto check = [](const Model& model, const Shape& shape) {
    const std::vector<Tensor> inputs{random_tensor(shape, 1)};
    EXPECT_TRUE(are_close(run(model, inputs, Device::cuda), run(model, inputs), 1e-12)) << to_string(shape);
  };
  for (const int64_t rows : {3, 700}) {
    check(dense_layers(DType::u8, 120), {rows, 160});
    check(dense_layers(DType::i8, -3), {rows, 160});
  }
  check(convolutions(), {3, 32, 11, 9});
  for (const DType dtype : {DType::u8, DType::i8}) check(stem(dtype), {2, 3, 30, 21});
}

TEST_F(QuantizedTest, Fp8LayersMatchTheReference) {
  EXPECT_TRUE(
      matches_reference(fp8_layers(), {{random_tensor({300, 256}, 1)}}, Device::cuda, {.precision = Precision::fp16}));
}

TEST_F(QuantizedTest, AttentionBetweenIntegerLayersMatchesTheReference) {
  EXPECT_TRUE(matches_reference(attention_block(), {{random_tensor({3, 150, 128}, 1)}, {random_tensor({1, 2, 128}, 2)}},
                                Device::cuda, {.precision = Precision::fp16}));
}

TEST(CudaQuantized, NormsAndAttentionStoreBytesThemselves) {
  const auto ops = compile_for(90, attention_block(), Precision::fp16).ops;
  EXPECT_EQ(ops.at("QuantizedDense"), 2);
  for (const char* op : {"Quantize", "QuantizeNarrow", "Elementwise"}) EXPECT_FALSE(ops.contains(op)) << op;
}

TEST(CudaQuantized, ConvolutionsOfFloatsStoreBytesThemselves) {
  const auto ops = compile_for(90, stem(DType::i8), Precision::fp16).ops;
  EXPECT_EQ(ops.at("Quantize"), 1);
  EXPECT_FALSE(ops.contains("QuantizeNarrow"));
}

TEST(CudaQuantized, EachArchitectureMultipliesTheBytesThatItCan) {
  EXPECT_EQ(compile_for(75, convolutions()).ops.at("QuantizedConv"), 2);
  EXPECT_EQ(compile_for(87, dense_layers(DType::i8, 0)).ops.at("QuantizedDense"), 3);
  EXPECT_EQ(compile_for(89, fp8_layers()).ops.at("QuantizedDense"), 1);
  EXPECT_EQ(compile_for(86, fp8_layers(), Precision::fp16).ops.at("Dense"), 1);
}

}  // namespace
}  // namespace treadle::core::test
