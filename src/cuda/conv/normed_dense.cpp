#include "cuda/conv/normed_dense.h"

#include "cuda/conv/packed_gemm.h"
#include "cuda/registry.h"
#include "lower/rewrite.h"

namespace treadle::core::cuda {
namespace {

using lower::Dense;

// Dense, with the attributes of the RowNorm of its input as well.
constexpr OpHandle kNormedDense{"NormedDense"};

// The norm's scale and shift move into the weights and the bias.
std::unique_ptr<Kernel> make_normed_dense(const Node& node, Target& target) {
  GemmLayer layer = GemmLayer::dense(node, target);
  const std::vector<float> scale = node.attrs.tensor("scale").floats(), shift = node.attrs.tensor("shift").floats();
  const Value* given = node.input(lower::kGemmBias);
  std::vector<double> bias = given ? given->constant()->doubles() : std::vector<double>(layer.columns);
  layer.weights = Tensor::copy_of(layer.weights.converted(DType::f32));
  float* weight = layer.weights.as<float>();
  for (int64_t row = 0; row < layer.channels; ++row) {
    for (double& sum : bias) {
      sum += static_cast<double>(shift[row]) * *weight;
      *weight++ *= scale[row];
    }
  }
  bias.resize(round_up(layer.columns, kUnitColumns) + kWidestTile);
  layer.bias = target.upload(std::vector<float>(bias.begin(), bias.end()));
  const auto filled = [&](float value) {
    return Tensor::from_floats({layer.channels}, std::vector<float>(layer.channels, value));
  };
  const Attrs plain = Attrs(node.attrs).set({"scale", filled(1)}).set({"shift", filled(0)});
  return std::make_unique<PackedGemm>(node, target, layer, &plain);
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
