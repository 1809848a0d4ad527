#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "ops/compose.h"
#include "ops/math.h"
#include "support/models.h"

namespace treadle::core::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max(), kLowest = std::numeric_limits<int64_t>::min();

Tensor compute(std::string_view op, const std::vector<Tensor>& inputs, const Attrs& attrs = {}) {
  std::vector<Type> types;
  for (const Tensor& input : inputs) types.push_back(free_type(input));
  return run(make_model(types, [&](Builder& b, const Values& x) { return Values{b.op(op, x, attrs)}; }), inputs)[0];
}

Ints on_integers(std::string_view op, const Ints& a, const Ints& b, DType dtype = DType::i64) {
  return compute(op, {integers({std::ssize(a)}, a, dtype), integers({std::ssize(b)}, b, dtype)}).ints();
}

TEST(Elementwise, NamesFollowTheEnums) {
  EXPECT_EQ(op_name(Unary::Mish), "Mish");
  EXPECT_EQ(op_name(Unary::Atanh), "Atanh");
  EXPECT_EQ(op_name(Binary::Atan2), "Atan2");
  for (int code = 0; code <= static_cast<int>(Unary::IsInf); ++code)
    EXPECT_EQ(find_unary(op_name(static_cast<Unary>(code))), static_cast<Unary>(code));
}

TEST(Elementwise, IntegersKeepEveryDigit) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  EXPECT_THAT(on_integers("Add", {kOdd, kHighest}, {2, 1}), ElementsAre(kOdd + 2, kLowest));
  EXPECT_THAT(on_integers("Equal", {kOdd}, {kOdd - 1}), ElementsAre(0));
  EXPECT_THAT(on_integers("Pow", {3, 2, -1}, {39, -1, -3}), ElementsAre(4052555153018976267, 0, -1));
  EXPECT_THAT(compute("Clip", {integers({2}, {kOdd, -5})}, {{"alpha", 0.0}}).ints(), ElementsAre(kOdd, 0));
  EXPECT_THAT(compute("Abs", {integers({1}, {-kOdd})}).ints(), ElementsAre(kOdd));
}

TEST(Elementwise, DivisionsRoundAsDefinedAndNeverTrap) {
  const Ints a{7, -7, 7, 5, kLowest}, b{2, 2, -2, 0, -1};
  EXPECT_THAT(on_integers("Div", a, b), ElementsAre(3, -3, -3, 0, kLowest));
  EXPECT_THAT(on_integers("FloorDiv", a, b), ElementsAre(3, -4, -4, 0, kLowest));
  EXPECT_THAT(on_integers("Mod", a, b), ElementsAre(1, 1, -1, 0, 0));
  EXPECT_THAT(on_integers("Fmod", a, b), ElementsAre(1, -1, 1, 0, 0));
}

TEST(Elementwise, UnsignedValuesPastInt64AreLarge) {
  EXPECT_THAT(on_integers("Less", {-1}, {1}, DType::u64), ElementsAre(0));
  EXPECT_THAT(on_integers("Div", {-2}, {2}, DType::u64), ElementsAre(kHighest));
  EXPECT_THAT(on_integers("ShiftRight", {-1, -1}, {63, 64}, DType::u64), ElementsAre(1, 0));
  EXPECT_THAT(on_integers("ShiftLeft", {129, 1}, {1, 200}, DType::u8), ElementsAre(2, 0));
}

TEST(Elementwise, NanPassesThroughAndLargeArgumentsDoNotOverflow) {
  for (const char* op : {"Min", "Max"})
    for (const double value : compute(op, {floats({2}, {NAN, 1}), floats({2}, {1, NAN})}).doubles())
      EXPECT_TRUE(std::isnan(value)) << op;
  for (const Unary function : {Unary::Relu, Unary::Clip, Unary::HardSigmoid, Unary::Sign})
    EXPECT_TRUE(std::isnan(evaluate(default_activation(function), NAN))) << op_name(function);
  for (const Unary function : {Unary::Softplus, Unary::Mish, Unary::Swish, Unary::Gelu, Unary::GeluTanh}) {
    EXPECT_EQ(evaluate(default_activation(function), 1e4), 1e4) << op_name(function);
    EXPECT_EQ(evaluate(default_activation(function), -1e4), 0) << op_name(function);
  }
}

TEST(Elementwise, BroadcastingMatchesIndexArithmetic) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    Shape left, right;
    for (int axis = 0; axis < 4; ++axis) {
      const int64_t size = 1 + random() % 3;
      left.push_back(random() % 3 == 0 ? 1 : size);
      right.push_back(random() % 3 == 0 ? 1 : size);
    }
    const Tensor a = random_tensor(left, trial, DType::i32, 99), b = random_tensor(right, trial + 1, DType::i32, 99);
    const Tensor y = compute("Sub", {a, b});
    const auto at = [](const Tensor& x, const Shape& index) {
      int64_t offset = 0;
      for (int axis = 0; axis < 4; ++axis) offset = offset * x.shape[axis] + index[axis] % x.shape[axis];
      return x.get_int(offset);
    };
    Shape index{0, 0, 0, 0};
    do ASSERT_EQ(at(y, index), at(a, index) - at(b, index));
    while (advance(index, y.shape));
  }
}

TEST(Elementwise, CastsSaturateFloatsAndWrapIntegers) {
  EXPECT_THAT(compute("Cast", {floats({4}, {-1.9, 300, -1e30, NAN})}, {{"to", DType::i8}}).ints(),
              ElementsAre(-1, 127, -128, 0));
  EXPECT_THAT(compute("Cast", {integers({2}, {257, -1})}, {{"to", DType::u8}}).ints(), ElementsAre(1, 255));
  EXPECT_THAT(compute("Cast", {integers({2}, {256, 0})}, {{"to", DType::boolean}}).ints(), ElementsAre(1, 0));
  EXPECT_THAT(compute("BitCast", {floats({1}, {1})}, {{"to", DType::i32}}).ints(), ElementsAre(0x3f800000));
}

TEST(Elementwise, WrongDtypesAreRefused) {
  EXPECT_THAT(error_of([] { compute("Sqrt", {integers({1}, {4})}); }), HasSubstr("not defined for int64"));
  EXPECT_THAT(error_of([] { compute("And", {floats({1}, {1}), floats({1}, {1})}); }),
              HasSubstr("not defined for float32"));
  EXPECT_THAT(error_of([] { compute("BitCast", {floats({1}, {1})}, {{"to", DType::i64}}); }), HasSubstr("width"));
}

// Random arithmetic on the two sizes of `x`.
Value* random_arithmetic(Builder& b, Value* x, int seed) {
  constexpr const char* kOps[] = {"Add", "Sub", "Mul", "Div", "FloorDiv", "Mod", "Fmod", "Min", "Max", "Neg", "Abs"};
  std::mt19937 random(seed);
  Values pool{axis_size(b, x, 0), axis_size(b, x, 1), b.integer(3), b.integer(-2)};
  for (int step = 0; step < 4; ++step) {
    const std::string_view op = kOps[random() % std::size(kOps)];
    Values operands{pool[random() % pool.size()]};
    if (!find_unary(op)) operands.push_back(pool[random() % pool.size()]);
    pool.push_back(b.op(op, operands));
  }
  return pool.back();
}

TEST(Elementwise, SymbolicContentsAgreeWithTheKernels) {
  int symbolic = 0;
  for (int seed = 0; seed < 200; ++seed) {
    const Type any(DType::f32, {Dim::symbol(), Dim::symbol()});
    // The kernels compute the first output. The second takes its length from the contents alone.
    const Model model = make_model({any}, [&](Builder& b, const Values& x) {
      Value* result = random_arithmetic(b, x[0], seed);
      symbolic += result->type.contents && !result->constant();
      return Values{result, iota(b, add(b, result, 1000.0))};
    });
    for (const Shape& shape : {Shape{0, 1}, Shape{1, 0}, Shape{4, 3}, Shape{2, 5}}) {
      const std::vector<Tensor> outputs = run(model, {Tensor(DType::f32, shape)});
      ASSERT_EQ(outputs[1].count(), outputs[0].get_int(0) + 1000) << to_string(*model.graph);
    }
  }
  EXPECT_GT(symbolic, 50) << "too few cases test anything";
}

TEST(Elementwise, ContentsAreDroppedWhereTheyWouldBeWrong) {
  make_model({Type(DType::f32, {Dim::symbol()})}, [](Builder& b, const Values& x) {
    Value* size = axis_size(b, x[0], 0);
    EXPECT_TRUE(cast(b, size, DType::i32)->type.contents);
    EXPECT_FALSE(cast(b, size, DType::u8)->type.contents);
    EXPECT_FALSE(b.op("Equal", {size, b.integer(1)})->type.contents);
    EXPECT_TRUE(b.op("Equal", {size, b.integer(-1)})->constant());
    EXPECT_FALSE(mul(b, mul(b, size, b.integer(kHighest)), b.integer(kHighest))->type.contents);
    return x;
  });
}

}  // namespace
}  // namespace treadle::core::test
