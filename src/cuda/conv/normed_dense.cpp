#include "cuda/conv/normed_dense.h"

#include "cuda/conv/packed_gemm.h"
#include "cuda/registry.h"
#include "lower/rewrite.h"

namespace treadle::core::cuda {
namespace {

using lower::Dense;

// Dense, with the attributes of the RowNorm of its input as well.
constexpr OpHandle kNormedDense{"NormedDense"};

std::unique_ptr<Kernel> make_normed_dense(const Node& node, Target& target) {
  return std::make_unique<PackedGemm>(node, target, GemmLayer::dense(node, target), &node.attrs);
}

const KernelRegistration kKernel(kNormedDense, make_normed_dense);

}  // namespace

void join_norm_to_dense(Node& dense) {
  const Node* norm = dense.is(Dense::kOp) ? dense.input(lower::kGemmX)->producer(RowNorm::kOp) : nullptr;
  if (!norm || norm->output_count() > 1 || !norm->output()->only_user() || size_of(norm->output()->dtype()) != 2)
    return;
  if (!may_have_few_rows(dense) || !FewRowsGemm::can_normalize(norm->output()->dims().back().value())) return;
  const auto joined = [](Attrs attrs, const Attrs& over) {
    for (const Attr& attr : over.all()) attrs.set(attr);
    return attrs;
  };
  static const OpDef op{.name = kNormedDense,
                        .max_inputs = dense.op().max_inputs,
                        .attrs = joined(norm->op().attrs, dense.op().attrs),
                        .infer = dense.op().infer};
  Values inputs = dense.inputs();
  inputs[lower::kGemmX] = norm->input(0);
  Node& made = Builder(dense).node(op, inputs, joined(norm->attrs, dense.attrs));
  made.add_sources(*norm);
  lower::replace_node(dense, made.output());
}

}  // namespace treadle::core::cuda
