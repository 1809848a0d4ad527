// A Conv of one group whose weights arrive at run time, as a tiled GEMM by a row-major matrix.
#include "cuda/conv/packed_gemm.h"
#include "cuda/registry.h"
#include "ir/inference.h"
#include "lower/rewrite.h"
#include "ops/compose.h"

namespace treadle::core::cuda {
namespace {

// x [N, H, W, C], weights [KH, KW, C, M]  ->  [N, OH, OW, M], with the attributes of Conv and "to".
constexpr OpHandle kRuntimeConv{"RuntimeConv"};

// A line is an image of one row.
Window window_for(const Attrs& attrs) {
  const std::vector<WindowAxis> axes = window_of(attrs, attrs.ints("size"));
  return {axes.size() == 2 ? axes[0] : WindowAxis{}, axes.back()};
}

void infer_runtime_conv(Inference& in) {
  const Dims x = in.dims(0, 4), weights = in.dims(1, 4);
  in.require_equal(x[3], weights[2], "the input has {} channels, but the weights are for {}", x[3], weights[2]);
  const Window window = window_for(in.attrs());
  in.set(Type(in.attrs().dtype("to"),
              {x[0], infer_window(in, window[0], x[1], 2), infer_window(in, window[1], x[2], 3), weights[3]}));
}

void lower_conv(Node& node) {
  if (!node.is(op::Conv) || node.output()->dtype() != DType::f32 || node.input(1)->constant()) return;
  const std::optional<Shape> shape = node.input(1)->type.fixed_shape();
  if (!shape || shape->count() == 0 || shape->rank() < 3 || shape->rank() > 4) return;
  if (node.attrs.integer("groups") != 1 || !node.input(0)->type.has_rank()) return;
  static const OpDef op{.name = kRuntimeConv,
                        .max_inputs = 2,
                        .attrs = Attrs(node.op().attrs).set({"size", Ints{}}).set({"to", DType::f32}),
                        .infer = infer_runtime_conv};
  Builder b(node);
  const bool is_line = shape->rank() == 3;
  const auto as_image = [&](Value* x) { return is_line ? unsqueeze(b, x, {2}) : x; };
  const Values inputs{transpose(b, as_image(node.input(0)), {0, 2, 3, 1}),
                      transpose(b, as_image(node.input(1)), {2, 3, 1, 0})};
  Value* y = b.node(op, inputs, Attrs(node.attrs).set({"size", Ints(shape->begin() + 2, shape->end())})).output();
  if (node.input(2)) y = add(b, y, node.input(2));
  y = transpose(b, y, {0, 3, 1, 2});
  lower::replace_node(node, is_line ? squeeze(b, y, {2}) : y);
}

class RuntimeConvKernel : public Kernel {
 public:
  RuntimeConvKernel(const Node& node, Target& target)
      : weights_(node.input(1)->type.fixed_shape().value()),
        conv_{.window = window_for(node.attrs)},
        numerics_(Numerics::of(node, target, weights_[3])),
        gemm_(numerics_,
              {.pixels = fixed_count(node.output()->dims()) / weights_[3],
               .columns = weights_[3],
               .depth = weights_.count(0, 3),
               .gather = weights_[2] % chunk_depth(numerics_) != 0,
               .packed = false},
              target) {}

  void run(Call& call) const override { gemm_.launch(CudaStream::of(call), args(call)); }
  std::string describe(Call& call) const override { return gemm_.describe(args(call)); }

 private:
  GemmArgs args(const Call& call) const {
    GemmArgs args{
        .x = call.in(0).data, .weights = call.in(1).data, .out = numerics_.epilogue(call, nullptr), .batch_axes = 0};
    set_window(args, call, conv_, weights_[2], 1);
    return args;
  }

  Shape weights_;
  lower::FusedConv conv_;
  Numerics numerics_;
  TiledGemm gemm_;
};

const LoweringRegistration kLowering(LoweringPhase::cells,
                                     [](Graph& graph, Target&) { lower::rewrite_nodes(graph, lower_conv); });
const NarrowRegistration kNarrow({kRuntimeConv, input_mask(0, 1)});
const KernelRegistration kKernel(kRuntimeConv, make_kernel<RuntimeConvKernel>);

}  // namespace
}  // namespace treadle::core::cuda
