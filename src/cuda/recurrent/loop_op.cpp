#include "cuda/recurrent/loop_op.h"

#include "ir/inference.h"

namespace treadle::core::cuda::recurrent {
namespace {

constexpr const char* kParts[] = {"setup", "begin", "step", "end"};

Attrs attrs_of(const PersistentLoop& op) {
  Attrs attrs{{"carried", op.carried},
              {"sliced", op.sliced},
              {"matrices", op.matrices},
              {"batch_carried", op.batch_carried},
              {"batch_axis", op.batch_axis},
              {"stacked", op.stacked},
              {"kept", op.kept},
              {"computed", op.computed},
              {"shuffles", op.shuffles},
              {"reducers", op.reducers}};
  for (size_t part = 0; part < op.code.size(); ++part) attrs.set({kParts[part], op.code[part]});
  return attrs;
}

void infer_loop(Inference& inference) {
  const Attrs& attrs = inference.attrs();
  const auto size = [&](int i) {
    return inference.contents(0) ? max((*inference.contents(0))[i], 0) : Inference::fresh();
  };
  const Dim iterations = size(0);
  const int carried = static_cast<int>(attrs.integer("carried"));
  for (int i = 0; i < carried; ++i) inference.set(i, inference.in(1 + i).without_value());
  for (int i = 0; i < attrs.integer("sliced"); ++i) {
    const Dim& length = inference.in(1 + carried + i).dim(0);
    inference.require_at_least(length, iterations, "the loop takes {} steps through a sequence of {}", iterations,
                               length);
  }

  const Ints& stacked = attrs.ints("stacked");
  int port = 0;
  for (auto next = stacked.begin(); next != stacked.end(); ++port) {
    const DType dtype = dtype_from_number(*next++);
    Dims dims{size(1 + port)};
    inference.require_at_least(dims[0], iterations, "the loop stacks {} steps into a length of {}", iterations,
                               dims[0]);
    for (int64_t rank = *next++; rank > 0; --rank, ++next) {
      const Type& batched = inference.in(1 + static_cast<int>(attrs.integer("batch_carried")));
      dims.push_back(*next == PersistentLoop::kBatch ? batched.dim(attrs.integer("batch_axis")) : Dim(*next));
    }
    inference.set(carried + port, Type(dtype, dims));
  }
}

}  // namespace

PersistentLoop PersistentLoop::of(const Node& node) {
  const Attrs& attrs = node.attrs;
  return {.code = {attrs.text(kParts[0]), attrs.text(kParts[1]), attrs.text(kParts[2]), attrs.text(kParts[3])},
          .carried = attrs.integer("carried"),
          .sliced = attrs.integer("sliced"),
          .matrices = attrs.integer("matrices"),
          .batch_carried = attrs.integer("batch_carried"),
          .batch_axis = attrs.integer("batch_axis"),
          .stacked = attrs.ints("stacked"),
          .kept = attrs.ints("kept"),
          .computed = attrs.ints("computed"),
          .shuffles = attrs.ints("shuffles"),
          .reducers = attrs.integer("reducers")};
}

Node& PersistentLoop::add(Builder& builder, const Values& inputs) const {
  static const OpDef kDefinition{.name = kOp,
                                 .min_inputs = 2,
                                 .max_inputs = kVariadic,
                                 .attrs = attrs_of({}),
                                 .size_inputs = input_mask(0),
                                 .infer = infer_loop};
  return builder.node(kDefinition, inputs, attrs_of(*this));
}

bool runs_once(const Node& persistent_loop) {
  const std::optional<Dims>& sizes = persistent_loop.input(0)->type.contents;
  return sizes && sizes->front() == Dim(1);
}

std::vector<Tensor> matrices_of(const Node& persistent_loop) {
  std::vector<Tensor> matrices;
  const Values& inputs = persistent_loop.inputs();
  for (const Value* input : std::span(inputs).last(persistent_loop.attrs.integer("matrices")))
    matrices.push_back(*input->constant());
  return matrices;
}

}  // namespace treadle::core::cuda::recurrent
