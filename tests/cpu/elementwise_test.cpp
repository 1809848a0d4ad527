#include <cmath>

#include "cpu/check.h"
#include "cpu/routines.h"
#include "ops/compose.h"
#include "ops/math.h"

namespace treadle::core::test {
namespace {

// Some of the trailing axes of `shape`, with some sizes turned to 1.
Shape broadcastable(Dice& dice, const Shape& shape) {
  Shape result;
  for (auto axis = static_cast<int>(dice.chance(2) ? 0 : dice.between(0, shape.rank())); axis < shape.rank(); ++axis) {
    result.push_back(dice.chance(3) ? 1 : shape[axis]);
  }
  return result;
}

TEST(CpuFunctions, AreAccurateOverTheWholeRange) {
  std::vector<float> x{0, -0.F, INFINITY, -INFINITY, NAN, 1e-42F, 88.6F, 0.49999997F, 2.5F, -3.5F, 8388609};
  for (float magnitude = 1e-12F; magnitude < 1e12F; magnitude *= 1.037F) x.insert(x.end(), {magnitude, -magnitude});
  std::vector<float> y(x.size());
  for (const cpu::Routines& routines : cpu::supported_routines()) {
    for (int code = 0; code <= static_cast<int>(Unary::Atanh); ++code) {
      const Activation function = default_activation(static_cast<Unary>(code));
      routines.unary(function, {x.data()}, {y.data()}, 1, std::ssize(x));
      for (size_t i = 0; i < x.size(); ++i) {
        const auto want = static_cast<float>(evaluate(function, x[i]));
        // Where a function fades away, it need only be close on the scale of its argument.
        const bool is_right = y[i] == want || (std::isnan(y[i]) && std::isnan(want)) ||
                              std::abs(y[i] - want) <= 2e-6F * std::abs(want) + 5e-7F * std::min(1.F, std::abs(x[i]));
        ASSERT_TRUE(is_right) << op_name(function.function) << "(" << x[i] << ") is " << y[i] << ", expected " << want
                              << " on " << routines.name;
      }
    }
  }
}

TEST(CpuElementwise, BroadcastsInEveryWay) {
  Dice dice(1);
  for (int i = 0; i < 60; ++i) {
    Shape shape;
    for (int64_t rank = dice.between(0, 4); rank > 0; --rank) {
      const int64_t size = dice.pick<int64_t>({1, 2, 3, 16, 19, 130, 700});
      shape.push_back(shape.count() * size < 40000 ? size : 2);
    }
    const std::vector<Tensor> inputs{dice.tensor(broadcastable(dice, shape)), dice.tensor(broadcastable(dice, shape)),
                                     dice.tensor(shape)};
    EXPECT_TRUE(runs_right(inputs, [](Builder& b, const Values& x) {
      Value* sum = add(b, mul(b, x[0], x[2]), x[1]);
      Value* chosen = where(b, b.op("Less", {x[0], sum}), b.op("Tanh", {sum}), mul(b, x[1], 3));
      return Values{sum, sub(b, chosen, b.op("Max", {sum, x[0]}))};
    }));
  }
}

TEST(CpuElementwise, CastsTruncateAndSaturate) {
  const Tensor x = floats({13}, {0, -0.9, 2.9, -2.9, 127.5, 255, 256, -129, 0x1p31, -0x1p31, 0x1p63, -INFINITY, NAN});
  EXPECT_TRUE(runs_right({x}, [](Builder& b, const Values& in) {
    Values casts;
    for (const DType to : {DType::u8, DType::i8, DType::i32, DType::i64}) casts.push_back(cast(b, in[0], to));
    return casts;
  }));
}

TEST(CpuElementwise, ReadsSlicesOfTheLastAxisInPlace) {
  Dice dice(2);
  for (const int64_t width : {1, 5, 48, 600}) {
    const Model model = make_model({{DType::f32, {Dim::symbol(), 3 * width}}}, [&](Builder& b, const Values& x) {
      const Values parts = split_evenly(b, x[0], 1, 3);
      return Values{add(b, mul(b, b.op("Sigmoid", {parts[0]}), parts[2]), mul(b, parts[1], slice(b, x[0], 1, 2, 3)))};
    });
    EXPECT_TRUE(runs_right(model, {{dice.tensor({1, 3 * width})}, {dice.tensor({37, 3 * width})}}));
  }
}

TEST(CpuElementwise, EveryBinaryFunctionOnEveryKindOfNumber) {
  Dice dice(3);
  for (const DType dtype : {DType::f32, DType::f64, DType::i32, DType::i64, DType::u8, DType::boolean}) {
    const std::vector<Tensor> inputs{dice.tensor({3, 37}, dtype, 9), dice.tensor({37}, dtype, 9)};
    if (is_float(dtype)) {
      inputs[0].set(5, NAN);
      inputs[1].set(7, NAN);
    }
    EXPECT_TRUE(runs_right(inputs, [](Builder& b, const Values& x) {
      Values results;
      for (int code = 0; code <= static_cast<int>(Binary::LessOrEqual); ++code) {
        error_of([&] { results.push_back(b.op(op_name(static_cast<Binary>(code)), x)); });  // not all take every dtype
      }
      EXPECT_GE(results.size(), 8);
      return results;
    }));
  }
}

TEST(CpuElementwise, ConstantPowers) {
  EXPECT_TRUE(runs_right({random_tensor({70}, 4)}, [](Builder& b, const Values& x) {
    Values results;
    for (const double exponent : {2.0, 3.0, 0.5, -0.5, 1.7})
      results.push_back(b.op("Pow", {x[0], scalar_like(b, x[0], exponent)}));
    return results;
  }));
}

TEST(CpuElementwise, EveryCast) {
  for (int from = 0; from < kDTypeCount; ++from) {
    EXPECT_TRUE(runs_right({random_tensor({90}, from, static_cast<DType>(from), 120)}, [](Builder& b, const Values& x) {
      Values results;
      for (int to = 0; to < kDTypeCount; ++to) results.push_back(cast(b, x[0], static_cast<DType>(to)));
      return results;
    }));
  }
}

TEST(CpuNormalize, SoftmaxAlongAnyAxis) {
  Dice dice(5);
  for (const Shape& shape :
       {Shape{1, 1}, Shape{300, 2}, Shape{5, 16}, Shape{3, 7, 37}, Shape{40, 21, 33}, Shape{2, 5000}}) {
    const Tensor input = dice.tensor(shape, DType::f32, 60);
    if (input.count() > 1) input.set(1, -HUGE_VAL);
    EXPECT_TRUE(runs_right({input}, [&](Builder& b, const Values& x) {
      Values results;
      for (int axis = 0; axis < shape.rank(); ++axis) {
        for (const char* op : {"Softmax", "LogSoftmax"}) results.push_back(b.op(op, x, {{"axis", axis}}));
      }
      return results;
    }));
  }
}

TEST(CpuNormalize, LayerNormWithAnyScaleAndBias) {
  Dice dice(6);
  for (int i = 0; i < 20; ++i) {
    const Shape shape{dice.between(1, 30), dice.between(2, 9), dice.between(2, 150)};
    const Shape own = dice.chance(2) ? Shape{shape[2]} : broadcastable(dice, shape);
    const Model model = make_model({{DType::f32, to_dims(shape)}}, [&](Builder& b, const Values& x) {
      const auto maybe = [&] { return dice.chance(4) ? nullptr : b.constant(dice.tensor(own)); };
      return Values{b.op("LayerNorm", {add(b, x[0], 5), maybe(), maybe()},
                         {{"axis", dice.between(1, 2)}, {"rms", dice.chance(3)}})};
    });
    EXPECT_TRUE(runs_right(model, {{dice.tensor(shape)}}));
  }
}

TEST(CpuNormalize, LocalResponse) {
  for (const Shape& shape : {Shape{3, 9}, Shape{2, 7, 5, 6}}) {
    EXPECT_TRUE(runs_right({random_tensor(shape, 9)}, [](Builder& b, const Values& x) {
      return Values{b.op("LRN", x, {{"size", 4}, {"alpha", 0.5}}),
                    b.op("LRN", x, {{"size", 5}, {"alpha", 2.0}, {"bias", 3.0}})};
    }));
  }
}

TEST(CpuReduce, OverAnyAxes) {
  Dice dice(7);
  for (const Shape& shape : {Shape{3, 1, 5, 2}, Shape{7, 20, 3, 67}, Shape{2, 0, 3, 4}, Shape{1, 1, 1, 70000}}) {
    const Tensor input = dice.tensor(shape);
    if (shape[0] == 3) input.set(4, NAN);
    EXPECT_TRUE(runs_right({input}, [](Builder& b, const Values& x) {
      Values results;
      for (const Ints& axes : {Ints{}, Ints{3}, Ints{1}, Ints{0, 2}, Ints{1, 3}, Ints{2, 3}, Ints{0, 1, 2, 3}}) {
        for (const char* op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"})
          results.push_back(b.op(op, {x[0], b.ints(axes)}));
      }
      return results;
    }));
  }
}

TEST(CpuReduce, SearchesKeepTheOrderOfTiesAndRankNaNFirst) {
  const Tensor input = random_tensor({9, 21, 70}, 8, DType::i32, 12).converted(DType::f32);
  for (const int64_t at : {3, 40, 500}) input.set(at, NAN);
  input.set(7, -0.0);
  input.set(9, -2);
  EXPECT_TRUE(runs_right({input}, [](Builder& b, const Values& x) {
    Values results;
    for (const int axis : {0, 1, 2}) {
      for (const bool flag : {false, true}) {
        for (const char* op : {"ArgMax", "ArgMin"}) results.push_back(b.op(op, x, {{"axis", axis}, {"last", flag}}));
        for (Value* output : b.node("TopK", {x[0], b.ints({6})}, {{"axis", axis}, {"largest", flag}}).outputs())
          results.push_back(output);
      }
    }
    return results;
  }));
}

}  // namespace
}  // namespace treadle::core::test
