#include "lower/decompose.h"
#include "ops/quantize.h"
#include "passes/optimized.h"

namespace treadle::core::test {
namespace {

const Type kRows = f32({kBatch, 300});

Value* narrow_weights(Builder& b) { return b.constant(random_tensor({300, 6}, 1, DType::i8, 100)); }

// As the importer spells MatMulInteger.
Value* integer_matmul(Builder& b, Value* x, Value* zero_point) {
  Value* one = b.scalar(DType::f64, 1);
  return cast(b, b.op(op::MatMul, {dequantize(b, x, one, zero_point), dequantize(b, narrow_weights(b), one)}),
              DType::i32);
}

TEST(Quantization, DynamicScalesJoinTheOperands) {
  const Optimized model(make_model({kRows}, [](Builder& b, const Values& x) {
    const Values q = quantize_dynamically(b, x[0]);
    return Values{mul(b, cast(b, integer_matmul(b, q[0], q[2]), DType::f32), mul(b, q[1], weights(b, {6})))};
  }));
  EXPECT_EQ(model.ops, (OpCounts{{"Dequantize", 2}, {"DynamicQuantize", 1}, {"MatMul", 1}}));
  EXPECT_TRUE(model.agrees());
}

TEST(Quantization, AccumulatorsThatStayIntegersStayExact) {
  const Optimized model(make_model({kRows}, [](Builder& b, const Values& x) {
    return Values{integer_matmul(b, quantize_dynamically(b, x[0])[0], nullptr)};
  }));
  EXPECT_EQ(model.count("MatMul"), 2);
  EXPECT_TRUE(model.agrees());
}

TEST(Quantization, SpelledOutFormsAreFoundOnlyOverAWholeByte) {
  for (const double highest : {255.0, 200.0}) {
    for (const bool has_casts : {false, true}) {
      const Optimized model(make_model({kRows}, [&](Builder& b, const Values& x) {
        Value* levels = add(b, b.op(op::Round, {div(b, x[0], 0.0057)}), 31.0);
        levels = clamp(b, levels, scalar_like(b, levels, 0), scalar_like(b, levels, highest));
        if (has_casts) levels = cast(b, cast(b, levels, DType::u8), DType::f32);
        return Values{mul(b, sub(b, levels, 31.0), 0.0057)};
      }));
      EXPECT_EQ(model.ops == (OpCounts{{"Dequantize", 1}, {"Quantize", 1}}), highest == 255);
      EXPECT_TRUE(model.agrees());
    }
  }
}

TEST(Quantization, OnlyTheRowsThatAreLookedUpAreWidened) {
  for (const Shape& scales : {Shape{}, Shape{300, 1}, Shape{1, 6}, Shape{6}}) {
    const Optimized model(make_model({Type(DType::i64, {kSteps, kBatch})}, [&](Builder& b, const Values& x) {
      return Values{gather(b, dequantize(b, narrow_weights(b), weights(b, scales)), x[0], 0)};
    }));
    EXPECT_TRUE(model.after.graph->results()[0]->producer(op::Dequantize));
    EXPECT_TRUE(model.agrees());
  }
}

TEST(Quantization, WeightsStayNarrowUntilABackEndDecomposesThem) {
  Optimized model(make_model({kRows}, [](Builder& b, const Values& x) {
    Value* packed = packed_constant(b, random_tensor({6, 300}, 1, DType::i8, 7), 4);
    return Values{b.op(op::MatMul, {x[0], transpose(b, dequantize(b, packed, weights(b, {6, 1})), {1, 0})})};
  }));
  EXPECT_EQ(model.only("Unpack").input(0)->constant()->bytes(), 900);
  lower::decompose(*model.after.graph, [](const Node&) { return false; });
  EXPECT_TRUE(model.only("MatMul").input(1)->constant());
  EXPECT_TRUE(model.agrees());
}

}  // namespace
}  // namespace treadle::core::test
