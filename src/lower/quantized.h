#pragma once

#include <functional>
#include <optional>

#include "lower/ops.h"
#include "ops/quantize.h"

// Lowers float layers between Dequantize and Quantize to layers on the quantised values. A back end calls
//
//   widen, quantize_gemms, decompose (keeping what is_per_tensor), fuse_gemms, fuse_quantized
//
// and decomposes whatever Quantize and Dequantize nodes it then has no kernel for.
namespace treadle::core::lower {

// These follow the four of GemmInput. Vectors are constants, with an element for each of the M output channels.
enum QuantizedInput : uint8_t {
  kGemmScale = kGemmResidual + 1,  // float32 [M]
  kGemmWeightZeroPoint,            // float32 [M], or like kGemmBlockScale; absent if all are 0
  kGemmPostScale,                  // float32 [M]; this and the next are present if it `rounds`
  kGemmPostBias,
  kGemmDynamicScale,      // a float32 scalar; this and the next are present if x is quantised at run time
  kGemmDynamicZeroPoint,  // a scalar of x's dtype
  kGemmBlockScale,        // float32 [ceil(K / block), M]; present if `block` is not 0
  kQuantizedInputCount,
};

// QuantizedConv and QuantizedDense have the shapes of FusedConv and Dense. x and the weights are each int8 or uint8.
//
//   v = (x - x's zero point) . (weights - their zero point)      in int32; padding adds nothing
//   v = v * dynamic scale * scale + bias                         in float32 from here on; the bias is always present
//   v = clamp(round(v), low, high) * post scale + post bias      if it `rounds`
//   y = activation(v + residual)
//
// The residual is dequantised first if `residual` is set, and y is quantised if `output` is.
struct QuantizedGemm {
  static constexpr OpHandle kConv{"QuantizedConv"};
  static constexpr OpHandle kDense{"QuantizedDense"};
  // Beyond this depth the accumulators could overflow.
  static constexpr int64_t kMaxDepth = 32768;

  bool is_conv = false;
  std::array<WindowAxis, 2> window;
  int64_t groups = 1;
  bool transposed = false;  // a QuantizedDense's weights are [M, K]
  bool fp8 = false;         // x and the weights are codes of ops/fp8.h, with no zero points
  int32_t x_zero_point = 0;

  // A QuantizedDense whose x is float32. Each `block` of its depth has scales of its own, and its weights fit `bits`.
  int64_t block = 0, bits = 8;

  // Stands for a Quantize and a Dequantize in the middle of the epilogue.
  bool rounds = false;
  double low = 0, high = 0;
  std::optional<Quantization> residual, output;
  Activation activation;
  DType dtype = DType::f32;  // of y, unless `output` is set; a back end may narrow it

  static bool is(const Node& node) { return node.is(kConv) || node.is(kDense); }
  static QuantizedGemm of(const Node& node);
  Node& add(Builder& builder, const Values& inputs) const;
};

// The weights as int8 [M, K] (fp8 codes stay as they are), with what is left of their zero points, and each row's sum
// with that taken off. A constant zero point of x adds -zero_point * sum to the accumulators.
struct SignedWeights {
  explicit SignedWeights(const Node& node);

  Tensor values;
  std::vector<int32_t> zero_points, sums;
};

// Makes a Conv of one or two spatial axes, or a MatMul by a matrix, a QuantizedConv or a QuantizedDense with an empty
// epilogue, if its weights are quantised and the back end `accepts` the new node.
void quantize_gemms(Graph& graph, const std::function<bool(const Node&)>& accepts);

// Keeps tensors in bytes between those layers. Quantize moves up through views and Concat and
// through a FusedPool that takes maxima, until it cancels a Dequantize or joins an epilogue with what lies between.
void fuse_quantized(Graph& graph);

// The second half of fuse_quantized(), for one node.
void fuse_quantized_epilogue(Node& node);

}  // namespace treadle::core::lower
