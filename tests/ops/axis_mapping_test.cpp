// What every op's hooks say, against what its reference kernel does.
#include "ops/axis_mapping.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "ops/compose.h"
#include "ops/samples.h"

namespace treadle::core::test {
namespace {

using Layouts = AxisMapping::Layouts;

const Node& node_of(const Model& model) { return *model.graph->results()[0]->producer(); }

void for_each_sample(const std::function<void(const Sample&, const AxisMapping&)>& check) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    for (const Sample& sample : op_samples(seed)) {
      const Model model = sample.model();
      SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, to_string(*model.graph)));
      check(sample, AxisMapping(node_of(model)));
    }
  }
}

void for_each_axis(const Sample& sample, const std::function<void(int input, int axis)>& visit) {
  for (int input = 0; input < std::ssize(sample.inputs); ++input)
    for (int axis = 0; sample.inputs[input] && axis < sample.inputs[input].rank(); ++axis) visit(input, axis);
}

Tensor apply(std::string_view op, const std::vector<Tensor>& inputs, const Attrs& attrs = {}) {
  return Sample{op, inputs, attrs}.outputs()[0];
}

Tensor taken(const Tensor& x, int axis, const Ints& positions) {
  return apply("Gather", {x, integers({std::ssize(positions)}, positions)}, {{"axis", axis}});
}

// The new elements come from elsewhere in the tensor, so indices stay in range.
Tensor disturbed(const Tensor& x, int axis, int64_t position, std::mt19937_64& random) {
  Tensor y = Tensor::copy_of(x);
  const int64_t stride = x.shape.count(axis + 1, x.rank());
  for (int64_t i = 0; i < x.count(); ++i)
    if (i / stride % x.shape[axis] == position) y.set(i, x.get(static_cast<int64_t>(random() % x.count())));
  return y;
}

bool may_read(const AxisFlow& flow, int64_t at, int64_t outputs, int64_t position, int64_t inputs) {
  if (flow.kind == AxisFlow::kPassed) return at == position;
  const int64_t age = (at - outputs) - (position - inputs);
  if (flow.kind == AxisFlow::kCausal) return age >= 0 && (flow.reach == 0 || age < flow.reach);
  const WindowAxis window = flow.window.resolved(inputs);
  const int64_t offset = position - (at * window.stride - window.pad_begin);
  return offset >= 0 && offset < window.extent() && offset % window.dilation == 0;
}

TEST(AxisMapping, EveryOpWithAHookHasASample) {
  const std::vector<Sample> samples = op_samples(0);
  for (const OpDef* op : all_ops()) {
    if (op->map_axes || op->decompose || op->has(kElementwise) || op->has(kView)) {
      EXPECT_GT(std::ranges::count(samples, op->name, &Sample::op), 0) << op->name << " needs a row in samples.cpp";
    }
  }
}

TEST(AxisMapping, AChangeReachesOnlyThePositionsThatItMay) {
  std::mt19937_64 random(1);
  for_each_sample([&](const Sample& sample, const AxisMapping& mapping) {
    const std::vector<Tensor> before = sample.outputs();
    for_each_axis(sample, [&](int input, int axis) {
      const int64_t size = sample.inputs[input].shape[axis], position = static_cast<int64_t>(random() % size);
      for (int output = 0; output < std::ssize(before); ++output) {
        const AxisFlow& flow = mapping.flow(input, axis, output);
        if (flow.kind != AxisFlow::kPassed && flow.kind != AxisFlow::kWindow && flow.kind != AxisFlow::kCausal)
          continue;
        Sample changed = sample;
        changed.inputs[input] = disturbed(sample.inputs[input], axis, position, random);
        const int64_t count = before[output].shape[flow.to];
        if (flow.kind == AxisFlow::kWindow) {
          EXPECT_EQ(flow.window.output_size(size).value(), count);
        }
        Ints apart = first_axes(count);
        std::erase_if(apart, [&](int64_t at) { return may_read(flow, at, count, position, size); });
        EXPECT_TRUE(identical(taken(changed.outputs()[output], flow.to, apart), taken(before[output], flow.to, apart)))
            << "input " << input << ", axis " << axis << ", position " << position;
      }
    });
  });
}

TEST(AxisMapping, PositionsThatPassMayComeInAnyOrder) {
  std::mt19937_64 random(2);
  for_each_sample([&](const Sample& sample, const AxisMapping& mapping) {
    const std::vector<Tensor> before = sample.outputs();
    for (int output = 0; output < std::ssize(before); ++output) {
      for (int to = 0; to < before[output].rank(); ++to) {
        Ints order = first_axes(before[output].shape[to]);
        std::ranges::shuffle(order, random);
        Sample shuffled = sample;
        bool is_passed = false;
        for_each_axis(sample, [&](int input, int axis) {
          if (mapping.passed_to(input, axis, output) != to) return;
          shuffled.inputs[input] = taken(sample.inputs[input], axis, order);
          is_passed = true;
        });
        EXPECT_TRUE(!is_passed || identical(shuffled.outputs()[output], taken(before[output], to, order))) << to;
      }
    }
  });
}

TEST(AxisMapping, NeutralElementsChangeNothing) {
  for_each_sample([&](const Sample& sample, const AxisMapping& mapping) {
    const Tensor before = sample.outputs()[0];
    for_each_axis(sample, [&](int input, int axis) {
      const AxisFlow& flow = mapping.flow(input, axis);
      // Such padding, and such a crop, move with the end.
      if (!flow.neutral || flow.window.padding != WindowAxis::Padding::given || flow.window.pad_end < 0) return;
      Sample longer = sample;
      for_each_axis(sample, [&](int other, int other_axis) {
        const Tensor& x = sample.inputs[other];
        const AxisFlow& pair = mapping.flow(other, other_axis);
        const bool is_paired = other != input && pair.neutral && pair.kind == flow.kind && pair.to == flow.to;
        if (!is_paired && (other != input || other_axis != axis)) return;
        Ints pads(size_t{2} * x.rank());
        pads[x.rank() + other_axis] = 3;
        const Tensor value = Tensor::from_doubles(x.dtype, {}, {&*pair.neutral, 1});
        longer.inputs[other] = apply("Pad", {x, integers({std::ssize(pads)}, pads), value});
      });
      Tensor after = longer.outputs()[0];
      if (flow.to >= 0) after = taken(after, flow.to, first_axes(before.shape[flow.to]));
      EXPECT_TRUE(is_close(after, before, 1e-6)) << "input " << input << ", axis " << axis;
    });
  });
}

// The sample's model, with its first input, or all that it joins, rearranged by `change`.
std::vector<Tensor> run_moved(const Sample& sample, const AxisMapping& mapping, const Ints& moved,
                              const std::function<Value*(Builder&, Value*)>& change) {
  const auto body = [&](Builder& b, const Values&) {
    Values values;
    for (const Tensor& tensor : sample.inputs) {
      Value* value = tensor ? b.constant(tensor) : nullptr;
      if (value && (values.empty() || mapping.joins_inputs))
        value = change(b, unsqueeze(b, value, first_axes(std::ssize(moved) - value->rank())));
      values.push_back(value);
    }
    return with_moved_axes(b, mapping, values, moved).outputs();
  };
  return run(make_model({}, body), {});
}

TEST(AxisMapping, OpsTakeTheLayoutsThatTheyClaim) {
  std::mt19937_64 random(3);
  for_each_sample([&](const Sample& sample, const AxisMapping& mapping) {
    if (mapping.layouts == Layouts::fixed) return;
    const std::vector<Tensor> before = sample.outputs();
    const int rank = mapping.joins_inputs ? before[0].rank() : mapping.rank();
    if (mapping.per_axis_inputs.empty()) {
      Ints moved = first_axes(rank + 1);
      moved.erase(moved.begin());
      const auto twice = [](Builder& b, Value* x) { return stack(b, {x, x}, 0); };
      const Tensor row = taken(run_moved(sample, mapping, moved, twice)[0], 0, {1});
      EXPECT_TRUE(identical(row.reshaped(before[0].shape), before[0]));
    }
    if (mapping.layouts != Layouts::any) return;
    Ints perm = first_axes(rank), moved(rank), kept;
    std::ranges::shuffle(perm, random);
    for (int axis = 0; axis < rank; ++axis) {
      moved[perm[axis]] = axis;
      const int64_t to = mapping.joins_inputs ? perm[axis] : mapping.flow(0, static_cast<int>(perm[axis])).to;
      if (to >= 0) kept.push_back(to);
    }
    const Tensor got =
        run_moved(sample, mapping, moved, [&](Builder& b, Value* x) { return transpose(b, x, perm); })[0];
    const Tensor want = apply("Transpose", {before[0]}, {{"perm", kept}});
    EXPECT_TRUE(identical(got, want) || is_close(got, want, 1e-6)) << testing::PrintToString(perm);
  });
}

TEST(Decompose, GivesWhatTheOpDoes) {
  for_each_sample([](const Sample& sample, const AxisMapping& mapping) {
    if (!mapping.node().op().decompose) return;
    Model model = sample.model();
    Builder b(*model.graph);
    model.graph->set_results(mapping.node().op().decompose(b, node_of(model)));
    model.graph->erase_dead();
    EXPECT_TRUE(are_close(run(model, sample.arguments()), sample.outputs()));
  });
}

}  // namespace
}  // namespace treadle::core::test
