#include <gmock/gmock.h>

#include <cmath>

#include "cuda/backend.h"
#include "cuda/gpu_test.h"
#include "cuda/recurrent/loop_op.h"
#include "ops/compose.h"
#include "ops/control_flow.h"
#include "runtime/engine.h"

namespace treadle::core::test {
namespace {

// Builds a step from x [N, 4 * H] and the states h and c, each [N, H].
struct Step {
  Builder& b;
  int64_t hidden;
  Value *index, *x, *h, *c;
  uint64_t seed = 0;

  Value* weights(const Shape& shape) {
    return b.constant(random_tensor(shape, ++seed, DType::f32, shape.rank() == 2 ? 1 / std::sqrt(shape[0]) : 1));
  }
  Value* times(Value* v, int64_t columns) { return b.op("MatMul", {v, weights({v->dims().back().value(), columns})}); }
  Value* part(Value* v, int64_t i) { return slice(b, v, -1, i * hidden, (i + 1) * hidden); }
  Value* sigmoid(Value* v) { return b.op("Sigmoid", {v}); }
  Value* tanh(Value* v) { return b.op("Tanh", {v}); }
  Value* mix(Value* gate, Value* on, Value* off) { return add(b, off, mul(b, gate, sub(b, on, off))); }
};

using Body = Values (*)(Step&);  // gives the next h and c

Values norm_lstm(Step& s) {
  Value* sums = add(s.b, s.x, s.times(s.h, 4 * s.hidden));
  Value* z = s.b.op("LayerNorm", {sums, s.weights({4 * s.hidden}), s.weights({4 * s.hidden})}, {{"axis", -1}});
  Value* kept = mul(s.b, s.sigmoid(add(s.b, s.part(z, 1), 1.0)), s.c);
  Value* c = add(s.b, kept, mul(s.b, s.sigmoid(s.part(z, 0)), s.tanh(s.part(z, 2))));
  return {mul(s.b, s.sigmoid(s.part(z, 3)), s.tanh(c)), c};
}

Values sru(Step& s) {
  const auto gate = [&](int i) { return s.sigmoid(add(s.b, s.part(s.x, i), mul(s.b, s.weights({s.hidden}), s.c))); };
  Value* c = s.mix(gate(1), s.c, s.part(s.x, 0));
  return {s.mix(gate(2), c, s.part(s.x, 3)), c};
}

Values minimal_gru(Step& s) {
  Value* forget = s.sigmoid(add(s.b, s.part(s.x, 0), s.times(s.h, s.hidden)));
  Value* candidate = s.tanh(s.times(concat(s.b, {mul(s.b, forget, s.h), s.part(s.x, 1)}, 1), s.hidden));
  return {s.mix(forget, candidate, s.h), s.h};
}

Values highway(Step& s) {
  Value* h = s.h;
  for (int depth = 0; depth < 2; ++depth) {
    Value* gate = s.sigmoid(add(s.b, s.part(s.x, 2 * depth), s.times(h, s.hidden)));
    h = s.mix(gate, s.tanh(add(s.b, s.part(s.x, 2 * depth + 1), s.times(h, s.hidden))), h);
  }
  return {h, s.c};
}

// Attention over a fixed memory, a norm written out, a choice by the iteration index, and a gate of one element.
Values odds_and_ends(Step& s) {
  Value* read = s.times(s.b.op("Softmax", {s.times(s.h, 19)}, {{"axis", 1}}), s.hidden);
  Value* v = add(s.b, read, s.part(s.x, 1));
  v = div(s.b, v, s.b.op("Sqrt", {add(s.b, reduce(s.b, "ReduceSum", mul(s.b, v, v), {1}, true), 1.0)}));
  Value* peak = unsqueeze(s.b, reduce(s.b, "ReduceMax", s.c, {-1}, false), {1});
  Value* c = where(s.b, s.b.op("Less", {s.index, s.b.integer(3)}), sub(s.b, v, peak), s.c);
  return {s.mix(s.sigmoid(slice(s.b, s.x, 1, -1, kOpenEnd)), v, s.h), c};
}

constexpr Body kBodies[] = {norm_lstm, sru, minimal_gru, highway, odds_and_ends};

struct Options {
  Dim rows = Dim::symbol();
  bool reversed = false;
  bool counted = false;  // a last input gives the iterations, and the stacked port has every step of x
};

Model loop_model(Body body, int64_t hidden, const Options& options = {}) {
  const Type state(DType::f32, {options.rows, hidden});
  std::vector<Type> types{{DType::f32, {Dim::symbol(), options.rows, 4 * hidden}}, state, state};
  if (options.counted) types.emplace_back(DType::i64, Dims());
  return make_model(types, [&](Builder& outer, const Values& inputs) {
    const LoopPorts ports{.count = options.counted ? inputs[3] : nullptr,
                          .carried = {inputs[1], inputs[2]},
                          .sliced = {{inputs[0], options.reversed}},
                          .stacked = {{options.counted ? axis_size(outer, inputs[0], 0) : nullptr, options.reversed}}};
    return build_loop(outer, ports,
                      [&](Builder& b, const LoopArguments& in) {
                        Step step{b, hidden, in.index, in.sliced[0], in.carried[0], in.carried[1]};
                        const Values next = body(step);
                        return LoopResults{.carried = next, .stacked = {next[0]}};
                      })
        .outputs();
  });
}

std::vector<Tensor> loop_inputs(int64_t steps, int64_t rows, int64_t hidden) {
  return {random_tensor({steps, rows, 4 * hidden}, 1), random_tensor({rows, hidden}, 2),
          random_tensor({rows, hidden}, 3)};
}

bool is_compiled(const Model& model) {
  for (const Node* node : model.graph->nodes()) {
    if (node->is(op::Loop)) return cuda::recurrent::compile_loop(*node).has_value();
  }
  return false;
}

class Loops : public GpuTest, public testing::WithParamInterface<std::tuple<int, int>> {};

TEST_P(Loops, MatchTheReference) {
  const auto [body, hidden] = GetParam();
  const Model model = loop_model(kBodies[body], hidden, {.reversed = (body + hidden) % 2 == 1});
  const auto precision = static_cast<Precision>(hidden == 200 ? 1 + body % 3 : 0);
  EXPECT_TRUE(matches_reference(
      model,
      {loop_inputs(11, 1, hidden), loop_inputs(0, 2, hidden), loop_inputs(5, 21, hidden), loop_inputs(3, 140, hidden)},
      Device::cuda, {.precision = precision}));
}

INSTANTIATE_TEST_SUITE_P(Bodies, Loops, testing::Combine(testing::Range(0, 5), testing::Values(37, 200, 256)));

using CountedLoop = GpuTest;

TEST_F(CountedLoop, LeavesZerosForStepsNeverRunAndRefusesToReadPastTheEnd) {
  const auto inputs = [](int64_t iterations) {
    std::vector<Tensor> tensors = loop_inputs(6, 3, 16);
    tensors.push_back(integers({}, {iterations}));
    return tensors;
  };
  for (const bool reversed : {false, true}) {
    const Model model = loop_model(minimal_gru, 16, {.reversed = reversed, .counted = true});
    EXPECT_TRUE(matches_reference(model, {inputs(6), inputs(4), inputs(-1)}, Device::cuda));
    EXPECT_THAT(error_of([&] { run(model, inputs(7), Device::cuda); }), testing::HasSubstr("7 steps"));
  }
}

TEST(LoopCompiler, TakesUnlikeCells) {
  for (const Body body : kBodies) {
    EXPECT_TRUE(is_compiled(loop_model(body, 24)));
    EXPECT_TRUE(is_compiled(loop_model(body, 24, {.rows = 1, .counted = true})));
    EXPECT_TRUE(is_compiled(loop_model(body, 24, {.rows = 24})));
  }
}

TEST(LoopCompiler, LeavesBodiesThatMixRowsOrAreNotRuns) {
  const Body misses[] = {
      [](Step& s) { return Values{sub(s.b, s.h, reduce(s.b, "ReduceMean", s.h, {0}, true)), s.c}; },
      [](Step& s) { return Values{s.b.op("Softmax", {s.h}, {{"axis", 0}}), s.c}; },
      [](Step& s) { return Values{reverse(s.b, s.h, 0), s.c}; },
      [](Step& s) { return Values{slice(s.b, s.x, 1, 0, kOpenEnd, 4), s.c}; },
      [](Step& s) { return Values{s.b.op("MatMul", {s.h, s.c}), s.c}; },
      // With as many rows as units, this broadcasts each row's sum along the other axis.
      [](Step& s) { return Values{add(s.b, s.h, reduce(s.b, "ReduceSum", s.c, {1}, false)), s.c}; },
  };
  for (const Body body : misses) EXPECT_FALSE(is_compiled(loop_model(body, 8, {.rows = 8})));
}

TEST(LoopCompiler, EveryFormCompiles) {
  const std::tuple<int, Precision, Model> cases[] = {
      {90, Precision::fp16, loop_model(norm_lstm, 256, {.rows = 50})},
      {90, Precision::fp32, loop_model(sru, 37, {.reversed = true, .counted = true})},
      {75, Precision::fp32, loop_model(odds_and_ends, 37)},
  };
  for (const auto& [architecture, precision, model] : cases) {
    const Compiled compiled = compile_for(architecture, model, precision);
    EXPECT_TRUE(compiled.ops.contains("PersistentLoop") && !compiled.ops.contains("Loop"));
    EXPECT_TRUE(compiled.host_ops.empty());
  }
}

}  // namespace
}  // namespace treadle::core::test
