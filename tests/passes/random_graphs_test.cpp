// Rewrites meet each other in ways that no table of cases foresees.

#include "ops/control_flow.h"
#include "passes/optimized.h"

namespace treadle::core::test {
namespace {

// Grows a graph from the ops that the passes rewrite, mostly as a chain.
class Grower {
 public:
  Grower(Builder& b, Values pool, uint64_t seed) : b_(b), pool_(std::move(pool)), dice_(seed) {}

  Value* grow(int count) {
    while (count > 0) {
      try {
        Value* value = dice_.toss() ? rearranged(any()) : computed(any());
        if (value->rank() == 0 || value->rank() > 5) continue;
        pool_.push_back(value);
        --count;
      } catch (const Error&) {  // the shapes did not fit
      }
    }
    return pool_.back();
  }

  Value* any() { return dice_.below(3) > 0 ? pool_.back() : pool_[dice_.below(static_cast<int>(pool_.size()))]; }

 private:
  int64_t bound() { return dice_.below(4) == 0 ? kOpenEnd : dice_.below(9) - 4; }

  Value* rearranged(Value* x) {
    const int axis = dice_.below(x->rank()), other = dice_.below(x->rank());
    switch (dice_.below(10)) {
      case 0: return move_axis(b_, x, axis, other);
      case 1: return unsqueeze(b_, x, {axis});
      case 2: return x->dims()[axis] == 1 ? squeeze(b_, x, {axis}) : merge_axes(b_, x, axis);
      case 3: return split_axis(b_, x, axis, {b_.ints({-1, 2})});
      case 4: return slice(b_, x, axis, dice_.below(5) - 2, bound(), dice_.below(4) == 0 ? 2 : 1);
      case 5: return reverse(b_, x, axis);
      case 6: return element(b_, x, axis, dice_.below(3) - 1);
      case 7: return concat(b_, {x, any()}, axis);
      case 8: return b_.op("ListConcat", {b_.op("ListFromTensor", {x})}, {{"axis", axis}});
      default: {
        const bool is_scaled = dice_.toss();
        Values parts = split_evenly(b_, x, axis, x->dims()[axis] == 3 ? 3 : 2);
        if (dice_.toss()) std::swap(parts.front(), parts.back());
        for (Value*& part : parts) part = is_scaled ? mul(b_, part, 0.5) : part;
        return dice_.toss() ? stack(b_, parts, other) : concat(b_, parts, other);
      }
    }
  }

  Value* operand(Value* x) {
    const int axis = dice_.below(x->rank());
    switch (dice_.below(4)) {
      case 0: return scalar_like(b_, x, dice_.below(4) - 1);
      case 1: return fill_like(b_, any(), dice_.below(2));
      case 2: return along_axis(b_, weights(b_, {x->dims()[axis].value()}, dice_.seed()), x, axis);
      default: return any();
    }
  }

  Value* computed(Value* x) {
    constexpr const char* kBinary[] = {"Add", "Sub", "Mul", "Min", "Max"};
    switch (dice_.below(8)) {
      case 0: return b_.op(dice_.toss() ? "Sigmoid" : "Neg", {x});
      case 1: return b_.op("MatMul", {x, weights(b_, {x->dims().back().value(), 4}, dice_.below(2))});
      case 2: return b_.op("Conv", {x, weights(b_, {2, x->type.dim(1).value(), 1})});
      case 3: return reduce(b_, "ReduceSum", x, {dice_.below(x->rank())}, dice_.toss());
      default: return b_.op(kBinary[dice_.below(5)], dice_.toss() ? Values{x, operand(x)} : Values{operand(x), x});
    }
  }

  Builder& b_;
  Values pool_;
  Dice dice_;
};

// Many random graphs fit only some sizes. Returns how many were compared.
int compare_where_valid(const Model& original) {
  std::vector<std::vector<Tensor>> valid;
  for (const auto& [steps, batch] : {std::pair{0, 2}, {1, 1}, {2, 2}, {4, 3}}) {
    const std::vector<Tensor> inputs = inputs_for(original, steps, batch);
    const auto runs = [&](const std::vector<Tensor>& given) {
      return error_of([&] { run(original, given); }) == "no error";
    };
    // A body whose shapes do not fit is an error even where a lack of iterations hides it.
    const bool has_loop = count_ops(*original.graph).contains("Loop");
    if (runs(inputs) && (!has_loop || runs(inputs_for(original, steps + 2, batch)))) valid.push_back(inputs);
  }
  if (valid.empty()) return 0;
  const std::string error = error_of([&] {
    const Optimized model(original.clone());
    for (const std::vector<Tensor>& inputs : valid) EXPECT_TRUE(model.agrees_on(inputs)) << to_string(inputs[0]);
  });
  EXPECT_EQ(error, "no error") << to_string(*original.graph);
  return static_cast<int>(valid.size());
}

TEST(RandomGraphs, KeepTheirResults) {
  int compared = 0;
  for (const uint64_t seed : next_seeds(400)) {
    SCOPED_TRACE(seed);
    compared +=
        compare_where_valid(make_model({f32({kSteps, kBatch, 4}), f32({3, 1, 4})}, [&](Builder& b, const Values& in) {
          Grower grower(b, {in[seed % 2], in[1 - seed % 2]}, seed);
          return Values{grower.grow(8), grower.any()};
        }));
  }
  EXPECT_GT(compared, 600);
}

TEST(RandomGraphs, KeepTheirResultsInLoops) {
  int compared = 0;
  for (const uint64_t seed : next_seeds(200)) {
    SCOPED_TRACE(seed);
    compared += compare_where_valid(make_model({f32({kSteps, kBatch, 4}), f32({kBatch, 4})}, [&](Builder& outer,
                                                                                                 const Values& in) {
      const LoopPorts ports{.count = sub(outer, axis_size(outer, in[0], 0), outer.integer(seed % 4 / 3)),
                            .carried = {in[1]},
                            .sliced = {{in[0], seed % 2 == 0}}};
      return build_loop(
                 outer, ports,
                 [&](Builder& b, const LoopArguments& given) {
                   Value* stateless =
                       Grower(b, {b.capture(in[1]), gather(b, in[0], given.index, 0), given.sliced[0]}, seed).grow(5);
                   Value* total = b.op("ReduceSum", {b.op("Sin", {stateless})});
                   Value* h = b.op("Tanh", {add(b, b.op("MatMul", {given.carried[0], weights(b, {4, 4})}),
                                                mul(b, given.sliced[0], total))});
                   return LoopResults{
                       nullptr, {h}, {b.op("ReduceSum", {Grower(b, {stateless, h}, seed + 1).grow(3)}), total}};
                 })
          .outputs();
    }));
  }
  EXPECT_GT(compared, 300);
}

}  // namespace
}  // namespace treadle::core::test
