#include <cmath>
#include <random>
#include <utility>

#include "api/access.h"
#include "ops/attention.h"
#include "ops/checks.h"
#include "ops/compose.h"
#include "ops/group_norm.h"
#include "ops/recurrent.h"
#include "ragged/batching.h"
#include "support/models.h"

namespace treadle::core::test {
namespace {

using Call = std::vector<treadle::Tensor>;
using Body = Value* (*)(Builder&, Value*);

const Dim kRows = Dim::symbol("N");
const Type kImages(DType::f32, {kRows, 4, Dim::symbol("H"), Dim::symbol("W")});
const Type kSeries(DType::f32, {kRows, Dim::symbol("T"), 4});

Value* weights(Builder& b, const Shape& shape) { return b.constant(random_tensor(shape, shape.count())); }
Value* dense(Builder& b, Value* x) { return add(b, b.op("MatMul", {x, weights(b, {4, 4})}), 1.0); }
// Its bias leaves something other than zeros in the padding.
Value* conv(Builder& b, Value* x, const Attrs& attrs = {{"pads", Ints{1, 1, 1, 1}}}) {
  return b.op("Conv", {x, weights(b, {4, 4, 3, 3}), weights(b, {4})}, attrs);
}
Value* pool(Builder& b, std::string_view op, Value* x, Attrs attrs) {
  return b.op(op, {conv(b, x)}, attrs.set({"size", Ints{3, 3}}).set({"strides", Ints{2, 2}}));
}
Node& lstm(Builder& b, Value* x, Value* lengths = nullptr) {
  const Cell cell{.direction = Cell::Direction::both};
  Values inputs{swap_axes(b, x, 0, 1), weights(b, {2, 8, 4}), weights(b, {2, 8, 2}), nullptr, lengths};
  return b.node("LSTM", inputs, cell.attrs());
}
Value* heads(Builder& b, Value* x) { return swap_axes(b, split_axis(b, dense(b, x), 2, {b.ints({2, 2})}), 1, 2); }

struct Case {
  const char* name;
  const Type& input;
  Body body;
  // Words of the reason why the end of it runs row by row.
  const char* reason = nullptr;
};

// clang-format off
const Case kCases[] = {
  {"convolutions", kImages, [](Builder& b, Value* x) { return conv(b, conv(b, conv(b, x), {{"strides", Ints{2, 1}}, {"pads", Ints{0, 2, 2, 0}}})); }},
  {"same_padding", kImages, [](Builder& b, Value* x) { return conv(b, conv(b, x), {{"strides", Ints{1, 2}}, {"padding", "same_upper"}}); }},
  {"transposed", kImages, [](Builder& b, Value* x) { return b.op("ConvTranspose", {conv(b, x), weights(b, {4, 2, 3, 3})}, {{"strides", Ints{2, 2}}}); }},
  {"max_pool", kImages, [](Builder& b, Value* x) { return pool(b, "MaxPool", x, {{"ceil_mode", true}}); }},
  {"average_pool", kImages, [](Builder& b, Value* x) { return pool(b, "AveragePool", x, {{"pads", Ints{1, 1, 1, 1}}}); }},
  {"squeeze_excite", kImages, [](Builder& b, Value* x) { return mul(b, x, reduce(b, "ReduceMean", conv(b, x), {2, 3}, true)); }},
  {"group_norm", kImages, [](Builder& b, Value* x) { return b.op(op::GroupNorm, {conv(b, x)}, {{"groups", 2}}); }},
  {"upsampling", kImages, [](Builder& b, Value* x) {
     return conv(b, b.op("Resize", {conv(b, x), b.constant(floats({4}, {1, 1, 2, 2}))})); }},
  {"merged_pixels", kImages, [](Builder& b, Value* x) { return b.op("Softmax", {merge_axes(b, conv(b, x), 2)}); }},
  {"pad_and_slice", kImages, [](Builder& b, Value* x) {
     return slice(b, b.op("Pad", {conv(b, x), b.ints({0, 0, 1, 0, 0, 0, 2, 3}), b.scalar(DType::f32, 7)}), 3, 1, -1, 2); }},
  {"recurrence", kSeries, [](Builder& b, Value* x) { return lstm(b, x).output(0); }},
  {"last_state", kSeries, [](Builder& b, Value* x) { return lstm(b, x).output(1); }},
  {"given_lengths", kSeries, [](Builder& b, Value* x) {
     Value* lengths = reduce(b, "ReduceSum", cast(b, b.op("Less", {element(b, x, 2, 0), b.scalar(DType::f32, 0)}), DType::i32), {1}, false);
     return lstm(b, x, checked_lengths(b, lengths, axis_size(b, x, 1))).output(0); }},
  {"last_step", kSeries, [](Builder& b, Value* x) { return element(b, dense(b, x), 1, -1); }},
  {"merged_rows", kSeries, [](Builder& b, Value* x) { return reshape(b, dense(b, merge_axes(b, x, 0)), shape_of(b, x)); }},
  {"positions", kSeries, [](Builder& b, Value* x) {
     return dense(b, add(b, x, slice_between(b, weights(b, {64, 4}), 0, b.integer(0), axis_size(b, x, 1)))); }},
  {"spelled_attention", kSeries, [](Builder& b, Value* x) {
     Value* h = heads(b, x);
     return b.op("MatMul", {b.op("Softmax", {b.op("MatMul", {h, swap_axes(b, h, 2, 3)})}), h}); }},
  {"attention", kSeries, [](Builder& b, Value* x) { Value* h = heads(b, x); return Attention{}.add(b, {h, h, h}); }},
  {"causal_attention", kSeries, [](Builder& b, Value* x) { Value* h = heads(b, x); return Attention{.causal = true}.add(b, {h, h, h}); }},

  {"reversal", kSeries, [](Builder& b, Value* x) { return dense(b, reverse(b, dense(b, x), 1)); }, "no padding along axis 1"},
  {"length_as_data", kSeries, [](Builder& b, Value* x) { return mul(b, dense(b, x), cast(b, axis_size(b, x, 1), DType::f32)); }, "computes with a size"},
  {"across_everything", kSeries, [](Builder& b, Value* x) { return b.op("Softmax", {reshape(b, dense(b, x), Ints{-1})}); }, "mixes the rows"},
  {"found_elements", kImages, [](Builder& b, Value* x) { return b.op("NonZero", {b.op("Less", {conv(b, x), b.scalar(DType::f32, 0)})}); }, "known only when it runs"},
};
// clang-format on

Model model_of(const Type& input, Body body) {
  return make_model({input}, [&](Builder& b, const Values& x) { return Values{body(b, x[0])}; });
}

std::vector<Call> random_calls(const Type& type, int count) {
  std::mt19937 random(count);
  std::vector<Call> calls;
  for (int i = 0; i < count; ++i) {
    Shape shape;
    for (const Dim& size : type.dims())
      shape.push_back(size.is_constant() ? size.value()
                                         : static_cast<int64_t>(size == kRows ? 1 + random() % 2 : 3 + random() % 6));
    calls.push_back({api::to_public(random_tensor(shape, i))});
  }
  return calls;
}

// Returns how many times as many kernels the separate calls ran.
double expect_as_alone(const treadle::Engine& engine, const std::vector<Call>& calls, size_t first = 0) {
  treadle::Context context = engine.context();
  int polls = 0;
  context.cancel_when([&] { return ++polls < 0; });
  const std::vector<Call> results = context.run_many(calls);
  const int together = std::exchange(polls, 0);
  for (size_t i = first; i < calls.size(); ++i)
    EXPECT_TRUE(is_close(api::host_view(results[i][0]), api::host_view(context.run(calls[i])[0]))) << "call " << i;
  return static_cast<double>(polls) / together;
}

class RunMany : public testing::TestWithParam<Case> {};

TEST_P(RunMany, EqualsSeparateCallsAndKeepsNaNInItsRow) {
  const Case& c = GetParam();
  const ragged::Analysis analysis = ragged::batch_unequal_sizes(model_of(c.input, c.body));
  ASSERT_TRUE(analysis.split) << testing::PrintToString(analysis.reasons);
  ASSERT_EQ(analysis.reasons.size(), c.reason ? 1 : 0) << testing::PrintToString(analysis.reasons);
  EXPECT_TRUE(!c.reason || analysis.reasons[0].find(c.reason) != std::string::npos) << analysis.reasons[0];

  std::vector<Call> calls = random_calls(c.input, 60);
  std::ranges::fill(calls[0][0].values<float>(), NAN);
  for (const Device device : {Device::reference, Device::automatic}) {
    const treadle::Engine engine = api::make_engine(model_of(c.input, c.body), {.device = device, .threads = 1});
    const double saving = expect_as_alone(engine, calls, 1);
    EXPECT_TRUE(c.reason || saving > 1) << "the batches fell back to separate calls";
  }
}

INSTANTIATE_TEST_SUITE_P(, RunMany, testing::ValuesIn(kCases), [](const auto& info) { return info.param.name; });

TEST(RunManyErrors, OneBadCallFailsAloneAndAnEmptyOneRuns) {
  const Model model = model_of(kImages, [](Builder& b, Value* x) { return conv(b, x, {}); });
  const treadle::Engine engine = api::make_engine(model.clone(), {.device = Device::cpu, .threads = 1});
  std::vector<Call> calls = random_calls(kImages, 8);
  calls[2] = {treadle::Tensor(DType::f32, {1, 4, 5, 1})};
  calls[4] = {treadle::Tensor(DType::f32, {0, 4, 5, 5})};
  calls[5] = {};
  std::vector<std::string> errors;
  const std::vector<Call> results = engine.context().run_many(calls, &errors);
  for (size_t i = 0; i < calls.size(); ++i) {
    EXPECT_EQ(errors[i].empty(), i != 2 && i != 5) << errors[i];
    EXPECT_EQ(results[i].size(), errors[i].empty() ? 1 : 0);
  }
  EXPECT_TRUE(error_of([&] { engine.context().run_many(calls); }).starts_with("call 2: "));
}

}  // namespace
}  // namespace treadle::core::test
