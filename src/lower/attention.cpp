#include "lower/attention.h"

#include <algorithm>
#include <cstring>

#include "ir/inference.h"
#include "lower/projections.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {
namespace {

using enum Attention::Input;
using enum FusedAttention::Input;

const Ints kPlainOrder{0, 1, 2, 3};

Dims output_dims(Inference& in, std::vector<Dims> inputs) {
  inputs.push_back(in.has(kLengths) ? in.dims(kLengths, 1) : Dims());
  for (const int operand : {kKey, kValue}) {
    const int cache = operand == kKey ? kKeyCache : kValueCache;
    if (!in.has(cache)) continue;
    Dims held = in.dims(cache, 4);
    if (in.attrs().flag("time_major")) std::rotate(held.begin(), held.begin() + 1, held.begin() + 3);
    for (const int axis : {0, 1, 3}) in.unify(held[axis], inputs[operand][axis], "the past's and the new sizes");
    if (in.has(kCachedSize)) inputs[operand][2] = inputs[operand][2] + in.contents(kCachedSize).value()[0];
  }
  return attention_dims(in, inputs);
}

void infer_cached(Inference& in) {
  std::vector<Dims> inputs;
  for (int input = 0; input < kLengths; ++input) inputs.push_back(in.has(input) ? in.dims(input, 4) : Dims());
  in.set(Type(in.dtype(kQuery), output_dims(in, inputs)));
}

void infer_fused(Inference& in) {
  const Dims dims = output_dims(in, Layout::sizes(in, kLayout));
  Dims ordered;
  for (const int64_t axis : in.attrs().ints("perm")) ordered.push_back(dims[axis]);
  in.set(Type(in.attrs().dtype("to"), ordered));
}

void infer_rotary(Inference& in) {
  const Dims x = Layout::sizes(in, FusedRotary::kLayout)[0];
  for (const int table : {FusedRotary::kCos, FusedRotary::kSin}) {
    const Dims both = in.broadcast(x, in.in(table).dims());
    for (int axis = 0; axis < 4; ++axis) in.unify(x[axis], both[axis], "the input's and its table's sizes");
  }
  in.set(Type(in.attrs().dtype("to"), x));
}

const OpDef& fused_attention_op() {
  static const OpDef op{.name = FusedAttention::kOp,
                        .max_inputs = kCachedSize + 1,
                        .attrs = Attention()
                                     .attrs()
                                     .set({"time_major", false})
                                     .set({"perm", kPlainOrder})
                                     .set({"to", DType::f32})
                                     .set({"bfloat16", false}),
                        .size_inputs = input_mask(kLayout, kLayoutChecks, kCachedSize),
                        .infer = infer_fused};
  return op;
}

void fuse_rotary(Node& node, const SymbolOrigins& origins, int64_t alignment) {
  static const OpDef op{.name = FusedRotary::kOp,
                        .max_inputs = FusedRotary::kLayoutChecks + 1,
                        .attrs = {{"interleaved", false}, {"to", DType::f32}},
                        .size_inputs = input_mask(FusedRotary::kLayout, FusedRotary::kLayoutChecks),
                        .infer = infer_rotary};
  Builder b(node);
  const StridedView x = StridedView::with_aligned_rows(node.input(0), alignment);
  const Layout layout = Layout::encode(b, origins, {&x, 1});
  const Values inputs{x.base, node.input(1), node.input(2), layout.views, layout.checks};
  node.graph().replace(node.output(), b.node(op, inputs, Attrs(node.attrs).set({"to", x.base->dtype()})).output());
}

void fuse_one(Node& node, const SymbolOrigins& origins, int64_t alignment) {
  Builder b(node);
  Values inputs = node.inputs();
  inputs.resize(kCachedSize + 1);
  StridedView views[kLengths];
  for (int i = 0; i < kLengths; ++i) {
    if (inputs[i])
      views[i] =
          i <= kValue ? StridedView::with_aligned_rows(inputs[i], alignment) : StridedView::with_dense_rows(inputs[i]);
    inputs[i] = views[i].base;
  }
  const Layout layout = Layout::encode(b, origins, views);
  inputs[kLayout] = layout.views;
  inputs[kLayoutChecks] = layout.checks;
  // The kernel must write to the caches themselves, not to widened copies.
  for (const int cache : {kKeyCache, kValueCache}) {
    if (const Node* cast = inputs[cache] ? inputs[cache]->producer(op::Cast) : nullptr) inputs[cache] = cast->input(0);
  }
  const Node* reader = node.output()->only_user();
  const auto perm = reader ? permutation_of(reader->output()) : std::nullopt;
  const bool transposes = perm && perm->back() == 3;
  Attrs attrs = node.attrs;
  attrs.set({"perm", transposes ? *perm : kPlainOrder}).set({"to", node.output()->dtype()});
  node.graph().replace(transposes ? reader->output() : node.output(),
                       b.node(fused_attention_op(), inputs, attrs).output());
}

StridedOperand cache_of(const Operands& call, int input) {
  StridedOperand cache = StridedOperand::of(call.in(input));
  if (!call.attrs().flag("time_major")) return cache;
  for (auto* numbers : {&cache.sizes, &cache.strides})
    std::rotate(numbers->begin(), numbers->begin() + 1, numbers->begin() + 3);
  return cache;
}

void append_rows(const StridedOperand& rows, StridedOperand& cache, int64_t cached) {
  const int64_t bytes = size_of(rows.dtype);
  const auto row = [&](const StridedOperand& of, int64_t batch, int64_t head, int64_t index) {
    return static_cast<char*>(of.data) + (batch * of.strides[0] + head * of.strides[1] + index * of.strides[2]) * bytes;
  };
  for (int64_t i = 0; i < rows.sizes[0] * rows.sizes[1]; ++i) {
    const int64_t batch = i / rows.sizes[1], head = i % rows.sizes[1];
    for (int64_t index = 0; index < rows.sizes[2]; ++index)
      std::memcpy(row(cache, batch, head, cached + index), row(rows, batch, head, index), rows.sizes[3] * bytes);
  }
}

}  // namespace

FusedAttention::Operands FusedAttention::operands(const core::Operands& call) {
  const auto view = [&](int operand) { return StridedOperand::of(call, kLayout, operand); };
  Operands operands{view(kQuery), view(kKey), view(kValue), view(kBias), view(kMask)};
  const StridedOperand stored = StridedOperand::of(call.out());
  operands.output = stored;
  const Ints& perm = call.attrs().ints("perm");
  for (int axis = 0; axis < 4; ++axis) {
    operands.output.sizes[perm[axis]] = stored.sizes[axis];
    operands.output.strides[perm[axis]] = stored.strides[axis];
  }
  if (call.has(kLengths)) operands.lengths = call.in(kLengths).as<int64_t>();
  if (!call.has(kCached)) return operands;
  operands.key_cache = cache_of(call, kKeyCache);
  operands.value_cache = cache_of(call, kValueCache);
  operands.cached = call.in(kCached).as<int64_t>();
  return operands;
}

FusedAttention::Operands FusedAttention::operands_on_host(const core::Operands& call) {
  Operands all = operands(call);
  if (!all.cached) return all;
  const int64_t keys = *all.cached + all.key.sizes[2];
  append_rows(all.key, all.key_cache, *all.cached);
  append_rows(all.value, all.value_cache, *all.cached);
  all.key = all.key_cache;
  all.value = all.value_cache;
  all.key.sizes[2] = keys;
  all.value.sizes[2] = keys;
  return all;
}

Node& CachedAttention::add(Builder& b, const Attention& attention, const Values& inputs, bool is_time_major) {
  static const OpDef op{.name = kOp,
                        .max_inputs = kCachedSize + 1,
                        .attrs = Attention().attrs().set({"time_major", false}),
                        .size_inputs = input_mask(kCachedSize),
                        .infer = infer_cached};
  return b.node(op, inputs, attention.attrs().set({"time_major", is_time_major}));
}

bool can_fuse_attention(const Node& node) {
  if (!node.is_any({op::Attention, op::Rotary}) || node.is_dynamic || node.output()->dtype() == DType::f64)
    return false;
  const auto has_rank = [](const Value* input) { return !input || input->type.has_rank(); };
  const auto has_fixed_heads = [](const Value* x) {
    return x->rank() == 4 && x->dims()[3].is_constant() && x->dims()[3] != 0;
  };
  return std::ranges::all_of(node.inputs(), has_rank) && has_fixed_heads(node.input(0)) &&
         has_fixed_heads(node.output());
}

void fuse_attention(Graph& graph, int64_t alignment) {
  rewrite_graphs(graph, merge_projections);
  rewrite_graphs(graph, [&](Graph& part) {
    SymbolOrigins origins;
    for (Value* param : part.params()) origins.note(param);
    for (Node* node : part.nodes()) {
      if (node->is_any({op::Attention, CachedAttention::kOp})) {
        fuse_one(*node, origins, alignment);
      } else if (node->is(op::Rotary)) {
        fuse_rotary(*node, origins, alignment);
      } else {
        for (Value* output : node->outputs()) origins.note(output);
      }
    }
  });
}

}  // namespace treadle::core::lower
