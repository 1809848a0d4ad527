#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "cpu/check.h"
#include "ops/compose.h"

namespace treadle::core::test {
namespace {

Tensor any_tensor(Dice& dice, int64_t least_size) {
  Shape shape;
  for (int64_t rank = dice.between(1, 5); rank > 0; --rank) {
    const int64_t size = dice.chance(20) ? least_size : dice.pick<int64_t>({1, 2, 3, 4, 5, 16, 19, 70});
    shape.push_back(shape.count() * size < 30000 ? size : 1);
  }
  return dice.tensor(shape, dice.pick({DType::f32, DType::f32, DType::f32, DType::i64, DType::i16, DType::u8}), 100);
}

template <class Element>
Ints per_axis(const Tensor& x, const Element& element) {
  Ints values;
  for (const int64_t size : x.shape) values.push_back(element(size));
  return values;
}

TEST(CpuMovement, TransposeSliceAndConcat) {
  Dice dice(1);
  for (int i = 0; i < 100; ++i) {
    const Tensor input = any_tensor(dice, 0);
    Ints axes(input.rank());
    std::iota(axes.begin(), axes.end(), 0);
    Ints perm = axes;
    for (int64_t& axis : perm) std::swap(axis, perm[dice.between(0, input.rank() - 1)]);
    const Ints steps = per_axis(input, [&](int64_t) { return dice.pick<int64_t>({1, 1, 1, 2, -1, -3}); });
    Ints starts = per_axis(input, [&](int64_t size) { return dice.between(0, size / 3); });
    Ints ends = per_axis(input, [&](int64_t size) { return size - dice.between(0, size / 3); });
    for (const int64_t axis : axes) {
      if (steps[axis] < 0) starts[axis] = std::exchange(ends[axis], -kOpenEnd);
    }
    const int64_t axis = dice.between(0, input.rank() - 1);
    EXPECT_TRUE(runs_right({input}, [&](Builder& b, const Values& x) {
      return Values{transpose(b, x[0], perm),
                    b.op("Slice", {x[0], b.ints(starts), b.ints(ends), b.ints(axes), b.ints(steps)}),
                    concat(b, {x[0], slice(b, x[0], axis, 1, 3), x[0]}, axis)};
    }));
  }
}

TEST(CpuMovement, ExpandTileAndPad) {
  Dice dice(2);
  for (int i = 0; i < 60; ++i) {
    const Tensor input = any_tensor(dice, 1);
    const Ints wider = per_axis(input, [&](int64_t size) { return size == 1 ? dice.between(1, 3) : size; });
    const Ints repeats = per_axis(input, [&](int64_t) { return dice.chance(3) ? 2 : 1; });
    const auto pad = [&](int64_t size) { return dice.chance(2) ? 0 : dice.between(-size / 3, 4); };
    Ints pads = per_axis(input, pad);
    for (const int64_t size : input.shape) pads.push_back(pad(size));
    const char* mode = dice.pick({"constant", "constant", "reflect", "edge", "wrap", "symmetric"});
    EXPECT_TRUE(runs_right({input}, [&](Builder& b, const Values& x) {
      Value* value = dice.chance(2) ? scalar_like(b, x[0], 7) : nullptr;
      return Values{expand(b, x[0], b.ints(wider)), b.op("Tile", {x[0], b.ints(repeats)}),
                    b.op("Pad", {x[0], b.ints(pads), value}, {{"mode", mode}})};
    }));
  }
}

TEST(CpuIndexing, GathersAndScatters) {
  Dice dice(3);
  for (int i = 0; i < 24; ++i) {
    const DType dtype = dice.pick({DType::f32, DType::i64, DType::u8});
    const int64_t width = dice.pick<int64_t>({5, 37, 900});
    const auto feed = [&] {
      const Tensor indices = dice.tensor({5, 4, 2}, i % 3 == 0 ? DType::i32 : DType::i64, 4);
      indices.set_int(3, -2);
      return std::vector{dice.tensor({5, 6, width}, dtype, 100), indices, dice.tensor({5, 4, 2}, dtype, 100),
                         dice.tensor({5, 4, width}, dtype, 100)};
    };
    const InputSets sets{feed(), feed()};
    std::vector<Type> types;
    for (const Tensor& input : sets[0]) types.emplace_back(input.dtype, to_dims(input.shape));
    const Model model = make_model(types, [&](Builder& b, const Values& x) {
      Value* indices = i % 2 == 0 ? x[1] : b.constant(sets[0][1]);
      const Attrs axis{{"axis", i / 2 % 3}};
      return Values{b.op("Gather", {x[0], indices}, axis),
                    b.op("Gather", {x[0], b.integer(2)}, axis),
                    b.op("Gather", {x[0], indices}, {{"axis", dice.between(1, 2)}, {"batch_dims", 1}}),
                    b.op("GatherElements", {x[0], indices}, axis),
                    b.op("GatherND", {x[0], indices}, {{"batch_dims", dice.between(0, 1)}}),
                    b.op("ScatterElements", {x[0], indices, x[2]}, axis),
                    b.op("ScatterND", {x[0], indices, x[3]})};
    });
    EXPECT_TRUE(runs_right(model, sets));
  }
}

TEST(CpuIndexing, AnIndexOutOfRangeIsAnError) {
  for (const char* op : {"Gather", "GatherElements"}) {
    for (const int64_t index : {4, -5}) {
      const std::vector<Tensor> inputs{random_tensor({4, 3}, 1), integers({2, 1}, {1, index})};
      const Model model = free_model(inputs, [&](Builder& b, const Values& x) { return Values{b.op(op, x)}; });
      const std::string error = error_of([&] { run(model, inputs, Device::cpu); });
      EXPECT_THAT(error, testing::HasSubstr(op));
      EXPECT_EQ(error, error_of([&] { run(model, inputs); }));
    }
  }
}

TEST(CpuResize, EveryModeUpAndDown) {
  Dice dice(4);
  for (int i = 0; i < 30; ++i) {
    const Shape shape{2, dice.between(1, 20), dice.between(1, 20), dice.between(1, 35)};
    Ints sizes(shape.begin(), shape.end());
    for (const int axis : {1, 2, 3}) sizes[axis] = dice.chance(3) ? shape[axis] : dice.between(1, 40);
    const Attrs attrs{{"mode", dice.pick({"nearest", "linear", "cubic"})},
                      {"coordinates", dice.pick({"half_pixel", "align_corners", "asymmetric"})},
                      {"antialias", dice.chance(3)}};
    EXPECT_TRUE(runs_right({dice.tensor(shape)}, [&](Builder& b, const Values& x) {
      return Values{b.op("Resize", {x[0], nullptr, b.ints(sizes)}, attrs)};
    }));
  }
}

}  // namespace
}  // namespace treadle::core::test
