// Scales, biases, residuals and activations join the FusedConv or Dense before them.
#include <algorithm>
#include <cmath>

#include "lower/ops.h"
#include "lower/rewrite.h"
#include "ops/round_numbers.h"

namespace treadle::core::lower {
namespace {

// A GEMM with no activation yet, and the nodes, last first, by which its output alone reaches a value.
struct Source {
  Node* gemm;
  std::vector<Node*> path;

  int64_t channels() const { return gemm->output()->dims().back().value(); }
};

bool adds_or_drops_axes(const Node& node) { return (node.is(op::Squeeze) || node.is(op::Unsqueeze)) && node.input(1); }
bool is_view(const Node& node) { return node.op().has(kView); }
bool moves_data(const Node& node) { return is_view(node) || node.is(op::Transpose) || node.is(op::Slice); }

std::optional<Source> find_source(const Value* value, bool (*passes)(const Node&)) {
  std::vector<Node*> path;
  for (Node* node = value->producer(); node && !value->is_result() && data_uses(value) == 1; node = value->producer()) {
    if (node->is(FusedConv::kOp) || node->is(Dense::kOp)) {
      const Activation activation =
          node->is(Dense::kOp) ? Dense::of(*node).activation : FusedConv::of(*node).activation;
      if (!activation.is_identity()) break;
      return Source{node, path};
    }
    if (!passes(*node)) break;
    path.push_back(node);
    value = node->input(0);
  }
  return std::nullopt;
}

// Puts a GEMM of other inputs in the place of the source's, and drops `absorbed`, whose operand the source gives.
void absorb(const Source& source, Node& absorbed, Value* operand, const Values& inputs,
            const Activation& activation = {}) {
  Node& old = *source.gemm;
  Builder b(old);
  const auto add = [&](auto op) -> Node& {
    op.activation = activation;
    return op.add(b, inputs);
  };
  Node& fused = old.is(Dense::kOp) ? add(Dense::of(old)) : add(FusedConv::of(old));
  fused.add_sources(absorbed);
  replace_node(absorbed, operand);
  replace_node(old, fused.output());
}

Values inputs_of(const Source& source) {
  Values inputs = source.gemm->inputs();
  inputs.resize(kGemmResidual + 1);
  return inputs;
}

// One number per channel, if that is how the constant applies to `operand` and it leaves the shape as it is.
std::optional<std::vector<float>> per_channel(const Value* constant, const Value* operand, int64_t channels) {
  const Tensor* tensor = constant->constant();
  if (!tensor || !operand->type.has_rank() || tensor->rank() > operand->rank()) return std::nullopt;
  if (tensor->count() == 1) return std::vector<float>(channels, static_cast<float>(tensor->get(0)));
  if (tensor->count() != channels || tensor->shape.back() != channels || operand->dims().back() != channels) {
    return std::nullopt;
  }
  return tensor->floats();
}

Tensor scaled_weights(const Node& gemm, const std::vector<float>& scales) {
  const Tensor& weights = *gemm.input(kGemmWeights)->constant();
  Tensor scaled = Tensor::copy_of(weights.converted(DType::f32));
  const bool by_column = gemm.is(Dense::kOp);
  float* next = scaled.as<float>();
  for (int64_t row = 0, columns = scaled.count() / scaled.shape[0]; row < scaled.shape[0]; ++row) {
    for (int64_t column = 0; column < columns; ++column) *next++ *= scales[by_column ? column : row];
  }
  return scaled;
}

bool fuse_constant(Node& node, Binary function, Value* operand, const Value* constant) {
  const auto source = find_source(operand, is_view);
  if (!source) return false;
  const auto numbers = per_channel(constant, operand, source->channels());
  Values inputs = inputs_of(*source);
  if (!numbers || (function == Binary::Mul && inputs[kGemmResidual])) return false;
  // A scale that is not finite would turn the zeros of padding into NaN.
  if (!std::ranges::all_of(*numbers, [](float number) { return std::isfinite(number); })) return false;
  if (function == Binary::Mul && are_round(*inputs[kGemmWeights]->constant()) && !are_round(*numbers)) return false;

  Builder b(*source->gemm);
  std::vector<float> bias =
      inputs[kGemmBias] ? inputs[kGemmBias]->constant()->floats() : std::vector<float>(numbers->size());
  for (size_t i = 0; i < bias.size(); ++i) {
    const float number = (*numbers)[i];
    bias[i] = function == Binary::Mul ? bias[i] * number : bias[i] + (function == Binary::Sub ? -number : number);
  }
  inputs[kGemmBias] = b.constant(Tensor::from_floats({source->channels()}, bias));
  if (function == Binary::Mul) inputs[kGemmWeights] = b.constant(scaled_weights(*source->gemm, *numbers));
  absorb(*source, node, operand, inputs);
  return true;
}

// The GEMM may now read a later node, so the graph must be sorted afterwards.
bool fuse_residual(Node& node, Value* operand, Value* residual) {
  const auto source = find_source(operand, adds_or_drops_axes);
  if (!source || source->gemm->input(kGemmResidual) || !same_shape(operand, residual)) return false;
  // The residual might be computed from the GEMM's shape.
  const auto has_one_user = [](const Node* step) { return step->output()->only_user() != nullptr; };
  if (!has_one_user(source->gemm) || !std::ranges::all_of(source->path, has_one_user)) return false;
  Builder b(node);
  for (const Node* view : source->path)
    residual = b.op(view->is(op::Squeeze) ? "Unsqueeze" : "Squeeze", {residual, view->input(1)});
  Values inputs = inputs_of(*source);
  inputs[kGemmResidual] = residual;
  absorb(*source, node, operand, inputs);
  return true;
}

// The activation of GEMMs that are joined, as the phases of a ConvTranspose are, moves to each of them.
void fuse_into_parts(Node& node) {
  const Value* value = node.input(0);
  const auto is_private = [](const Value* x) { return x->producer() && !x->is_result() && data_uses(x) == 1; };
  while (is_private(value) && moves_data(*value->producer())) value = value->producer()->input(0);
  // A phase with no taps repeats the bias.
  if (Node* repeat = is_private(value) ? value->producer(op::Expand) : nullptr;
      repeat && repeat->input(0)->constant()) {
    repeat->set_input(0, Builder(*repeat).op(node.op().name, {repeat->input(0)}, node.attrs));
    return replace_node(node, node.input(0));
  }
  Node* joined = is_private(value) ? value->producer(op::Concat) : nullptr;
  const auto is_gemm = [](const Value* part) { return find_source(part, moves_data).has_value(); };
  if (!joined || !std::ranges::any_of(joined->inputs(), is_gemm)) return;
  for (size_t i = 0; i < joined->inputs().size(); ++i) {
    Builder b(*joined);
    Node& copy = b.copy(node, {joined->input(i)});
    joined->set_input(i, copy.output());
    fuse_epilogue(copy);
  }
  replace_node(node, node.input(0));
}

}  // namespace

void fuse_epilogue(Node& node) {
  Value *a = node.input(0), *b = node.input(1);
  if (const auto activation = as_unary(node)) {
    if (node.output()->dtype() != a->dtype()) return;
    const auto source = find_source(a, moves_data);
    return source ? absorb(*source, node, a, source->gemm->inputs(), *activation) : fuse_into_parts(node);
  }
  const auto function = as_binary(node);
  if (function != Binary::Add && function != Binary::Mul && function != Binary::Sub) return;
  if (fuse_constant(node, *function, a, b) || function == Binary::Sub || fuse_constant(node, *function, b, a)) return;
  if (function == Binary::Add && !fuse_residual(node, a, b)) fuse_residual(node, b, a);
}

}  // namespace treadle::core::lower
