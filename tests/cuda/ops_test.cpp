// The kernels of src/cuda/ops against the reference. Each case also compiles where there is no GPU.

#include <cmath>

#include "cuda/gpu_test.h"
#include "ops/compose.h"
#include "ops/math.h"

namespace treadle::core::test {
namespace {

using Inputs = std::vector<Tensor>;
using enum DType;

struct Case {
  std::string name;
  std::function<std::vector<Inputs>()> input_sets;  // all of the same ranks and dtypes
  std::function<Values(Builder&, const Values&)> body;
  Precision precision = Precision::fp32;

  Model model() const {
    const std::vector<Inputs> sets = input_sets();
    std::vector<Type> types;
    for (const Tensor& input : sets.front()) types.push_back(free_type(input));
    return make_model(types, body);
  }
};

void PrintTo(const Case& test, std::ostream* out) { *out << test.name; }

// One set for each row of shapes.
auto draw(const std::vector<std::vector<Shape>>& rows, DType dtype = f32, double scale = 1) {
  return [=] {
    std::vector<Inputs> sets;
    uint64_t seed = 0;
    for (const auto& shapes : rows) {
      sets.emplace_back();
      for (const Shape& shape : shapes) sets.back().push_back(random_tensor(shape, ++seed, dtype, scale));
    }
    return sets;
  };
}

auto given(const Inputs& inputs) {
  return [=] { return std::vector<Inputs>{inputs}; };
}

// Odd sizes, sizes that move in packs, sizes that fill tiles, and ones.
const std::vector<std::vector<Shape>> kBoxes = {{{3, 5, 7}}, {{4, 16, 32}}, {{2, 70, 37}}, {{1, 1, 1}}, {{40, 3, 16}}};
// Lanes for one thread, a warp, a block, and several blocks.
const std::vector<std::vector<Shape>> kLanes = {
    {{3, 5, 7}}, {{2, 70, 37}}, {{1, 1, 1}}, {{2, 3, 3000}}, {{1, 70000, 1}}};

// Whether the op is defined for its operands' dtype.
bool accepts(std::string_view op, const Values& inputs) {
  const auto body = [&](Builder& b, const Values& x) { return Values{b.op(op, x)}; };
  return error_of([&] { make_model(std::vector<Type>(inputs.size(), inputs[0]->type), body); }) == "no error";
}

Values every_function(Builder& b, const Values& x) {
  Values results;
  for (int i = 0; i <= static_cast<int>(Unary::IsInf); ++i) {
    const std::string_view name = op_name(static_cast<Unary>(i));
    if (accepts(name, {x[0]})) results.push_back(b.op(name, {x[0]}));
  }
  for (int i = 0; i <= static_cast<int>(Binary::LessOrEqual); ++i) {
    const std::string_view name = op_name(static_cast<Binary>(i));
    if (accepts(name, x)) results.push_back(b.op(name, x));
  }
  return results;
}

Values casts(Builder& b, const Values& x) {
  Values results;
  for (const DType to : {f16, bf16, i8, i64, u32, boolean}) results.push_back(cast(b, x[0], to));
  return results;
}

Values gates(Builder& b, const Values& x) {
  Value* sum = add(b, x[0], x[1]);
  Value* gated = mul(b, b.op("Sigmoid", {sum}), b.op("Tanh", {x[0]}));
  return {where(b, b.op("Less", {x[0], x[1]}), gated, mul(b, sum, 0.5)), sum};
}

Values sliced_loads(Builder& b, const Values& x) {
  Value* wide = reshape(b, x[0], {-1, 24});
  return {mul(b, add(b, slice(b, wide, 1, 8, 16), slice(b, wide, 1, 16, 24)), slice(b, wide, 1, 3, 4)),
          add(b, slice(b, wide, 1, 1, 9), slice(b, wide, 1, 8, 16))};
}

Values moves(Builder& b, const Values& x) {
  Values parts(20, x[0]);
  parts[3] = slice(b, x[0], 2, 0, 0);
  return {transpose(b, x[0], {2, 1, 0}),
          transpose(b, x[0], {0, 2, 1}),
          transpose(b, x[0], {1, 0, 2}),
          slice(b, x[0], 2, 4, 12),
          slice(b, x[0], 1, 1, kOpenEnd, 2),
          reverse(b, x[0], 2),
          reverse(b, x[0], 0),
          expand(b, unsqueeze(b, x[0], {1, 4}), b.ints({1, 3, 1, 1, 2})),
          b.op("Tile", {x[0], b.ints({2, 1, 3})}),
          concat(b, {x[0], slice(b, x[0], 1, 0, 2)}, 1),
          concat(b, parts, 2)};
}

Values pads(Builder& b, const Values& x) {
  Values results{b.op("Pad", {x[0], b.ints({1, 2, 0, 0, 3, 0}), scalar_like(b, x[0], 7)})};
  for (const char* mode : {"constant", "reflect", "edge", "wrap", "symmetric"}) {
    results.push_back(b.op("Pad", {x[0], b.ints({0, 2, 0, 1, 9, 0})}, {{"mode", mode}}));
    results.push_back(
        b.op("Pad", {b.op("Tile", {x[0], b.ints({1, 3, 1})}), b.ints({0, -1, 9, 0, 2, 1})}, {{"mode", mode}}));
  }
  return results;
}

Inputs indexed_inputs(DType dtype, DType index) {
  return {random_tensor({2, 3, 8}, 1, dtype, 5), integers({2, 2}, {1, -1, 0, -2}, index),
          random_tensor({2, 2, 8}, 2, dtype, 5)};
}

Values gathers(Builder& b, const Values& x) {
  Value* cube = b.op("Tile", {unsqueeze(b, x[1], {2}), b.ints({1, 1, 3})});
  return {gather(b, x[0], x[1], 0),
          gather(b, x[0], x[1], 2),
          b.op("Gather", {x[0], x[1]}, {{"axis", 2}, {"batch_dims", 1}}),
          b.op("GatherElements", {x[0], cube}, {{"axis", 1}}),
          b.op("GatherND", {x[0], x[1]}),
          b.op("GatherND", {x[0], x[1]}, {{"batch_dims", 1}}),
          b.op("ScatterND", {x[0], x[1], element(b, x[2], 0, 0)}),
          b.op("ReverseSequence", {x[0], b.constant(integers({2}, {3, 2}, x[1]->dtype()))},
               {{"batch_axis", 0}, {"time_axis", 1}})};
}

Values scatters(Builder& b, const Values& x) {
  Value* repeated = b.constant(random_tensor({2, 2, 8}, 3, i64, 2));
  return {b.op("ScatterElements", {x[0], repeated, x[2]}, {{"axis", 2}, {"reduction", "add"}}),
          b.op("ScatterElements", {x[0], repeated, x[2]}, {{"axis", 1}, {"reduction", "max"}})};
}

auto reductions(const std::vector<std::string>& ops) {
  return [=](Builder& b, const Values& x) {
    Values results;
    for (const std::string& op : ops) {
      for (const Ints& axes : {Ints{2}, Ints{1}, Ints{0, 2}, Ints{0, 1, 2}})
        results.push_back(reduce(b, op, x[0], axes, false));
    }
    return results;
  };
}

Values searches(Builder& b, const Values& x) {
  Values results{b.op("NonZero", {x[0]})};
  for (const int axis : {1, 2}) {
    results.push_back(b.op("ArgMax", {x[0]}, {{"axis", axis}}));
    results.push_back(b.op("ArgMin", {x[0]}, {{"axis", axis}, {"last", true}}));
    Value* k = b.op("Min", {axis_size(b, x[0], axis), b.integer(axis == 1 ? 19 : 2000)});
    const Node& top = b.node("TopK", {x[0], k}, {{"axis", axis}, {"largest", axis == 1}});
    results.insert(results.end(), {top.output(0), top.output(1)});
  }
  return results;
}

Values scans(Builder& b, const Values& x) {
  return {b.op("CumSum", {x[0], b.integer(2)}),
          b.op("CumSum", {x[0], b.integer(1)}, {{"exclusive", true}, {"reverse", true}}),
          b.op("CumProd", {x[0], b.integer(0)})};
}

Values normalizations(Builder& b, const Values& x) {
  Value* row = element(b, element(b, x[0], 0, 0), 0, 0);
  return {b.op("Softmax", {x[0]}),
          b.op("LogSoftmax", {x[0]}, {{"axis", 1}}),
          b.op("LayerNorm", {x[0], row, slice(b, x[0], 2, 0, 1)}),
          b.op("LayerNorm", {x[0]}, {{"axis", 1}, {"rms", true}}),
          b.op("LayerNorm", {x[0], nullptr, row}, {{"axis", 1}}),
          b.op("LRN", {x[0]}, {{"size", 4}, {"alpha", 0.3}})};
}

Values resizes(Builder& b, const Values& x) {
  Values results;
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    results.push_back(b.op("Resize", {x[0], b.constant(floats({3}, {2, 1.5, 1}))}, {{"mode", mode}}));
    results.push_back(b.op("Resize", {x[0], nullptr, b.ints({3, 4, 5})}, {{"mode", mode}, {"antialias", true}}));
  }
  results.push_back(b.op("Resize",
                         {x[0], nullptr, b.ints({2, 6, 6}), b.constant(floats({6}, {0, -0.25, 0.125, 1, 0.75, 1.5}))},
                         {{"mode", "linear"}, {"coordinates", "tf_crop_and_resize"}, {"extrapolation", 9.0}}));
  return results;
}

Values ranges(Builder& b, const Values& x) {
  Value* count = element_count(b, x[0]);
  return {b.op("Range", {b.integer(-3), mul(b, count, 3), b.integer(2)}),
          b.op("Range", {b.scalar(f32, 0.5), cast(b, count, f32), b.scalar(f32, 0.25)}),
          b.op("BitCast", {x[0]}, {{"to", i32}})};
}

std::vector<Case> cases() {
  const std::vector<std::vector<Shape>> pairs = {{{3, 5, 7}, {5, 1}},    {{9, 64, 32}, {1, 32}},
                                                 {{9, 64, 32}, {64, 1}}, {{1, 150, 1}, {150, 131}},
                                                 {{0, 2, 3}, {2, 3}},    {{1, 1, 1}, {1, 1}}};
  const Tensor special = floats({1, 3, 4}, {NAN, -0.0, 0, INFINITY, -INFINITY, 3e9, -200.7, 2.5, 1, NAN, 1, -1});
  const Inputs edges{integers({10, 1}, {0, 1, -1, 2, -7, 7, 64, 1LL << 40, INT64_MIN, INT64_MAX}),
                     integers({9}, {0, 1, -1, 2, -3, 5, 63, 64, INT64_MAX})};
  return {{"float_functions", draw({{{999}, {999}}}, f32, 3), every_function},
          {"integer_functions", given(edges), every_function},
          {"casts", given({special}), casts},
          {"groups", draw(pairs), gates},
          {"half_groups", draw(pairs, f16), gates, Precision::fp16},
          {"sliced_loads", draw({{{72}}, {{24 * 3000}}}), sliced_loads},
          {"moves", draw(kBoxes), moves},
          {"byte_moves", draw(kBoxes, u8, 255), moves},
          {"half_moves", draw(kBoxes, f16), moves, Precision::fp16},
          {"pads", draw(kBoxes), pads},
          {"long_pads", draw(kBoxes, i64, 99), pads},
          {"gathers", given(indexed_inputs(f32, i64)), gathers},
          {"byte_gathers", given(indexed_inputs(i8, i32)), gathers},
          {"scatters", given(indexed_inputs(f32, i64)), scatters},
          {"byte_scatters", given(indexed_inputs(u8, i64)), scatters},
          {"reductions", draw(kLanes), reductions({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"})},
          {"integer_reductions", draw(kLanes, i32, 9), reductions({"ReduceMean", "ReduceProd", "ReduceMin"})},
          {"empty_reductions", draw({{{2, 0, 3}}, {{2, 3, 0}}}), reductions({"ReduceSum", "ReduceMean", "ReduceMax"})},
          {"bool_reductions", draw({{{2, 3, 2}}, {{2, 0, 3}}}, boolean), reductions({"ReduceMax", "ReduceMin"})},
          {"bfloat_reductions", draw(kLanes, bf16), reductions({"ReduceMean"}), Precision::bf16},
          {"searches", draw(kLanes), searches},
          {"tied_searches", draw(kLanes, i64, 3), searches},
          {"special_searches", given({special}), searches},
          {"scans", draw(kLanes), scans},
          {"normalizations", draw(kLanes, f32, 20), normalizations},
          {"double_normalizations", draw(kBoxes, f64, 20), normalizations},
          {"half_normalizations", draw(kBoxes, f16, 300), normalizations, Precision::fp16},
          {"resizes", draw(kBoxes), resizes},
          {"half_resizes", draw(kBoxes, f16), resizes, Precision::fp16},
          {"ranges", draw(kBoxes), ranges}};
}

class OpsOnGpu : public GpuTest, public testing::WithParamInterface<Case> {};

TEST_P(OpsOnGpu, MatchTheReference) {
  const Case& test = GetParam();
  std::vector<Inputs> sets = test.input_sets();
  // The first sizes then recur until they are replayed from a graph.
  sets.insert(sets.end(), 4, Inputs(sets.front()));
  EXPECT_TRUE(matches_reference(test.model(), sets, Device::cuda, {.precision = test.precision}));
}

class OpsOffline : public testing::TestWithParam<Case> {};

TEST_P(OpsOffline, CompileAndLeaveNothingToTheHost) {
  const Case& test = GetParam();
  const int architecture = test.precision == Precision::fp32 ? 90 : 75;
  EXPECT_EQ(compile_for(architecture, test.model(), test.precision).host_ops, (std::map<std::string, int>{}));
}

INSTANTIATE_TEST_SUITE_P(Cuda, OpsOnGpu, testing::ValuesIn(cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, OpsOffline, testing::ValuesIn(cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace treadle::core::test
