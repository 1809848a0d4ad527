// Softmax, LogSoftmax, LayerNorm and LRN.

#include "cuda/ops/normalize.cuh"

#include "cuda/conv/normed_dense.h"
#include "cuda/ops/row_norm.h"
#include "cuda/ops/teams.h"
#include "cuda/registry.h"
#include "ir/inference.h"
#include "lower/rewrite.h"

namespace treadle::core::cuda {
namespace {

class NormalizeKernel : public Kernel {
 protected:
  NormalizeKernel(const Node& node, Target& target, const char* args)
      : gpu_(target.gpu()),
        function_(target.function(Source{"cuda/ops/normalize.cuh"}
                                      .define("T", node.input(0)->dtype())
                                      .define("OUT", node.output()->dtype())
                                      .define("ARGS", args),
                                  "normalize")) {}

  const Gpu& gpu_;
  const Function& function_;
};

class SoftmaxKernel : public NormalizeKernel {
 public:
  SoftmaxKernel(const Node& node, Target& target) : NormalizeKernel(node, target, "SoftmaxArgs") {}

  void run(Call& call) const override {
    const Lanes lanes = lanes_along(call.in(0).shape, call.attrs().integer("axis"));
    const SoftmaxArgs args{lanes, choose_teams(gpu_, lanes, kHeld), call.in(0).data, call.out().data,
                           call.node().is(op::LogSoftmax)};
    CudaStream::of(call).launch(function_, team_each(args.teams, lanes.count), args);
  }
};

class LayerNormKernel : public NormalizeKernel {
 public:
  LayerNormKernel(const Node& node, Target& target) : NormalizeKernel(node, target, "LayerNormArgs") {}

  void run(Call& call) const override {
    const View& x = call.in(0);
    const int first = normalize_axis(call.attrs().integer("axis"), x.rank());
    const Lanes lanes = lanes_along(x.shape, first, x.rank());
    LayerNormArgs args{.lanes = lanes,
                       .teams = choose_teams(gpu_, lanes, kHeld),
                       .from = x.data,
                       .to = call.out().data,
                       .epsilon = call.attrs().real("epsilon"),
                       .centers = !call.attrs().flag("rms")};
    for (const int i : {0, 1}) {
      if (call.has(1 + i)) args.affine_starts[i] = args.affine_steps[i] = broadcast(call.in(1 + i), x.rank());
    }
    Shape across = x.shape, along = x.shape;
    for (int axis = 0; axis < x.rank(); ++axis) (axis < first ? along : across)[axis] = 1;
    args.across = make_walk(across, args.affine_starts);
    args.along = make_walk(along, args.affine_steps);
    CudaStream::of(call).launch(function_, team_each(args.teams, lanes.count), args);
  }
};

class LrnKernel : public NormalizeKernel {
 public:
  LrnKernel(const Node& node, Target& target) : NormalizeKernel(node, target, "LrnArgs") {}

  void run(Call& call) const override {
    const View& x = call.in(0);
    const Attrs& attrs = call.attrs();
    const auto size = static_cast<uint32_t>(attrs.integer("size"));
    const LrnArgs args{.channels = lanes_along(x.shape, 1),
                       .channel_count = Divisor(x.shape[1]),
                       .from = x.data,
                       .to = call.out().data,
                       .size = size,
                       .factor = attrs.real("alpha") / size,
                       .beta = attrs.real("beta"),
                       .bias = attrs.real("bias")};
    CudaStream::of(call).launch(function_, thread_each(x.count()), args);
  }
};

void infer_converting(Inference& inference) {
  find_op(inference.node().op().name)->infer(inference);
  inference.outputs()[0].dtype = inference.attrs().dtype("to");
}

// The op of this name with one more attribute, "to": the dtype of its output.
OpDef converting(std::string_view name) {
  OpDef op = *find_op(name);
  op.attrs.set({"to", DType::f32});
  op.infer = infer_converting;
  op.reference = nullptr;
  return op;
}

bool is_narrow(const Value* value) { return is_float(value->dtype()) && size_of(value->dtype()) == 2; }

// Takes in a Quantize of its result too.
bool replace_by_row_norm(Builder& b, const Node& layer_norm, Value* x, Value* result) {
  const auto readers = layer_norm.output()->users();
  const auto quantize = std::ranges::find_if(readers, [](const Node* reader) { return reader->is(op::Quantize); });
  Node* bytes = quantize == readers.end() ? nullptr : *quantize;
  const Node* norm = RowNorm::add(b, layer_norm, x, result->dtype(), bytes ? Quantization::of(*bytes) : std::nullopt);
  if (!norm) return false;
  if (bytes) b.graph().replace(bytes->output(), norm->output(1));
  b.graph().replace(result, norm->output());
  return true;
}

// These kernels compute in float32 whatever they read and write, so Casts from and to 16 bits need no launch.
void absorb_casts(Node& node) {
  static const OpDef kOps[] = {converting("Softmax"), converting("LogSoftmax"), converting("LayerNorm")};
  const OpDef* op = std::ranges::find(kOps, node.op().name, &OpDef::name);
  if (op == std::end(kOps) || node.output()->dtype() != DType::f32) return;
  Values inputs = node.inputs();
  std::vector<Node*> readers(node.output()->users().begin(), node.output()->users().end());
  if (node.is(op::LayerNorm)) std::erase_if(readers, [](const Node* reader) { return reader->is(op::Quantize); });
  const Node* before = inputs[0]->producer(op::Cast);
  const Node* after = readers.size() == 1 && !node.output()->is_result() ? readers[0] : nullptr;
  Value* result = after && after->is(op::Cast) && is_narrow(after->output()) ? after->output() : node.output();
  Value* x = before && is_narrow(before->input(0)) ? before->input(0) : inputs[0];
  Builder b(node);
  if (node.is(op::LayerNorm) && replace_by_row_norm(b, node, x, result)) return;
  // A scale or a bias would have to be narrow too.
  if (!node.input(1) && !node.input(2)) inputs[0] = x;
  if (inputs == node.inputs() && result == node.output()) return;
  node.graph().replace(result, b.node(*op, inputs, Attrs(node.attrs).set({"to", result->dtype()})).output());
}

void lower_norms(Graph& graph, Target&) {
  lower::rewrite_nodes(graph, absorb_casts);
  lower::rewrite_nodes(graph, join_norm_to_dense);
}

const LoweringRegistration kLowering(LoweringPhase::narrowed, lower_norms);

const KernelRegistration kKernels[] = {
    {"Softmax", make_kernel<SoftmaxKernel>},
    {"LogSoftmax", make_kernel<SoftmaxKernel>},
    {"LayerNorm", make_kernel<LayerNormKernel>},
    {"LRN", make_kernel<LrnKernel>},
};

}  // namespace
}  // namespace treadle::core::cuda
