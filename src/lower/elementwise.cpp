// The Elementwise op: its program as attributes, and its shape rule.
#include "ir/inference.h"
#include "lower/ops.h"

namespace treadle::core::lower {
namespace {

using Step = Elementwise::Step;

constexpr size_t kIntsPerStep = 10, kRealsPerStep = 3;

Attrs attrs_of(const Elementwise& group) {
  Ints ints;
  Floats reals;
  for (const Step& s : group.steps) {
    ints.insert(ints.end(), {static_cast<int64_t>(s.kind), static_cast<int64_t>(s.dtype), s.operands[0], s.operands[1],
                             s.operands[2], s.input, s.begin, s.length, static_cast<int64_t>(s.unary.function),
                             static_cast<int64_t>(s.binary)});
    reals.insert(reals.end(), {s.value, s.unary.alpha, s.unary.beta});
  }
  return {{"steps", ints}, {"numbers", reals}, {"outputs", Ints(group.outputs.begin(), group.outputs.end())}};
}

void infer_group(Inference& in) {
  const Elementwise group = Elementwise::of(in.node());
  std::optional<Dims> shape;
  if (in.ranks_known()) {
    shape.emplace();
    for (const Step& step : group.steps) {
      if (step.kind != Step::Kind::load) continue;
      Dims dims = in.in(step.input).dims();
      if (step.length > 0) dims.back() = step.length;
      shape = in.broadcast(*shape, dims);
    }
  }
  for (size_t i = 0; i < group.outputs.size(); ++i) {
    Type type(group.steps[group.outputs[i]].dtype);
    type.shape = shape;
    in.set(static_cast<int>(i), type);
  }
}

}  // namespace

Elementwise Elementwise::of(const Node& node) {
  const Ints& ints = node.attrs.ints("steps");
  const Floats& reals = node.attrs.reals("numbers");
  Elementwise group;
  for (size_t i = 0; i < ints.size() / kIntsPerStep; ++i) {
    const int64_t* n = &ints[i * kIntsPerStep];
    const double* r = &reals[i * kRealsPerStep];
    group.steps.push_back({.kind = static_cast<Step::Kind>(n[0]),
                           .dtype = static_cast<DType>(n[1]),
                           .operands = {static_cast<int>(n[2]), static_cast<int>(n[3]), static_cast<int>(n[4])},
                           .input = static_cast<int>(n[5]),
                           .begin = n[6],
                           .length = n[7],
                           .value = r[0],
                           .unary = {static_cast<Unary>(n[8]), r[1], r[2]},
                           .binary = static_cast<Binary>(n[9])});
  }
  for (const int64_t step : node.attrs.ints("outputs")) group.outputs.push_back(static_cast<int>(step));
  return group;
}

Node& Elementwise::add(Builder& builder, const Values& inputs) const {
  static const OpDef op{.name = kOp, .max_inputs = kVariadic, .attrs = attrs_of({}), .infer = infer_group};
  return builder.node(op, inputs, attrs_of(*this));
}

}  // namespace treadle::core::lower
