// Conv, ConvTranspose, pools and MatMul become the fused ops, between Transposes.
#include "lower/channels_last.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {
namespace {

bool has_fast_dtype(const Value* x) { return is_float(x->dtype()) && x->dtype() != DType::f64; }
bool is_weights(const Value* w) { return w->constant() && w->constant()->count() > 0; }
bool is_line_or_image(const Value* x) { return x->type.has_rank() && (x->rank() == 3 || x->rank() == 4); }

bool has_constant_operands(const Node& conv) {
  return is_weights(conv.input(1)) && (!conv.input(2) || conv.input(2)->constant());
}

Value* convolve(Builder& b, const Node& node, Value* x) {
  const Tensor& w = *node.input(1)->constant();
  const FusedConv conv{.window = image_window(node, Ints(w.shape.begin() + 2, w.shape.end())),
                       .groups = node.attrs.integer("groups"),
                       .dtype = x->dtype()};
  return conv.add(b, {x, b.constant(channels_last_weights(w, conv.window)), node.input(2)}).output();
}

Value* pool(Builder& b, const Node& node, Value* x) {
  const bool average = node.is(op::AveragePool);
  const FusedPool fused{image_window(node, node.attrs.ints("size")), average, average && node.attrs.flag("count_pads")};
  return fused.add(b, x).output();
}

void convert_window(Node& node, Value* (*convert)(Builder&, const Node&, Value*)) {
  Builder b(node);
  const int rank = node.output()->rank();  // known even where the input's is not
  Value* y = convert(b, node, to_channels_last(b, node.input(0), rank));
  if (y) replace_node(node, to_channels_first(b, y, rank));
}

void convert_matmul(Node& node) {
  Value *x = node.input(0), *w = node.input(1);
  if (!x->type.has_rank() || !is_weights(w) || w->rank() != 2) return;
  Builder b(node);
  replace_node(node, Dense{.dtype = x->dtype()}.add(b, {x, w}).output());
}

}  // namespace

void convert_gemm(Node& node) {
  if (!node.input(0) || !has_fast_dtype(node.input(0))) return;
  if (node.is(op::MatMul)) {
    convert_matmul(node);
  } else if (node.is(op::Conv) || node.is(op::ConvTranspose)) {
    if (!has_constant_operands(node)) return;
    if (is_line_or_image(node.output())) return convert_window(node, node.is(op::Conv) ? convolve : convolve_by_phases);
    if (!node.is(op::Conv) || node.input(1)->rank() != 5) return;
    Builder b(node);
    if (Value* y = convolve_by_frames(b, node)) replace_node(node, y);
  } else if (node.is(op::MaxPool) || node.is(op::AveragePool)) {
    if (is_line_or_image(node.input(0))) convert_window(node, pool);
  }
}

}  // namespace treadle::core::lower
