#include <gmock/gmock.h>

#include "ops/control_flow.h"
#include "runtime/arena.h"
#include "runtime/engine.h"
#include "runtime/mirror_backend.h"
#include "support/models.h"

namespace treadle::core::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Tensors = std::vector<Tensor>;

Type series() { return {DType::f32, {Dim::symbol("T")}}; }
Type scalar(DType dtype) { return {dtype, {}}; }
Tensor number(int64_t value, DType dtype = DType::i64) { return integers({}, {value}, dtype); }
Tensor vector(const std::vector<double>& values) { return floats({std::ssize(values)}, values); }

struct Example {
  Tensors inputs, outputs;
};

// On the reference, the CPU and a device; twice over through one Context, so that sizes both change and recur.
void expect_results(const Model& model, const std::vector<Example>& examples) {
  std::unique_ptr<Backend> backends[] = {make_backend(Device::reference), make_backend(Device::cpu),
                                         std::make_unique<MirrorBackend>()};
  for (auto& backend : backends) {
    const Engine engine(model.clone(), std::move(backend));
    Context context(engine);
    for (size_t i = 0; i < 2 * examples.size(); ++i) {
      const Example& example = examples[i % examples.size()];
      Tensors outputs;
      for (const View& view : context.run(std::vector<View>(example.inputs.begin(), example.inputs.end())))
        outputs.push_back(Tensor::copy_of(view));
      EXPECT_TRUE(are_close(outputs, example.outputs)) << "back end " << &backend - backends << ", run " << i;
    }
  }
}

TEST(Segments, SizesThatDependOnDataFlowOn) {
  const Model model = make_model({series()}, [](Builder& b, const Values& x) {
    Value* doubled = b.op("Add", {x[0], x[0]});
    Value* found = b.op("Reshape", {b.op("NonZero", {x[0]}), b.ints({-1})});
    Value* kept = b.op("Gather", {doubled, found}, {{"axis", 0}});
    return Values{kept, b.op("Shape", {kept}), b.op("Concat", {kept, doubled}, {{"axis", 0}})};
  });
  expect_results(model, {{{vector({0, 3, 4})}, {vector({6, 8}), integers({1}, {2}), vector({6, 8, 0, 6, 8})}},
                         {{vector({0})}, {vector({}), integers({1}, {0}), vector({0})}},
                         {{vector({})}, {vector({}), integers({1}, {0}), vector({})}}});
}

TEST(Segments, AnOpWithoutADeviceKernelRunsOnTheHostAndIsReported) {
  const Model model = make_model({series()}, [](Builder& b, const Values& x) {
    Value* length = b.op("Cast", {b.op("Shape", {x[0]})}, {{"to", DType::f32}});
    return Values{b.op("Add", {b.op("Sin", {b.op("Sub", {x[0], x[0]})}), length})};
  });
  expect_results(model, {{{vector({5, 6})}, {vector({2, 2})}}, {{vector({1})}, {vector({1})}}});
  EXPECT_EQ(Engine(model.clone(), std::make_unique<MirrorBackend>()).host_ops(),
            (std::map<std::string, int>{{"Sin", 1}}));
}

TEST(If, BranchesMayDifferInRank) {
  const Model model = make_model({series(), scalar(DType::boolean)}, [](Builder& b, const Values& x) {
    const Values chosen = build_if(
        b, x[1], [&](Builder&) { return Values{x[0]}; },
        [&](Builder& in) { return Values{in.op("Unsqueeze", {x[0], in.ints({0})})}; });
    return Values{b.op("Neg", {chosen[0]}), b.op("Shape", {chosen[0]})};
  });
  expect_results(model,
                 {{{vector({1, 2}), number(1, DType::boolean)}, {vector({-1, -2}), integers({1}, {2})}},
                  {{vector({1, 2}), number(0, DType::boolean)}, {floats({1, 2}, {-1, -2}), integers({2}, {1, 2})}}});
}

TEST(If, ABranchThatCannotFitIsAnErrorOnlyWhenTaken) {
  const Model model = make_model({{DType::f32, {2}}, scalar(DType::boolean)}, [](Builder& b, const Values& x) {
    return build_if(
        b, x[1], [&](Builder& in) { return Values{in.op("Squeeze", {x[0], in.ints({0})})}; },
        [&](Builder&) { return Values{x[0]}; });
  });
  expect_results(model, {{{vector({1, 2}), number(0, DType::boolean)}, {vector({1, 2})}}});
  EXPECT_THAT(error_of([&] { run(model, {vector({1, 2}), number(1, DType::boolean)}); }), HasSubstr("Squeeze"));
}

TEST(Loop, SlicesAndStacksInBothDirectionsAndPadsToADeclaredLength) {
  const Model model = make_model({series(), scalar(DType::i64)}, [](Builder& b, const Values& x) {
    Value* length = b.op("Shape", {x[0]});
    const LoopPorts ports{.count = x[1],
                          .carried = {b.scalar(DType::f32, 0)},
                          .sliced = {{x[0], true}},
                          .stacked = {{length, true}, {length}, {nullptr, true}}};
    return build_loop(b, ports,
                      [](Builder& in, const LoopArguments& a) {
                        Value* sum = in.op("Add", {a.carried[0], a.sliced[0]});
                        return LoopResults{.carried = {sum}, .stacked = {sum, sum, sum}};
                      })
        .outputs();
  });
  expect_results(
      model, {{{vector({1, 2, 4}), number(2)}, {floats({}, {6}), vector({0, 6, 4}), vector({4, 6, 0}), vector({6, 4})}},
              {{vector({1, 2}), number(0)}, {floats({}, {0}), vector({0, 0}), vector({0, 0}), vector({})}}});
  EXPECT_THAT(error_of([&] { run(model, {vector({1}), number(2)}); }), HasSubstr("step 1 of a sequence of 1"));
}

TEST(Loop, CarriedValuesMaySwapAndGrowUntilTheDataSaysStop) {
  const Model model = make_model({series(), scalar(DType::f32)}, [](Builder& b, const Values& x) {
    return build_loop(b, {.carried = {x[0], b.constant(vector({1}))}},
                      [&](Builder& in, const LoopArguments& a) {
                        Value* joined = in.op("Concat", a.carried, {{"axis", 0}});
                        Value* sum = in.op("ReduceSum", {joined});
                        return LoopResults{in.op("Less", {sum, x[1]}), {a.carried[1], joined}, {sum}};
                      })
        .outputs();
  });
  expect_results(model,
                 {{{vector({2}), floats({}, {5})}, {vector({1, 2, 1}), vector({2, 1, 1, 2, 1}), vector({3, 4, 7})}},
                  {{vector({2, 9}), floats({}, {0})}, {vector({1}), vector({2, 9, 1}), vector({12})}}});
}

// Sums x * i over i < n, with the inner loop doing the multiplication.
Model nested_sum() {
  return make_model({series(), scalar(DType::i64)}, [](Builder& b, const Values& x) {
    return build_loop(b, {.count = x[1], .carried = {b.op("Sub", {x[0], x[0]})}},
                      [&](Builder& outer, const LoopArguments& a) {
                        const auto add = [&](Builder& in, const LoopArguments& c) {
                          return LoopResults{.carried = {in.op("Add", {c.carried[0], x[0]})}};
                        };
                        return LoopResults{
                            .carried = build_loop(outer, {.count = a.index, .carried = a.carried}, add).outputs()};
                      })
        .outputs();
  });
}

TEST(Loop, NestedLoopsCaptureOuterValues) {
  expect_results(nested_sum(),
                 {{{vector({1, 2}), number(4)}, {vector({6, 12})}}, {{vector({3}), number(-1)}, {vector({0})}}});
}

TEST(Loop, CountersStayOnTheHostAndIterationsAreReplayed) {
  auto owned = std::make_unique<MirrorBackend>();
  const MirrorBackend& backend = *owned;
  const Engine engine(nested_sum(), std::move(owned));
  const Tensors inputs = {vector({1, 2}), number(10)};
  Context(engine).run(std::vector<View>(inputs.begin(), inputs.end()));
  EXPECT_EQ(backend.copies_to_host, 2);  // the count and the result
  EXPECT_GE(backend.replays, 40);        // of 45 iterations
}

TEST(Loop, IterationsCanBeCapped) {
  const Engine engine(nested_sum(), make_backend(Device::reference), 5);
  const Tensors inputs = {vector({1}), number(INT64_MAX)};
  EXPECT_THAT(error_of([&] { Context(engine).run(std::vector<View>(inputs.begin(), inputs.end())); }),
              HasSubstr("after 5 iterations"));
}

TEST(Loop, NestingPastTheLimitIsRefused) {
  const std::function<LoopResults(Builder&, const LoopArguments&)> deeper = [&](Builder& b, const LoopArguments& a) {
    return LoopResults{.carried = build_loop(b, {.count = a.index, .carried = a.carried}, deeper).outputs()};
  };
  const auto build = [&](Builder& b, const Values& x) { return deeper(b, {b.integer(1), x}).carried; };
  EXPECT_THAT(error_of([&] { make_model({series()}, build); }), HasSubstr("nested too deeply"));
}

TEST(List, WritesInALoopLeaveTheOriginalAloneAndUnwrittenStepsAreZeros) {
  const Model model =
      make_model({{DType::f32, {Dim::symbol(), 2}}, scalar(DType::i64)}, [](Builder& b, const Values& x) {
        Value* rows = b.op("ListFromTensor", {x[0]});
        Value* blank = b.op("ListNew", {b.op("ListLength", {rows})});
        const Node& loop =
            build_loop(b, {.count = x[1], .carried = {blank, rows}}, [&](Builder& in, const LoopArguments& a) {
              Value* negated = in.op("Neg", {in.op("ListGet", {rows, a.index})});
              return LoopResults{.carried = {in.op("ListSet", {a.carried[0], a.index, negated}),
                                             in.op("ListInsert", {a.carried[1], negated, in.integer(0)})}};
            });
        return Values{b.op("ListStack", {loop.output(0)}), b.op("ListConcat", {b.op("ListErase", {loop.output(1)})}),
                      b.op("ListStack", {rows})};
      });
  const Tensor x = floats({2, 2}, {1, 2, 3, 4});
  expect_results(model, {{{x, number(1)}, {floats({2, 2}, {-1, -2, 0, 0}), vector({-1, -2, 1, 2}), x}},
                         {{x, number(0)}, {floats({2, 2}, {0, 0, 0, 0}), vector({1, 2}), x}}});
  EXPECT_THAT(error_of([&] { run(model, {x, number(3)}); }), HasSubstr("index 2 is outside a list of 2"));
}

TEST(Context, AFailedCheckNamesTheNodeAndTheSizesAndTheContextRecovers) {
  const Model model = make_model({series(), series()}, [](Builder& b, const Values& x) {
    b.sources = {"head/sum"};
    return Values{b.op("Add", x)};
  });
  const Engine engine(model.clone(), make_backend(Device::reference));
  Context context(engine);
  const Tensor two = vector({1, 2}), three = vector({1, 2, 3});
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_THAT(error_of([&] { context.run(std::vector<View>{two, three}); }),
                AllOf(HasSubstr("head/sum"), HasSubstr("[2] and [3]")));
  EXPECT_TRUE(is_close(context.run(std::vector<View>{two, two})[0], vector({2, 4})));
}

TEST(Context, AResultGoesWhereItIsOfferedIfItFitsAndForOneRun) {
  const Model model = make_model({series()}, [](Builder& b, const Values& x) {
    Value* doubled = b.op("Add", {x[0], x[0]});
    Value* column = b.op("Unsqueeze", {doubled, b.ints({1})});
    return Values{column, b.op("Neg", {column})};
  });
  const Engine engine(model.clone(), std::make_unique<MirrorBackend>());
  Context context(engine);
  Buffer offered(engine.memory());
  offered.reserve(64);
  for (const auto& [length, offers] : {std::pair(3, true), {3, false}, {3, true}, {17, true}, {5, true}, {3, false}}) {
    const Tensors inputs{random_tensor({length}, length)};
    if (offers) context.offer(0, offered.data(), 64);
    Tensors outputs;
    for (const View& view : context.run(std::vector<View>{inputs[0]})) outputs.push_back(Tensor::copy_of(view));
    EXPECT_TRUE(are_close(outputs, run(model, inputs)));
    EXPECT_EQ(context.result(0).data == offered.data(), offers && length <= 16);
  }
}

TEST(Context, InputsThatShareASymbolMustAgree) {
  const Type shared = series();
  const Model model = make_model({shared, shared}, [](Builder& b, const Values& x) { return Values{b.op("Add", x)}; });
  EXPECT_THAT(error_of([&] { run(model, {vector({1, 2}), vector({1})}); }),
              AllOf(HasSubstr("'x1'"), HasSubstr("T = 2"), HasSubstr("float32[1]")));
}

}  // namespace
}  // namespace treadle::core::test
