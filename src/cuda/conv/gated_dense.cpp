// A Dense whose result is multiplied by a tensor of its shape, as in SwiGLU, does that in its epilogue.
#include "cuda/conv/packed_gemm.h"
#include "cuda/registry.h"
#include "lower/rewrite.h"

namespace treadle::core::cuda {
namespace {

using lower::Dense;

// As Dense with no activation, but its fourth input is a factor.
constexpr OpHandle kGatedDense{"GatedDense"};

void fuse_gate(Node& node) {
  if (!node.is(op::Mul) || !lower::same_shape(node.input(0), node.input(1))) return;
  for (const int side : {0, 1}) {
    const Node* dense = node.input(side)->producer(Dense::kOp);
    if (!dense || !dense->output()->only_user() || dense->input(lower::kGemmResidual) ||
        !Dense::of(*dense).activation.is_identity())
      continue;
    static const OpDef op{.name = kGatedDense, .max_inputs = 4, .attrs = dense->op().attrs, .infer = dense->op().infer};
    const Values inputs{dense->input(lower::kGemmX), dense->input(lower::kGemmWeights), dense->input(lower::kGemmBias),
                        node.input(1 - side)};
    Builder b(node);
    b.sources.insert(b.sources.begin(), dense->sources.begin(), dense->sources.end());
    return lower::replace_node(node, b.node(op, inputs, dense->attrs).output());
  }
}

std::unique_ptr<Kernel> make_gated_dense(const Node& node, Target& target) {
  GemmLayer layer = GemmLayer::dense(node, target);
  layer.numerics.is_gated = true;
  return std::make_unique<PackedGemm>(node, target, layer);
}

bool reads_float32(const Node&, int input) { return input == lower::kGemmResidual; }

const LoweringRegistration kLowering(LoweringPhase::fused,
                                     [](Graph& graph, Target&) { lower::rewrite_nodes(graph, fuse_gate); });
const NarrowRegistration kNarrow({kGatedDense, input_mask(lower::kGemmX, lower::kGemmResidual), reads_float32});
const KernelRegistration kKernel(kGatedDense, make_gated_dense);

}  // namespace
}  // namespace treadle::core::cuda
