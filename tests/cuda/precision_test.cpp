// Which tensors the precision pass narrows. Nothing is compiled or run.

#include "lower/precision.h"

#include <gmock/gmock.h>

#include "cuda/backend.h"
#include "ops/compose.h"
#include "ops/control_flow.h"
#include "support/models.h"

namespace treadle::core::test {
namespace {

using enum DType;
using testing::ElementsAre;
using Body = std::function<Values(Builder&, Value*)>;

constexpr int kWidth = 64;

Value* dense(Builder& b, Value* x) {
  return b.op("MatMul", {x, b.constant(random_tensor({kWidth, kWidth}, 1, x->dtype()))});
}

Model model_of(const Body& body, DType dtype = f32) {
  return make_model({Type(dtype, {Dim::symbol(), kWidth})}, [&](Builder& b, const Values& x) { return body(b, x[0]); });
}

Model lowered(const Body& body, Precision precision = Precision::fp16, DType dtype = f32) {
  Model model = model_of(body, dtype);
  cuda::make_backend(cuda::Gpu::described(90), {.precision = precision})->lower(*model.graph);
  return model;
}

// The dtype that each node of this op writes.
std::vector<DType> written_by(const Model& model, std::string_view op) {
  std::vector<DType> dtypes;
  for (const Node* node : model.graph->nodes()) {
    if (node->is(OpHandle(op))) dtypes.push_back(node->output()->dtype());
  }
  return dtypes;
}

Values two_layers(Builder& b, Value* x) { return {dense(b, reverse(b, dense(b, x), 0))}; }

TEST(CudaPrecision, NarrowsBetweenGemmsAndKeepsThePorts) {
  for (const auto& [precision, narrow] :
       {std::pair{Precision::fp16, f16}, {Precision::bf16, bf16}, {Precision::tf32, f32}}) {
    const Model model = lowered(two_layers, precision);
    EXPECT_THAT(written_by(model, "Dense"), ElementsAre(narrow, f32));
    EXPECT_THAT(written_by(model, "Slice"), ElementsAre(narrow));
    EXPECT_EQ(model.graph->param(0)->dtype(), f32);
    EXPECT_EQ(model.graph->results()[0]->producer()->op().name, "Dense");
  }
}

TEST(CudaPrecision, AModelStoredInFloat16FollowsTheFlag) {
  EXPECT_THAT(written_by(lowered(two_layers, Precision::fp32, f16), "Dense"), ElementsAre(f32, f32));
  const Model narrow = lowered(two_layers, Precision::fp16, f16);
  EXPECT_THAT(count_ops(*narrow.graph), testing::Not(testing::Contains(testing::Key("Elementwise"))));
  EXPECT_THAT(written_by(narrow, "Dense"), ElementsAre(f16, f16));
}

TEST(CudaPrecision, CastsJoinTheElementwiseGroupBetweenGemms) {
  const Model model = lowered(
      [](Builder& b, Value* x) {
        Value* hidden = dense(b, x);
        return Values{dense(b, mul(b, hidden, b.op("Sin", {hidden})))};
      },
      Precision::fp16, f16);
  EXPECT_THAT(written_by(model, "Elementwise"), ElementsAre(f16));
}

TEST(CudaPrecision, NormsAndTheirSquaresStayFloat32) {
  const Model model = lowered([](Builder& b, Value* x) {
    Value* hidden = b.op("Softmax", {dense(b, x)});
    return Values{dense(b, reduce(b, "ReduceMean", mul(b, hidden, hidden), {0}, true))};
  });
  EXPECT_THAT(written_by(model, "Dense"), ElementsAre(f32, f32));
  EXPECT_THAT(written_by(model, "Softmax"), ElementsAre(f32));
  EXPECT_THAT(written_by(model, "ReduceMean"), ElementsAre(f32));
}

TEST(CudaPrecision, ASoftmaxBetweenGemmsConvertsForItself) {
  const auto attention = [](Builder& b, Value* x) {
    Value* scores = b.op("MatMul", {x, transpose(b, x, {1, 0})});
    return Values{b.op("MatMul", {b.op("Softmax", {scores}), x})};
  };
  const Model model = lowered(attention, Precision::fp16, f16);
  EXPECT_THAT(written_by(model, "Softmax"), ElementsAre(f16));
  EXPECT_THAT(written_by(model, "Elementwise"), ElementsAre());
}

TEST(CudaPrecision, NothingThatReachesAnIntegerCastIsNarrowed) {
  const Model model = lowered([](Builder& b, Value* x) { return Values{cast(b, two_layers(b, x)[0], i64)}; });
  EXPECT_THAT(written_by(model, "Dense"), ElementsAre(f32, f32));
  EXPECT_THAT(written_by(model, "Elementwise"), ElementsAre(i64));
}

TEST(CudaPrecision, ScoresAreFloat32ButTheNetworkBeforeThemIsNarrow) {
  const Model model = lowered(
      [](Builder& b, Value* x) { return Values{gather(b, x, b.op("ArgMax", two_layers(b, x), {{"axis", 1}}), 1)}; });
  EXPECT_THAT(written_by(model, "Dense"), ElementsAre(f16, f32));
}

TEST(CudaPrecision, ALoopConditionIsTracedThroughCarriedValues) {
  Value *steers = nullptr, *rides = nullptr;
  const Model model = model_of([&](Builder& b, Value* x) {
    steers = dense(b, x);
    rides = dense(b, x);
    // The condition reads the first carried value, which takes over from the second.
    const auto body = [](Builder& inner, const LoopArguments& in) {
      Value* top = inner.op("ReduceMax", {in.carried[0]});
      return LoopResults{inner.op("Less", {top, inner.scalar(f32, 9)}), {in.carried[1], in.carried[1], in.carried[2]}};
    };
    return build_loop(b, {.count = b.integer(5), .carried = {x, steers, rides}}, body).outputs();
  });
  const auto exact = lower::find_exact_values(*model.graph);
  EXPECT_TRUE(exact.contains(steers));
  EXPECT_FALSE(exact.contains(rides));
}

}  // namespace
}  // namespace treadle::core::test
