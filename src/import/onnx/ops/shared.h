#pragma once

#include "import/onnx/op_table.h"
#include "ops/math.h"

// What converters of several families have in common.
namespace treadle::core::onnx {

// The IR op of the same name, on the same inputs.
Values same_op(Builder& b, SourceNode& n);

// As float32 if it is a half-width float, for a computation of several steps; and as float64 if it is no float.
Value* widened(Builder& b, Value* x);
Value* as_scalar(Builder& b, Value* x);  // from any shape with one element; null stays null
bool is_empty(const Value* x);           // null, or known to have no element
Value* less(Builder& b, Value* x, Value* y);
Value* equals(Builder& b, Value* x, Value* y);

// The vector `defaults`, with values[i] at position axes[i]. With null axes it is just `values`.
Value* spread(Builder& b, Value* values, Value* axes, Value* defaults);
// Pads only `axes`, or all of them if that is null.
Value* pad_axes(Builder& b, Value* x, Value* before, Value* after, Value* axes, Value* value = nullptr,
                const Attrs& attrs = {});

// From strides, dilations, pads and auto_pad, the attributes of a sliding window in the IR.
Attrs window_attrs(const SourceNode& n);
Attrs pool_attrs(const SourceNode& n);  // with kernel_shape and ceil_mode too
Value* convolve(Builder& b, const SourceNode& n, Value* x, Value* weights, Value* bias);
// With the attributes transA, transB, alpha and beta.
Value* gemm(Builder& b, const SourceNode& n, Value* x, Value* y, Value* addend);
Value* global_pool(Builder& b, std::string_view reduction, Value* x);
Value* average_pool(Builder& b, const SourceNode& n, Value* x);
// Applies `function` along the node's axis, which before opset 13 stands for all the axes from it on.
Value* along_softmax_axis(Builder& b, const SourceNode& n, Value* x, int64_t opset,
                          Value* (*function)(Builder&, Value*, int64_t axis));
Value* softmax(Builder& b, Value* x, int64_t axis);
// The scale and the bias may be null, or of another dtype.
Value* layer_norm(Builder& b, Value* x, Value* scale, Value* bias, const Attrs& attrs);

// A function named by an attribute, as in a recurrent or a fused op. It takes the parameters that it has from the
// front of `alphas` and `betas`, which may be the same list.
Activation named_activation(const std::string& name, Floats& alphas, Floats& betas);

}  // namespace treadle::core::onnx
