#include "cpu/lowering.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "base/log.h"
#include "cpu/conv/chain.h"
#include "cpu/conv/layer.h"
#include "cpu/group_norm.h"
#include "cpu/instruction.h"
#include "cpu/narrow/byte_ops.h"
#include "cpu/narrow/select.h"
#include "cpu/recurrent/narrow.h"
#include "cpu/recurrent/stack.h"
#include "lower/attention.h"
#include "lower/caches.h"
#include "lower/decompose.h"
#include "lower/lower.h"
#include "lower/quantized.h"
#include "lower/rewrite.h"
#include "ops/checks.h"
#include "ops/compose.h"

namespace treadle::core::cpu {
namespace {

// The weights of a convolution tell the rank of its input, which a Transpose that moves nothing makes known.
void declare_rank(Node& node) {
  if (!(node.is(op::Conv) || node.is(op::ConvTranspose)) || node.input(0)->type.has_rank() ||
      !node.input(1)->type.has_rank())
    return;
  Ints axes(node.input(1)->rank());
  std::iota(axes.begin(), axes.end(), 0);
  node.set_input(0, Builder(node).op("Transpose", {node.input(0)}, {{"perm", axes}}));
}

// Several filters for each channel become a depthwise convolution of repeated channels.
void repeat_channels(Node& node) {
  if (!node.is(lower::FusedConv::kOp)) return;
  lower::FusedConv conv = lower::FusedConv::of(node);
  const Filters filters(node);
  const int64_t repeats = filters.count / conv.groups;
  if (filters.channels != 1 || conv.groups == 1 || repeats == 1 || repeats >= kLine) return;
  Builder b(node);
  Values inputs = node.inputs();
  Value* x = inputs[lower::kGemmX];
  Value* repeated = expand(b, unsqueeze(b, x, {4}), b.ints({repeats}));
  inputs[lower::kGemmX] = merge_axes(b, repeated, 3);
  conv.groups = filters.count;
  lower::replace_node(node, conv.add(b, inputs).output());
}

// LRN's sums of squares are an average pool whose rows are the channels.
void expand_lrn(Node& node) {
  if (!node.is(op::LRN) || node.input(0)->dtype() != DType::f32 || !node.input(0)->type.has_rank()) return;
  Builder b(node);
  Value* x = node.input(0);
  const int64_t size = node.attrs.integer("size");
  const lower::FusedPool pool{
      {WindowAxis{.size = size, .pad_begin = (size - 1) / 2, .pad_end = size / 2}, {}}, true, true};
  Value* positions = reduce(b, "ReduceProd", axis_sizes(b, x, 2), {0}, false);
  Value* squares = reshape(b, mul(b, x, x), int_vector(b, {axis_sizes(b, x, 0, 2), b.integer(1), positions}));
  Value* mean = reshape(b, pool.add(b, squares).output(), shape_of(b, x));
  Value* base = add(b, mul(b, mean, node.attrs.real("alpha")), node.attrs.real("bias"));
  lower::replace_node(node, div(b, x, b.op("Pow", {base, scalar_like(b, x, node.attrs.real("beta"))})));
}

// Whether a LayerNorm's scale or bias has one element for each that is normalised together.
bool covers_normalized_axes(const Node& norm, const Value* operand) {
  const Value* x = norm.input(0);
  if (operand == nullptr) return true;
  if (!x->type.has_rank() || !operand->type.has_rank()) return false;
  const int count = x->rank() - normalize_axis(norm.attrs.integer("axis"), x->rank());
  for (int back = 1; back <= std::max(count, operand->rank()); ++back) {
    const Dim own = back <= operand->rank() ? operand->type.dim(-back) : 1;
    if (own != (back <= count ? x->type.dim(-back) : 1)) return false;
  }
  return true;
}

// Scales and biases of any other shape become elementwise ops.
void split_layer_norm(Node& node) {
  if (!node.is(op::LayerNorm)) return;
  Value *scale = node.input(1), *bias = node.input(2);
  if (covers_normalized_axes(node, scale) && covers_normalized_axes(node, bias)) return;
  Builder builder(node);
  Value* y = builder.op("LayerNorm", {node.input(0)}, node.attrs);
  if (scale != nullptr) y = builder.op("Mul", {y, scale});
  if (bias != nullptr) y = builder.op("Add", {y, bias});
  lower::replace_node(node, y);
}

// Only Winograd's last stage can pool. It does so before the activation, which must therefore keep order.
void split_pool(Node& node) {
  if (!node.is(lower::FusedConv::kOp)) return;
  lower::FusedConv conv = lower::FusedConv::of(node);
  const auto [rows, columns] = std::exchange(conv.pool, {1, 1});
  if (rows * columns == 1 ||
      (!has_bfloat_weights(node) && winograd_tile(node) > 0 && !Epilogue(conv.activation).follows))
    return;
  Builder builder(node);
  const lower::FusedPool pool{.window = {WindowAxis{rows, rows}, WindowAxis{columns, columns}}};
  lower::replace_node(node, pool.add(builder, conv.add(builder, node.inputs()).output()).output());
}

// Applies a rule to each node that may compute in bfloat16. A Chain waits for memory, and would gain nothing.
void round_layers(Graph& graph, const BackendOptions& options, const std::function<void(Node&)>& rule) {
  std::set<const Graph*> chains;
  for_each_node(graph, [&](const Node& node) {
    if (node.op().name == kChain) chains.insert(&node.region());
  });
  lower::rewrite_nodes(graph, [&](Node& node) {
    const bool is_kept = std::ranges::find_first_of(node.sources, options.keep_fp32) != node.sources.end();
    if (!is_kept && !chains.contains(&node.graph())) rule(node);
  });
}

// Of the ops that could be decomposed.
bool has_kernel(const Node& node) {
  return has_conversion_kernel(node) || node.is_any({op::CheckLengths, op::CheckDivisor});
}

}  // namespace

void lower_graph(Graph& graph, const BackendOptions& options) {
  const Routines& routines = chosen_routines();
  const bool rounds = options.precision == Precision::bf16;
  if (rounds && find_microkernel(routines, DType::bf16) == nullptr)
    notice("this processor has neither AMX nor AVX512-BF16, so it computes in fp32");
  lower::widen(graph);
  lower::cache_in_loops(graph, {DType::f32, false, 1, kMaxDimension});
  if (lower::has_op(graph, op::Dequantize)) {
    lower::quantize_gemms(graph, [&](const Node& node) { return has_quantized_kernel(node, routines); });
    lower::rewrite_nodes(graph, [&](Node& node) { quantize_recurrence(node, routines); });
  }
  lower::rewrite_nodes(graph, keep_channels_last);
  lower::decompose(graph, [](const Node& node) {
    return lower::can_fuse_attention(node) || is_per_tensor(node) || has_kernel(node);
  });
  lower::rewrite_nodes(graph, declare_rank);
  lower::fuse_gemms(graph);
  lower::fuse_pools(graph);
  // First, since a layer's epilogue would take the Dequantize before a MatMul; again, for each Quantize that has moved.
  fold_conversions(graph, routines);
  lower::fuse_quantized(graph);
  fold_conversions(graph, routines);
  lower::fuse_attention(graph, 1);
  lower::decompose(graph, has_kernel);
  lower::rewrite_nodes(graph, [](Node& node) {
    for (const auto rule : {split_pool, repeat_channels, split_layer_norm, expand_lrn}) {
      if (!node.is_erased()) rule(node);
    }
  });
  if (rounds) round_layers(graph, options, [&](Node& node) { round_recurrence(node, routines); });
  stack_layers(graph);
  lower::group_elementwise(graph, has_instruction);
  join_chains(graph);
  if (!rounds) return;
  round_layers(graph, options, [&](Node& node) {
    round_weights(node, routines);
    split_pool(node);
  });
}

}  // namespace treadle::core::cpu
