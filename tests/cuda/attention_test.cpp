#include "ops/attention.h"

#include <cmath>

#include "cuda/gpu_test.h"
#include "ops/compose.h"
#include "passes/optimize.h"

namespace treadle::core::test {
namespace {

using enum Attention::Empty;

enum class Extra : uint8_t { none, key_bias, full_bias, key_mask, full_mask, lengths };

struct Case {
  Attention attention;
  int64_t heads, groups, head, value_head;
  Extra extra = Extra::none;
  double padding_bias = 0;  // unless 0, a key_bias or a key_mask changes nothing before the padding but for one key
};

const Case kCases[] = {
    {{.scale = 0.125}, 3, 3, 64, 64},
    {{.scale = 0.3, .causal = true, .empty = zeros}, 4, 2, 16, 16},
    {{.scale = 0.1, .causal = true, .window = 70, .guard = true}, 2, 1, 128, 128, Extra::key_mask},
    {{.scale = 0.2, .softcap = 2}, 2, 2, 40, 24, Extra::key_bias},
    {{.scale = -0.1}, 2, 2, 256, 256, Extra::full_bias},
    {{.scale = 0.2, .empty = mean}, 2, 2, 26, 26, Extra::full_mask},
    {{.scale = 0.1, .empty = mean}, 2, 2, 80, 80, Extra::lengths},
    {{.scale = 0.125, .guard = true}, 2, 2, 64, 64, Extra::key_mask, -1},
    {{.scale = 0.125}, 2, 2, 64, 64, Extra::key_bias, -3e38},
    {{.scale = 0.2, .causal = true, .empty = zeros}, 2, 1, 32, 32, Extra::key_bias, -4},
    {{.scale = 0.2, .causal = true, .empty = mean}, 2, 2, 64, 64, Extra::key_mask, -1},
    {{.scale = 0.1, .empty = mean}, 1, 1, 8, 200, Extra::key_mask},
};

struct Sizes {
  int64_t batch, queries, keys;
};

// Operands are [batch, steps, heads, size], as projections leave them.
Model model_of(const Case& of) {
  const Dim batch = Dim::symbol(), queries = Dim::symbol(), keys = Dim::symbol();
  std::vector<Type> types{Type(DType::f32, {batch, queries, of.heads, of.head}),
                          Type(DType::f32, {batch, keys, of.groups, of.head}),
                          Type(DType::f32, {batch, keys, of.groups, of.value_head})};
  const DType dtype = of.extra == Extra::key_bias || of.extra == Extra::full_bias ? DType::f32 : DType::boolean;
  if (of.extra == Extra::key_bias || of.extra == Extra::key_mask) types.push_back(Type(dtype, {batch, 1, 1, keys}));
  if (of.extra == Extra::full_bias || of.extra == Extra::full_mask)
    types.push_back(Type(dtype, {1, of.heads, queries, keys}));
  if (of.extra == Extra::lengths) types.push_back(Type(DType::i64, {batch}));
  return make_model(types, [&](Builder& b, const Values& in) -> Values {
    Values inputs(Attention::kLengths + 1);
    for (int i = 0; i < 3; ++i) inputs[i] = swap_axes(b, in[i], 1, 2);
    const int place = of.extra == Extra::lengths ? Attention::kLengths
                      : dtype == DType::f32      ? Attention::kBias
                                                 : Attention::kMask;
    if (of.extra != Extra::none) inputs[place] = in[3];
    return {swap_axes(b, of.attention.add(b, inputs), 1, 2)};
  });
}

std::vector<Tensor> inputs_of(const Case& of, const Sizes& sizes) {
  const auto [batch, queries, keys] = sizes;
  std::vector<Tensor> inputs{random_tensor({batch, queries, of.heads, of.head}, 1, DType::f32, 2),
                             random_tensor({batch, keys, of.groups, of.head}, 2, DType::f32, 2),
                             random_tensor({batch, keys, of.groups, of.value_head}, 3)};
  if (of.extra == Extra::full_bias) inputs.push_back(random_tensor({1, of.heads, queries, keys}, 4));
  if (of.extra == Extra::full_mask) {
    inputs.push_back(random_tensor({1, of.heads, queries, keys}, 4, DType::boolean));
    for (int64_t key = 0; key < keys; ++key) inputs.back().set(key, 0);
  }
  if (of.extra == Extra::key_bias || of.extra == Extra::key_mask) {
    // The first row is all padding, and the others are padded from their middle on.
    const bool is_bias = of.extra == Extra::key_bias;
    const Tensor padding = random_tensor({batch, 1, 1, keys}, 4, is_bias ? DType::f32 : DType::boolean);
    for (int64_t i = 0; i < padding.count(); ++i) {
      if (of.padding_bias != 0) {
        // By row: all padding, none, one key in the middle, and a tail.
        const int64_t row = (i / keys + keys) % 4, key = i % keys;
        const bool pads = row == 0 || (row == 2 && key == keys / 2) || (row == 3 && key > keys * 5 / 8);
        padding.set(i, is_bias ? (pads ? of.padding_bias : 0) : (pads ? 0 : 1));
      } else if ((i < keys && batch > 1) || i % keys > keys / 2) {
        padding.set(i, is_bias ? -3e38 : 0);
      }
    }
    inputs.push_back(padding);
  }
  if (of.extra == Extra::lengths) {
    Ints lengths(batch);
    for (int64_t row = 0; row < batch; ++row) lengths[row] = (row * 37 + keys / 2) % (keys + 1);
    for (const int input : {1, 2}) {
      const int64_t width = inputs[input].shape.count(2, 4);
      for (int64_t i = 0; i < inputs[input].count(); ++i) {
        const int64_t length = lengths[i / width / keys];
        if (length > 0 && i / width % keys >= length) inputs[input].set(i, NAN);
      }
    }
    inputs.push_back(integers({batch}, lengths));
  }
  return inputs;
}

class AttentionTest : public GpuTest, public testing::WithParamInterface<std::tuple<Precision, size_t>> {};

TEST_P(AttentionTest, MatchesTheReference) {
  const auto [precision, index] = GetParam();
  const Case& of = kCases[index];
  std::vector<std::vector<Tensor>> input_sets;
  for (const Sizes& sizes :
       {Sizes{2, 70, 75}, {1, 130, 450}, {3, 1, 33}, {1, 3, 1700}, {2, 9, 1}, {2, 5, 0}, {34, 130, 9}, {4, 20, 400}})
    input_sets.push_back(inputs_of(of, sizes));
  EXPECT_TRUE(matches_reference(model_of(of), input_sets, Device::cuda, {.precision = precision}));
}

INSTANTIATE_TEST_SUITE_P(Cuda, AttentionTest,
                         testing::Combine(testing::Values(Precision::fp32, Precision::tf32, Precision::fp16,
                                                          Precision::bf16),
                                          testing::Range(size_t{0}, std::size(kCases))));

// A transformer layer from x [batch, steps, width], with its norm before or after.
Model layer_of(int64_t width, bool norm_first) {
  const Dim steps = Dim::symbol();
  return make_model({Type(DType::f32, {Dim::symbol(), steps, width})}, [&](Builder& b, const Values& in) -> Values {
    uint64_t seed = 0;
    const auto constant = [&](const Shape& shape, double scale) {
      return b.constant(random_tensor(shape, ++seed, DType::f32, scale));
    };
    const auto dense = [&](Value* x, int64_t columns) {
      const int64_t depth = x->dims().back().value();
      return add(b, b.op("MatMul", {x, constant({depth, columns}, std::sqrt(3.0 / static_cast<double>(depth)))}),
                 constant({columns}, 1));
    };
    const auto norm = [&](Value* x, bool rms) {
      return b.op("LayerNorm", {x, constant({width}, 1), constant({width}, 1)}, {{"rms", rms}});
    };
    const auto heads = [&](Value* x) {
      return swap_axes(b, split_axis(b, dense(x, width), 2, {b.integer(-1), b.integer(32)}), 1, 2);
    };
    Value* angles = mul(b, cast(b, unsqueeze(b, iota(b, axis_size(b, in[0], 1)), {1}), DType::f32), constant({32}, 1));
    const auto rotated = [&](Value* x) {
      return b.op(op::Rotary, {x, b.op("Cos", {angles}), b.op("Sin", {angles})}, {{"interleaved", norm_first}});
    };
    Value* x = norm_first ? norm(in[0], false) : in[0];
    Value* mixed =
        Attention{.scale = 0.2, .causal = norm_first}.add(b, {rotated(heads(x)), rotated(heads(x)), heads(x)});
    x = add(b, in[0], dense(merge_axes(b, swap_axes(b, mixed, 1, 2), 2), width));
    if (!norm_first) x = norm(x, false);
    return {add(b, x, dense(b.op("Gelu", {dense(norm_first ? norm(x, true) : x, 4 * width + 8)}), width))};
  });
}

class TransformerTest : public GpuTest {};

TEST_F(TransformerTest, ALayerMatchesTheReferenceForFewRowsAndMany) {
  for (const auto& [width, norm_first] : {std::pair{160, true}, {96, false}, {1088, true}}) {
    std::vector<std::vector<Tensor>> input_sets;
    for (const auto& [batch, steps] : {std::pair{1, 1}, {3, 3}, {1, 16}, {1, 17}, {3, width < 200 ? 90 : 0}})
      input_sets.push_back({random_tensor({batch, steps, width}, 1)});
    Model layer = layer_of(width, norm_first);
    optimize(layer);
    for (const Precision precision : {Precision::fp32, Precision::fp16})
      EXPECT_TRUE(matches_reference(layer, input_sets, Device::cuda, {.precision = precision}));
  }
}

TEST(CudaAttention, ALayerHasOneProjectionAndNoCopies) {
  Model layer = layer_of(160, true);
  optimize(layer);
  const Compiled compiled = compile_for(90, layer, Precision::fp16);
  EXPECT_EQ(compiled.ops.at("FusedAttention"), 1);
  EXPECT_EQ(compiled.ops.at("NormedDense"), 2);
  EXPECT_EQ(compiled.ops.at("Dense"), 2);
  for (const char* copy : {"Transpose", "Slice", "Concat"}) EXPECT_FALSE(compiled.ops.contains(copy)) << copy;
  EXPECT_TRUE(compiled.host_ops.empty());
}

TEST(CudaAttention, CompilesForOlderGpus) {
  EXPECT_TRUE(compile_for(75, model_of(kCases[2]), Precision::fp16).host_ops.empty());
  EXPECT_TRUE(compile_for(87, model_of(kCases[3]), Precision::tf32).host_ops.empty());
  EXPECT_TRUE(compile_for(75, model_of(kCases[6]), Precision::fp32).host_ops.empty());
}

}  // namespace
}  // namespace treadle::core::test
