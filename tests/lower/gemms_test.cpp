#include <algorithm>
#include <random>

#include "lower/lowered.h"
#include "lower/ops.h"
#include "ops/control_flow.h"

namespace treadle::core::test {
namespace {

const Attrs& padded() {
  static const Attrs attrs{{"pads", Ints{1, 1, 1, 1}}};
  return attrs;
}

Tensor image() { return random_tensor({2, 4, 6, 8}, 1); }
Value* relu(Builder& b, Value* x) { return b.op("Relu", {x}); }
Value* weights(Builder& b, const Shape& shape) { return b.constant(random_tensor(shape, 9)); }

TEST(Epilogue, TakesScaleBiasResidualAndActivation) {
  Counts ops = check_lowering({image()}, [](Builder& b, const Values& x) -> Values {
    Value* y = relu(b, conv(b, x[0], {5, 4, 3, 3}, padded()));
    y = sub(b, mul(b, weights(b, {4, 1, 1}), conv(b, y, {4, 5, 1, 1})), weights(b, {1, 4, 1, 1}));
    return {relu(b, add(b, x[0], y))};
  });
  EXPECT_EQ(ops["FusedConv"], 2);
  EXPECT_EQ(ops["Transpose"], 2);
  EXPECT_EQ(ops["Relu"] + ops["Add"] + ops["Mul"] + ops["Sub"], 0);
}

TEST(Epilogue, ReadsAResidualThatIsComputedLater) {
  Counts ops = check_lowering({random_tensor({3, 5}, 1)}, [](Builder& b, const Values& x) -> Values {
    Value* product = add(b, mul(b, b.op("MatMul", {x[0], weights(b, {5, 5})}), weights(b, {5})), 2);
    return {b.op("Tanh", {add(b, product, b.op("Exp", {x[0]}))})};
  });
  EXPECT_EQ(ops["Dense"], 1);
  EXPECT_EQ(ops["Add"] + ops["Mul"] + ops["Tanh"], 0);
}

TEST(Epilogue, LeavesNearMisses) {
  Counts ops = check_lowering({image(), random_tensor({2, 4, 1, 8}, 2)}, [](Builder& b, const Values& x) -> Values {
    const auto product = [&] { return conv(b, x[0], {4, 4, 1, 1}); };
    Value* shared = product();
    return {add(b, product(), x[1]),                   // broadcasts
            add(b, product(), weights(b, {8})),        // is not along the channels
            add(b, relu(b, product()), x[0]),          // comes after the activation
            mul(b, add(b, product(), x[0]), 3),        // would miss the residual
            sub(b, weights(b, {4, 1, 1}), product()),  // negates the product
            shared,
            b.op("Tanh", {shared}),
            b.op("IsNaN", {product()})};
  });
  EXPECT_EQ(ops["Add"], 3);
  for (const char* op : {"Mul", "Sub", "Tanh", "IsNaN"}) EXPECT_EQ(ops[op], 1) << op;
}

TEST(Epilogue, KeepsSources) {
  Model model = make_model({free_type(random_tensor({2, 3}, 1))}, [](Builder& b, const Values& x) -> Values {
    b.sources = {"product"};
    Value* y = b.op("MatMul", {x[0], weights(b, {3, 4})});
    b.sources = {"activation"};
    return {relu(b, y)};
  });
  lower::fuse_gemms(*model.graph);
  EXPECT_EQ(model.graph->results()[0]->producer()->sources, (std::vector<std::string>{"product", "activation"}));
}

TEST(Layout, CarriesThroughSqueezeExciteAndPyramid) {
  Counts ops = check_lowering({image()}, [](Builder& b, const Values& x) -> Values {
    Value* fine = conv(b, x[0], {4, 1, 3, 3}, Attrs(padded()).set({"groups", 4}));
    Value* gate = b.op("Sigmoid", {conv(b, reduce(b, "ReduceMean", fine, {2, 3}, true), {4, 4, 1, 1})});
    Value* coarse = b.op("AveragePool", {mul(b, fine, gate)}, {{"size", Ints{2, 2}}, {"strides", Ints{2, 2}}});
    Value* both = concat(b, {fine, b.op("Resize", {coarse, b.constant(floats({4}, {1, 1, 2, 2}))})}, 1);
    Value* part = b.op("Pad", {slice(b, both, 1, 1, 7), b.ints({0, 0, 1, 2, 0, 1, 0, 3})}, {{"mode", "edge"}});
    Value* scores = b.op("Softmax", {conv(b, gather(b, part, b.ints({6, 0, 2}), 1), {5, 3, 2, 2})}, {{"axis", 1}});
    return {b.op("ArgMax", {scores}, {{"axis", 1}, {"keep_dims", 0}}), reduce(b, "ReduceMax", scores, {-1, 2}, false)};
  });
  EXPECT_EQ(ops["Transpose"], 1);
  EXPECT_EQ(ops["FusedPool"], 1);
}

TEST(Layout, CancelsTheTransposesOfAChannelsLastModel) {
  Counts ops = check_lowering({image()}, [](Builder& b, const Values& x) -> Values {
    Value* y = x[0];
    for (int layer = 0; layer < 2; ++layer) {
      y = conv(b, transpose(b, y, {0, 3, 1, 2}), {8, 8, 3, 2}, {{"padding", "same_upper"}, {"strides", Ints{2, 1}}});
      y = relu(b, add(b, transpose(b, y, {0, 2, 3, 1}), weights(b, {8})));
    }
    return {y};
  });
  EXPECT_EQ(ops["Transpose"] + ops["Relu"] + ops["Add"], 0);
}

TEST(Layout, RunsLinesAsImages) {
  Counts ops = check_lowering({random_tensor({2, 4, 11}, 1)}, [](Builder& b, const Values& x) -> Values {
    Value* y = relu(b, conv(b, x[0], {3, 4, 3}, {{"dilations", Ints{2}}}));
    y = relu(b, add(b, y, conv(b, y, {3, 3, 3}, {{"pads", Ints{2, 0}}})));
    return {transpose(b, b.op("MaxPool", {y}, {{"size", Ints{2}}, {"strides", Ints{2}}, {"ceil_mode", 1}}), {0, 2, 1})};
  });
  EXPECT_EQ(ops["Transpose"], 1);
  EXPECT_EQ(ops["Relu"] + ops["Add"] + ops["Conv"] + ops["MaxPool"], 0);
}

TEST(Layout, PassesViewsThatKeepTheChannelsApart) {
  const auto transposes = [](const std::function<Value*(Builder&, Value*)>& tail) {
    return check_lowering({image()}, [&](Builder& b, const Values& x) -> Values {
      return {tail(b, conv(b, x[0], {5, 4, 1, 1}))};
    })["Transpose"];
  };
  const auto merged = [](int axis) {
    return [=](Builder& b, Value* y) { return transpose(b, merge_axes(b, y, axis), {0, 2, 1}); };
  };
  EXPECT_EQ(transposes(merged(2)), 1);
  EXPECT_EQ(transposes(merged(1)), 3);
  EXPECT_EQ(transposes([](Builder& b, Value* y) { return transpose(b, unsqueeze(b, y, {2, -1}), {0, 2, 3, 4, 5, 1}); }),
            1);
  EXPECT_EQ(transposes([](Builder& b, Value* y) { return reduce(b, "ReduceSum", y, {2, 3}, true); }), 1);
  EXPECT_EQ(transposes([](Builder& b, Value* y) { return transpose(b, element(b, y, 2, 1), {0, 2, 1}); }), 1);
}

TEST(Layout, TokensBecomeAnImageWithNoCopy) {
  for (const bool infers_height : {false, true}) {
    Counts ops = check_lowering({random_tensor({2, 12, 4}, 1)}, [&](Builder& b, const Values& x) -> Values {
      const Values sizes{axis_size(b, x[0], 0), b.ints({4, infers_height ? -1 : 3, 4})};
      Value* y = conv(b, reshape(b, transpose(b, x[0], {0, 2, 1}), int_vector(b, sizes)), {5, 4, 3, 3});
      return {transpose(b, merge_axes(b, y, 2), {0, 2, 1})};
    });
    EXPECT_EQ(ops["Transpose"], 0);
  }
}

TEST(Layout, AShuffleBetweenConvolutionsIsOneCopy) {
  const Body channels = [](Builder& b, const Values& x) -> Values {
    return {merge_axes(b, swap_axes(b, split_axis(b, x[0], 1, {b.integer(2), b.integer(4)}), 1, 2), 1)};
  };
  const Body pixels = [](Builder& b, const Values& x) -> Values {
    Value* blocks = reshape(b, x[0], Ints{-1, 2, 2, 2, 3, 5});
    return {reshape(b, transpose(b, blocks, {0, 1, 4, 2, 5, 3}), Ints{-1, 2, 6, 10})};
  };
  for (const auto& [shuffle, left] : {std::pair(channels, 8), {pixels, 2}}) {
    Counts ops = check_lowering({random_tensor({2, 3, 5, 4}, 1)}, [&](Builder& b, const Values& x) -> Values {
      Value* y = shuffle(b, {conv(b, transpose(b, x[0], {0, 3, 1, 2}), {8, 4, 1, 1})})[0];
      return {transpose(b, conv(b, y, {3, left, 2, 2}), {0, 2, 3, 1})};
    });
    EXPECT_EQ(ops["Transpose"], 1);
  }
}

TEST(Layout, TransposesJoinAcrossEverySplit) {
  Ints perm{0, 1, 2};
  do {
    for (int axis = 0; axis < 3; ++axis) {
      Counts ops = check_lowering({random_tensor({3, 4, 6}, 1)}, [&](Builder& b, const Values& x) -> Values {
        // The batch is dynamic, and so splits only into itself and 1.
        const Values parts{b.integer(perm[axis] == 0 ? 1 : 2), b.integer(-1)};
        return {transpose(b, split_axis(b, transpose(b, x[0], perm), axis, parts), {3, 1, 0, 2})};
      });
      EXPECT_LE(ops["Transpose"], 1) << to_string(perm) << ' ' << axis;
    }
  } while (std::ranges::next_permutation(perm).found);
}

TEST(Layout, LeavesATransposeThatMeetsNoOther) {
  Counts ops = check_lowering({image()}, [](Builder& b, const Values& x) -> Values {
    Value* y = transpose(b, x[0], {3, 0, 1, 2});
    return {slice(b, y, 0, 0, 4), slice(b, y, 0, 4, 8)};
  });
  EXPECT_EQ(ops["Transpose"], 1);
}

TEST(Products, LeavesWhatTheFusedOpsCannotHold) {
  Counts ops = check_lowering({image(), random_tensor({3, 4, 1, 1}, 2)}, [](Builder& b, const Values& x) -> Values {
    return {b.op("Conv", {x[0], x[1]}), conv(b, unsqueeze(b, x[0], {2, 3}), {2, 4, 1, 1, 2, 2}),
            b.op("MatMul", {x[0], weights(b, {4, 8, 2})}), conv(b, cast(b, x[0], DType::f64), {2, 4, 1, 1})};
  });
  EXPECT_EQ(ops["Conv"], 3);
  EXPECT_EQ(ops["MatMul"], 1);
}

TEST(Products, AVolumeIsConvolvedAFrameAtATime) {
  const Attrs windows[] = {{},
                           {{"pads", Ints{1, 1, 0, 2, 0, 1}}, {"dilations", Ints{2, 1, 1}}},
                           {{"padding", "same_upper"}, {"strides", Ints{2, 1, 2}}},
                           {{"strides", Ints{3, 2, 1}}, {"groups", 2}}};
  for (const Attrs& window : windows) {
    for (const int64_t frames : {1, 2, 3}) {
      Counts ops = check_lowering({random_tensor({2, 4, 8, 5, 6}, 1)}, [&](Builder& b, const Values& x) -> Values {
        return {
            conv(b, relu(b, conv(b, x[0], {6, window.find("groups") ? 2 : 4, frames, 3, 2}, window)), {3, 6, 1, 1, 1})};
      });
      EXPECT_EQ(ops["FusedConv"], 2);
      EXPECT_EQ(ops["Transpose"], 2);
    }
  }
}

TEST(Products, TakeTheRankFromTheWeights) {
  const Model model = make_model(
      {Type(DType::f32)}, [](Builder& b, const Values& x) -> Values { return {relu(b, conv(b, x[0], {5, 4, 3}))}; });
  lower::fuse_gemms(*model.graph);
  Counts ops = count_ops(*model.graph);
  EXPECT_EQ(ops["FusedConv"], 1);
  EXPECT_EQ(ops["Relu"], 0);
}

TEST(Products, AreFusedInsideLoops) {
  Counts ops = check_lowering({random_tensor({3, 5}, 1)}, [](Builder& outer, const Values& x) {
    const auto body = [](Builder& b, const LoopArguments& in) {
      return LoopResults{.carried = {b.op("Tanh", {b.op("MatMul", {in.carried[0], weights(b, {5, 5})})})}};
    };
    return build_loop(outer, {.count = outer.integer(3), .carried = x}, body).outputs();
  });
  EXPECT_EQ(ops["Dense"], 1);
  EXPECT_EQ(ops["Tanh"], 0);
}

TEST(Products, TurnsTransposedConvolutionsIntoPlainOnes) {
  std::mt19937 random(5);
  const auto pick = [&](int64_t low, int64_t high) { return low + static_cast<int64_t>(random() % (high - low + 1)); };
  for (int trial = 0; trial < 150; ++trial) {
    const int64_t axes = pick(1, 2), groups = pick(1, 2);
    const bool same = trial % 3 == 0;
    Shape input{2, 2 * groups}, filters{2 * groups, 3};
    Ints strides, dilations, pads(2 * axes), extra;
    for (int axis = 0; axis < axes; ++axis) {
      input.push_back(pick(6, 8));
      strides.push_back(pick(1, 3));
      filters.push_back(pick(same ? strides.back() : 1, 4));
      dilations.push_back(pick(1, 2));
      extra.push_back(same ? 0 : pick(0, strides.back() - 1));
      pads[axis] = pick(0, 3);
      pads[axes + axis] = pick(0, 2);
    }
    Attrs attrs{{"strides", strides}, {"dilations", dilations}, {"groups", groups}, {"output_padding", extra}};
    attrs.set(same ? Attr{"padding", trial % 2 ? "same_upper" : "same_lower"} : Attr{"pads", pads});
    Counts ops = check_lowering({random_tensor(input, trial)}, [&](Builder& b, const Values& x) -> Values {
      return {relu(b, b.op("ConvTranspose", {x[0], weights(b, filters), weights(b, {3 * groups})}, attrs))};
    });
    ASSERT_EQ(ops["ConvTranspose"] + ops["Relu"], 0) << trial;
  }
}

TEST(Products, ReadPlanarInputsAndTakeSmallPools) {
  const auto lowering = [](Graph& graph) {
    lower::fuse_gemms(graph);
    lower::read_planar_inputs(graph, 4);
    lower::fuse_pools(graph);
  };
  const auto count = [&](int64_t channels, const char* op, const Attrs& pool) {
    return check_lowering(
        {random_tensor({2, channels, 7, 9}, 1)},
        [&](Builder& b, const Values& x) -> Values {
          return {transpose(b, b.op(op, {relu(b, conv(b, x[0], {5, channels, 3, 3}))}, pool), {0, 2, 3, 1})};
        },
        lowering);
  };
  const Attrs halve{{"size", Ints{2, 2}}, {"strides", Ints{2, 2}}};
  EXPECT_EQ(count(4, "MaxPool", halve)["Transpose"], 0);
  EXPECT_EQ(count(5, "MaxPool", halve)["Transpose"], 1);
  EXPECT_EQ(count(3, "MaxPool", halve)["FusedPool"], 0);
  EXPECT_EQ(count(3, "MaxPool", {{"size", Ints{2, 1}}, {"strides", Ints{2, 1}}})["FusedPool"], 0);
  EXPECT_EQ(count(3, "AveragePool", halve)["FusedPool"], 1);
  EXPECT_EQ(count(3, "MaxPool", Attrs(halve).set({"ceil_mode", 1}))["FusedPool"], 1);
  EXPECT_EQ(count(3, "MaxPool", Attrs(halve).set({"strides", Ints{2, 1}}))["FusedPool"], 1);
}

}  // namespace
}  // namespace treadle::core::test
