#include <cmath>
#include <limits>

#include "ops/control_flow.h"
#include "passes/optimized.h"

namespace treadle::core::test {
namespace {

using Body = Value* (*)(Builder&, Value*);

// A model of one input, the rewrite that it must set off (or with `misses`, must not), and the ops that remain.
struct Case {
  const char* rewrite;
  Type input;
  Body body;
  OpCounts left;
  bool misses = false;
};

Value* unary(Builder& b, std::string_view op, Value* x) { return b.op(op, {x}); }
Value* with_number(Builder& b, std::string_view op, Value* x, double y) { return b.op(op, {x, scalar_like(b, x, y)}); }
Value* clipped(Builder& b, Value* x, double low, double high) {
  return with_number(b, "Max", with_number(b, "Min", x, high), low);
}
Value* conv(Builder& b, Value* x) { return b.op("Conv", {x, weights(b, {4, 3, 2, 2})}); }
Value* nhwc_conv(Builder& b, Value* x) { return transpose(b, conv(b, transpose(b, x, {0, 3, 1, 2})), {0, 2, 3, 1}); }
Value* normalise(Builder& b, Value* x, const Shape& shape) {
  return add(b, mul(b, x, weights(b, shape, 2)), weights(b, shape, 3));
}
Value* mean(Builder& b, Value* x, int64_t axis = -1) { return reduce(b, "ReduceMean", x, {axis}, true); }
Value* variance(Builder& b, Value* d, int64_t axis = -1) {
  return add(b, mean(b, with_number(b, "Pow", d, 2), axis), 1e-3);
}
Value* pad(Builder& b, Value* x, const Ints& pads, double value = 0) {
  return b.op("Pad", {x, b.ints(pads), scalar_like(b, x, value)});
}
Value* empty_list(Builder& b, Value* count) { return b.op("ListNew", {count}, {{"dtype", DType::f32}}); }

Value* gelu_by(Builder& b, Value* x, std::string_view curve, Value* argument) {
  return mul(b, mul(b, x, 0.5), add(b, unary(b, curve, argument), 1));
}

Values two_branches(Builder& b, Value* condition, Value* x) {
  return build_if(
      b, condition, [&](Builder& inner) { return Values{unary(inner, "Sin", x), unary(inner, "Exp", x)}; },
      [&](Builder& inner) { return Values{unary(inner, "Cos", x), x}; });
}

const Type kRows = f32({kBatch, 6}), kCube = f32({kSteps, kBatch, 6}), kImage = f32({kBatch, 3, 5, 5}),
           kNhwc = f32({kBatch, 5, 5, 3});
const Type kIntegers(DType::i32, {kBatch, 6});

// clang-format off
const Case kCases[] = {
  {"fold_constants", kRows, [](Builder& b, Value* x) { return add(b, x, b.node("Exp", {weights(b, {6})}).output()); }, {{"Add", 1}}},
  {"fold_sizes", kCube, [](Builder& b, Value* x) { return mul(b, axis_size(b, unary(b, "Exp", x), 0), axis_size(b, x, 1)); }, {{"Sizes", 1}}},
  {"fold_float_sizes", kCube, [](Builder& b, Value* x) {
     Value* sizes = mul(b, cast(b, shape_of(b, x), DType::f32), b.constant(floats({3}, {1.5, 2, 0.25})));
     return cast(b, unary(b, "Ceil", div(b, sub(b, sizes, 2.5), -3)), DType::i64); }, {{"Sizes", 1}}},
  {"fold_float_sizes", kCube, [](Builder& b, Value* x) { return cast(b, mul(b, cast(b, shape_of(b, x), DType::f32), 0.7), DType::i64); },
   {{"Sizes", 1}, {"Cast", 2}, {"Mul", 1}}, true},
  {"common_code", kRows, [](Builder& b, Value* x) { return sub(b, mul(b, x, weights(b, {6})), unary(b, "Exp", mul(b, weights(b, {6}), x))); },
   {{"Mul", 1}, {"Exp", 1}, {"Sub", 1}}},
  {"inline_known_branch", kRows, [](Builder& b, Value* x) {
     Value* rank_is_known = b.op("Equal", {axis_size(b, b.op("ListStack", {b.op("ListFromTensor", {swap_axes(b, x, 0, 1)})}), 0), b.integer(6)});
     return two_branches(b, rank_is_known, x)[0]; }, {{"Sin", 1}}},
  {"prune_branches", kRows, [](Builder& b, Value* x) { return two_branches(b, b.op("Less", {axis_size(b, x, 0), b.integer(2)}), x)[0]; },
   {{"Sizes", 1}, {"Less", 1}, {"If", 1}, {"Sin", 1}, {"Cos", 1}}},

  {"cancel_logarithm", kRows, [](Builder& b, Value* x) { return unary(b, "Log", swap_axes(b, unary(b, "Softmax", x), 0, 1)); }, {{"LogSoftmax", 1}, {"Transpose", 1}}},
  {"cancel_logarithm", kRows, [](Builder& b, Value* x) { return unary(b, "Log", add(b, unary(b, "Exp", x), 2.0)); }, {{"Exp", 1}, {"Add", 1}, {"Log", 1}}, true},
  {"recognise_layer_norm", kRows, [](Builder& b, Value* x) {
     return div(b, x, unary(b, "Sqrt", add(b, mean(b, mul(b, x, x)), b.constant(floats({1, 1, 1}, {1e-3}))))); }, {{"LayerNorm", 1}, {"Unsqueeze", 1}}},
  {"remove_gather_of_all", f32({kBatch, kSteps}), [](Builder& b, Value* x) {
     Value* rows = expand(b, unsqueeze(b, iota(b, axis_size(b, x, 0)), {1}), shape_of(b, x));
     Value* columns = expand(b, iota(b, axis_size(b, x, 1)), shape_of(b, x));
     return unary(b, "Exp", b.op("GatherND", {x, stack(b, {rows, columns}, 2)})); }, {{"Exp", 1}}},
  {"remove_no_op", kCube, [](Builder& b, Value* x) {
     x = gather(b, pad(b, expand(b, unary(b, "Identity", x), shape_of(b, x)), Ints(6)), iota(b, axis_size(b, x, 0)), 0);
     return unary(b, "Exp", slice(b, x, 2, 0, 6)); }, {{"Exp", 1}}},
  {"remove_no_op", kRows, [](Builder& b, Value* x) { return reverse(b, x, 1); }, {{"Slice", 1}}, true},
  {"remove_neutral_operand", kRows, [](Builder& b, Value* x) { return unary(b, "Exp", add(b, mul(b, fill_like(b, x, 1), x), 0.0)); }, {{"Exp", 1}}},
  {"remove_neutral_operand", kRows, [](Builder& b, Value* x) { return mul(b, x, 0.0); }, {{"Mul", 1}}, true},
  {"remove_neutral_operand", kRows, [](Builder& b, Value* x) { return sub(b, scalar_like(b, x, 0), x); }, {{"Sub", 1}}, true},
  {"remove_neutral_operand", kIntegers, [](Builder& b, Value* x) { return with_number(b, "And", x, 1); }, {{"And", 1}}, true},
  {"remove_known_select", kRows, [](Builder& b, Value* x) { return where(b, b.scalar(DType::boolean, 0), x, unary(b, "Exp", x)); }, {{"Exp", 1}}},
  {"remove_double_negation", kRows, [](Builder& b, Value* x) { return unary(b, "Exp", unary(b, "Neg", unary(b, "Neg", x))); }, {{"Exp", 1}}},
  {"remove_broadcast", kRows, [](Builder& b, Value* x) { return sub(b, x, b.op("Tile", {mean(b, x), b.ints({1, 6})})); }, {{"ReduceMean", 1}, {"Sub", 1}}},
  {"remove_broadcast", kRows, [](Builder& b, Value* x) { return sub(b, x, b.op("Tile", {slice(b, x, 1, 0, 2), b.ints({1, 3})})); },
   {{"Slice", 1}, {"Tile", 1}, {"Sub", 1}}, true},
  {"remove_empty_parts", kRows, [](Builder& b, Value* x) { return concat(b, {slice(b, x, 1, 0, 0), unary(b, "Exp", x)}, 1); }, {{"Exp", 1}}},
  {"merge_casts", kIntegers, [](Builder& b, Value* x) { return cast(b, cast(b, x, DType::i64), DType::f32); }, {{"Cast", 1}}},
  {"merge_casts", kRows, [](Builder& b, Value* x) { return cast(b, cast(b, x, DType::f16), DType::f32); }, {{"Cast", 2}}, true},
  {"merge_casts", kRows, [](Builder& b, Value* x) { return cast(b, cast(b, x, DType::i64), DType::f32); }, {{"Cast", 2}}, true},

  {"merge_transposes", kCube, [](Builder& b, Value* x) { return transpose(b, transpose(b, x, {1, 2, 0}), {0, 2, 1}); }, {{"Transpose", 1}}},
  {"transpose_by_view", f32({kBatch, 1}), [](Builder& b, Value* x) { return transpose(b, x, {1, 0}); }, {{"Reshape", 1}}},
  {"merge_views", kCube, [](Builder& b, Value* x) { return squeeze(b, unsqueeze(b, x, {0, 2}), {0}); }, {{"Unsqueeze", 1}}},
  {"constant_reshape_target", kRows, [](Builder& b, Value* x) { return reshape(b, x, int_vector(b, {axis_size(b, x, 0), b.ints({2, 3})})); }, {{"Reshape", 1}}},
  {"transpose_between_views", kCube, [](Builder& b, Value* x) { return squeeze(b, transpose(b, unsqueeze(b, x, {1}), {3, 0, 1, 2}), {2}); }, {{"Transpose", 1}}},
  {"concat_before_transpose", kCube, [](Builder& b, Value* x) { return concat(b, {swap_axes(b, x, 0, 2), swap_axes(b, unary(b, "Exp", x), 0, 2)}, 0); },
   {{"Exp", 1}, {"Concat", 1}, {"Transpose", 1}}},
  {"unflatten_product", kCube, [](Builder& b, Value* x) {
     return reshape(b, b.op("MatMul", {reshape(b, x, Ints{-1, 6}), weights(b, {6, 4})}), int_vector(b, {axis_sizes(b, x, 0, 2), b.integer(4)})); },
   {{"MatMul", 1}}},
  {"merge_slices", kCube, [](Builder& b, Value* x) { return slice(b, slice(b, slice(b, x, 2, 1, 99, 2), 0, 1, -1), 2, -2, 3); }, {{"Slice", 1}}},
  {"merge_slices", kCube, [](Builder& b, Value* x) { return slice(b, slice(b, x, 0, 1, -1), 0, -2, 99); }, {{"Slice", 2}}, true},
  {"slice_of_concat", kRows, [](Builder& b, Value* x) { return slice(b, concat(b, {unary(b, "Exp", x), x}, 1), 1, 7, -1); }, {{"Slice", 1}}},
  {"pick_last_by_gather", kRows, [](Builder& b, Value* x) { return squeeze(b, slice(b, x, 0, -1, kOpenEnd), {0}); }, {{"Gather", 1}}},
  {"rejoin_slices", kRows, [](Builder& b, Value* x) { return concat(b, {slice(b, x, 1, 1, 3), slice(b, x, 1, 3, 6)}, 1); }, {{"Slice", 1}}},
  {"rejoin_slices", kRows, [](Builder& b, Value* x) { return concat(b, {slice(b, x, 1, 3, 6), slice(b, x, 1, 1, 3)}, 1); }, {{"Slice", 2}, {"Concat", 1}}, true},
  {"restack", kNhwc, [](Builder& b, Value* x) { return stack(b, {element(b, x, 3, 0), element(b, x, 3, 1), element(b, x, 3, -1)}, 1); }, {{"Transpose", 1}}},
  {"restack", kNhwc, [](Builder& b, Value* x) { return stack(b, {element(b, x, 3, 2), element(b, x, 3, 1), element(b, x, 3, 0)}, 0); },
   {{"Slice", 1}, {"Transpose", 1}}},
  {"restack", kRows, [](Builder& b, Value* x) { return stack(b, split_evenly(b, x, 1, 3), 0); }, {{"Reshape", 1}, {"Transpose", 1}}},
  {"restack", kRows, [](Builder& b, Value* x) { return stack(b, {element(b, x, 1, 0), element(b, x, 1, 2)}, 1); },
   {{"Gather", 2}, {"Unsqueeze", 2}, {"Concat", 1}}, true},
  {"restack", kNhwc, [](Builder& b, Value* x) {
     Values steps;
     for (int t = 0; t < 5; ++t) steps.push_back(unary(b, "Relu", b.op("MatMul", {element(b, x, 1, t), weights(b, {3, 2})})));
     return stack(b, steps, 0); }, {{"Transpose", 1}, {"MatMul", 1}, {"Relu", 1}}},
  {"restack", kRows, [](Builder& b, Value* x) { return stack(b, {mul(b, element(b, x, 1, 0), 2), mul(b, element(b, x, 1, 1), 3)}, 0); },
   {{"Gather", 2}, {"Mul", 2}, {"Unsqueeze", 2}, {"Concat", 1}}, true},
  {"pick_only_position", kRows, [](Builder& b, Value* x) { return element(b, mean(b, x), 1, -1); }, {{"ReduceMean", 1}, {"Squeeze", 1}}},

  {"read_known_elements", kRows, [](Builder& b, Value* x) {
     Value* list = b.op("ListInsert", {b.op("ListInsert", {empty_list(b, b.integer(0)), x}), unary(b, "Exp", x), b.integer(0)});
     return b.op("ListConcat", {b.op("ListErase", {b.op("ListInsert", {list, x})})}, {{"axis", 1}}); }, {{"Exp", 1}, {"Concat", 1}}},
  {"read_tensor_list", kNhwc, [](Builder& b, Value* x) { return b.op("ListConcat", {b.op("ListFromTensor", {x})}, {{"axis", 1}}); }, {{"Transpose", 1}, {"Reshape", 1}}},
  {"length_of_new_list", kRows, [](Builder& b, Value* x) { return b.op("ListLength", {empty_list(b, axis_size(b, x, 0))}); }, {{"Sizes", 1}}},
  {"split_into_steps", kRows, [](Builder& b, Value* x) { return b.op("ListStack", {b.op("ListSplit", {x, b.integer(1)}, {{"axis", 1}})}); },
   {{"Transpose", 1}, {"Unsqueeze", 1}}},
  {"read_split_piece", kRows, [](Builder& b, Value* x) { return b.op("ListGet", {b.op("ListSplit", {x, b.integer(4)}, {{"axis", 1}}), b.integer(-1)}); }, {{"Slice", 1}}},

  {"merge_clips", kRows, [](Builder& b, Value* x) { return clipped(b, x, 0, 1.5); }, {{"Clip", 1}}},
  {"merge_clips", kRows, [](Builder& b, Value* x) { return clipped(b, x, 1, -1); }, {{"Clip", 2}}, true},
  {"recognise_clip", kIntegers, [](Builder& b, Value* x) { return clipped(b, x, 1, 2); }, {{"Min", 1}, {"Max", 1}}, true},
  {"recognise_hard_sigmoid", kRows, [](Builder& b, Value* x) { return clipped(b, add(b, mul(b, x, 0.4), 0.5), 0, 1); }, {{"HardSigmoid", 1}}},
  {"recognise_hard_sigmoid", kRows, [](Builder& b, Value* x) { return div(b, clipped(b, add(b, x, 3), 0, 6), 6); }, {{"HardSigmoid", 1}}},
  {"recognise_hard_sigmoid", kRows, [](Builder& b, Value* x) { return div(b, clipped(b, add(b, x, 3), 0, 6), 5); }, {{"Add", 1}, {"Clip", 1}, {"Div", 1}}, true},
  {"recognise_sigmoid", kRows, [](Builder& b, Value* x) { return unary(b, "Reciprocal", add(b, unary(b, "Exp", unary(b, "Neg", x)), 1)); }, {{"Sigmoid", 1}}},
  {"recognise_leaky_relu", kRows, [](Builder& b, Value* x) { return b.op("Max", {mul(b, x, 0.1), x}); }, {{"LeakyRelu", 1}}},
  {"recognise_leaky_relu", kRows, [](Builder& b, Value* x) { return b.op("Max", {mul(b, x, 2), x}); }, {{"Mul", 1}, {"Max", 1}}, true},
  {"recognise_self_gating", kRows, [](Builder& b, Value* x) { return div(b, mul(b, x, clipped(b, add(b, x, 3), 0, 6)), 6); }, {{"HardSwish", 1}}},
  {"recognise_self_gating", kRows, [](Builder& b, Value* x) { return mul(b, unary(b, "HardSigmoid", x), x); }, {{"HardSwish", 1}}},
  {"recognise_self_gating", kRows, [](Builder& b, Value* x) { return mul(b, x, unary(b, "Sigmoid", mul(b, x, 1.702))); }, {{"Swish", 1}}},
  {"recognise_self_gating", kRows, [](Builder& b, Value* x) { return mul(b, x, unary(b, "Tanh", unary(b, "Softplus", x))); }, {{"Mish", 1}}},
  {"recognise_self_gating", kRows, [](Builder& b, Value* x) { return gelu_by(b, x, "Erf", div(b, x, std::sqrt(2))); }, {{"Gelu", 1}}},
  {"recognise_self_gating", kRows, [](Builder& b, Value* x) {
     return gelu_by(b, x, "Tanh", mul(b, add(b, x, mul(b, with_number(b, "Pow", x, 3), 0.044715)), 0.7978845608)); }, {{"GeluTanh", 1}}},
  {"recognise_self_gating", kRows, [](Builder& b, Value* x) { return gelu_by(b, x, "Erf", div(b, x, 1.4)); }, {{"Div", 1}, {"Erf", 1}, {"Add", 1}, {"Mul", 2}}, true},
  {"recognise_self_gating", kRows, [](Builder& b, Value* x) { return mul(b, x, unary(b, "Sigmoid", add(b, x, 1))); }, {{"Add", 1}, {"Sigmoid", 1}, {"Mul", 1}}, true},

  {"fold_into_layer_norm", kCube, [](Builder& b, Value* x) {
     Value* d = sub(b, x, mean(b, x));
     return normalise(b, div(b, d, unary(b, "Sqrt", variance(b, d))), {6}); }, {{"LayerNorm", 1}}},
  {"recognise_layer_norm", kRows, [](Builder& b, Value* x) { return mul(b, unary(b, "Rsqrt", variance(b, x)), x); }, {{"LayerNorm", 1}}},
  {"recognise_layer_norm", kRows, [](Builder& b, Value* x) { return div(b, x, unary(b, "Sqrt", variance(b, x, 0))); },
   {{"Mul", 1}, {"ReduceMean", 1}, {"Add", 1}, {"Sqrt", 1}, {"Div", 1}}, true},
  {"recognise_expanded_layer_norm", kRows, [](Builder& b, Value* x) {
     Value* k = mul(b, unary(b, "Rsqrt", variance(b, sub(b, x, mean(b, x)))), weights(b, {6}));
     return add(b, mul(b, x, k), sub(b, weights(b, {6}, 2), mul(b, mean(b, x), k))); }, {{"LayerNorm", 1}}},
  {"recognise_expanded_layer_norm", kRows, [](Builder& b, Value* x) {
     Value* spread = unary(b, "Relu", sub(b, mean(b, mul(b, x, x)), with_number(b, "Pow", mean(b, x), 2)));
     Value* k = unary(b, "Rsqrt", add(b, spread, 1e-3));
     return add(b, mul(b, x, k), mul(b, unary(b, "Neg", mean(b, x)), k)); }, {{"LayerNorm", 1}}},
  {"recognise_softmax", kRows, [](Builder& b, Value* x) {
     Value* e = unary(b, "Exp", sub(b, x, reduce(b, "ReduceMax", x, {1}, true)));
     return div(b, e, reduce(b, "ReduceSum", e, {-1}, true)); }, {{"Softmax", 1}}},

  {"fold_into_weights", kImage, [](Builder& b, Value* x) { return normalise(b, sub(b, conv(b, x), 1), {4, 1, 1}); }, {{"Conv", 1}}},
  {"fold_into_weights", kNhwc, [](Builder& b, Value* x) { return normalise(b, unsqueeze(b, nhwc_conv(b, x), {1}), {4}); },
   {{"Conv", 1}, {"Transpose", 2}, {"Unsqueeze", 1}}},
  {"fold_into_weights", kImage, [](Builder& b, Value* x) {
     return normalise(b, b.op("ConvTranspose", {x, weights(b, {3, 2, 2, 2})}, {{"groups", 3}}), {6, 1, 1}); }, {{"ConvTranspose", 1}}},
  {"fold_into_weights", kCube, [](Builder& b, Value* x) {
     return normalise(b, div(b, add(b, b.op("MatMul", {x, weights(b, {6, 4})}), weights(b, {4})), 3), {4}); }, {{"MatMul", 1}, {"Add", 1}}},
  {"fold_into_weights", kImage, [](Builder& b, Value* x) { return mul(b, conv(b, x), weights(b, {4})); }, {{"Conv", 1}, {"Mul", 1}}, true},
  {"fold_into_weights", kImage, [](Builder& b, Value* x) { return div(b, conv(b, x), 0.0); }, {{"Conv", 1}, {"Div", 1}}, true},
  {"fold_into_weights", kImage, [](Builder& b, Value* x) {
     Value* y = conv(b, x);
     return sub(b, mul(b, y, 3), y); }, {{"Conv", 1}, {"Mul", 1}, {"Sub", 1}}, true},
  {"fold_pad_into_conv", kNhwc, [](Builder& b, Value* x) { return nhwc_conv(b, pad(b, x, {0, 1, 0, 0, 0, 2, 1, 0})); }, {{"Conv", 1}, {"Transpose", 2}}},
  {"fold_pad_into_conv", kImage, [](Builder& b, Value* x) { return conv(b, pad(b, x, {0, 0, 1, 1, 0, 0, 1, 1}, 0.5)); }, {{"Conv", 1}, {"Pad", 1}}, true},
  {"fold_pad_into_conv", kImage, [](Builder& b, Value* x) { return conv(b, pad(b, x, {0, 0, -1, 1, 0, 0, 1, 1})); }, {{"Conv", 1}, {"Pad", 1}}, true},
};
// clang-format on

std::vector<Tensor> with_specials(std::vector<Tensor> inputs) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  inputs[0].set(0, std::nan(""));
  inputs[0].set(inputs[0].count() / 2, kInfinity);
  inputs[0].set(inputs[0].count() - 1, -kInfinity);
  return inputs;
}

TEST(Cleanup, RewritesFireOnTheirPatternsAloneAndKeepResults) {
  for (const Case& test : kCases) {
    SCOPED_TRACE(fmt::format("case {}: {}", &test - kCases, test.rewrite));
    const Optimized model(
        make_model({test.input}, [&](Builder& b, const Values& x) { return Values{test.body(b, x[0])}; }));
    EXPECT_EQ(model.fired.at(test.rewrite) == 0, test.misses);
    EXPECT_EQ(model.ops, test.left);
    EXPECT_TRUE(model.agrees());
    EXPECT_TRUE(model.agrees_on(with_specials(inputs_for(model.before, 3, 3))));
  }
}

Model named_layer() {
  return make_model({kImage}, [](Builder& b, const Values& x) {
    b.sources = {"conv"};
    Value* y = conv(b, x[0]);
    b.sources = {"norm"};
    return Values{normalise(b, y, {4, 1, 1})};
  });
}

TEST(Driver, KeepsSourcesThroughRewrites) {
  EXPECT_EQ(Optimized(named_layer()).only("Conv").sources, (std::vector<std::string>{"conv", "norm"}));
}

TEST(Driver, StopsAfterTheGivenNumberOfRewrites) {
  for (const int limit : {0, 1, 2}) {
    Model model = named_layer();
    EXPECT_EQ(optimize(model, limit).at("fold_into_weights"), limit);
    const std::vector<Tensor> inputs = inputs_for(model, 1, 2);
    EXPECT_TRUE(are_close(run(model, inputs), run(named_layer(), inputs)));
  }
}

TEST(Driver, SettlesALongChain) {
  const Optimized model(make_model({kCube}, [](Builder& b, const Values& inputs) {
    Value* x = inputs[0];
    for (int i = 0; i < 2000; ++i)
      x = reshape(b, swap_axes(b, mul(b, x, 1.0), 0, 1), shape_of(b, swap_axes(b, x, 0, 1)));
    return Values{unary(b, "Exp", x)};
  }));
  EXPECT_EQ(model.ops, (OpCounts{{"Exp", 1}}));
}

}  // namespace
}  // namespace treadle::core::test
