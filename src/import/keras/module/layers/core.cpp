#include "import/keras/module/layers/activation.h"
#include "ops/compose.h"
#include "ops/quantize.h"

namespace treadle::core::keras {
namespace {

// The first weight, which stays in bytes if it is quantised. Its divisors then lie along `axis`.
Value* matrix_of(const Call& call, int axis) {
  if (!is_int8(call.layer)) return call.weight(0, 2);
  const Tensor &values = call.layer.weights.front(), &divisors = call.layer.weights.back();
  require(values.rank() == 2 && divisors.count() == values.shape[axis],
          "its quantized weights are out of order; save the model as .keras");
  Floats scales = divisors.doubles();
  for (double& scale : scales) scale = 1 / scale;
  const Shape shape = axis == 0 ? Shape{divisors.count(), 1} : Shape{divisors.count()};
  return dequantize(call.b, call.b.constant(values.converted(DType::i8)),
                    call.b.constant(Tensor::from_doubles(DType::f32, shape, scales)));
}

// A quantised layer rounds each row of its input to 8 bits, by the row's own largest magnitude.
Value* rounded_rows(const Call& call, Value* x) {
  Builder& b = call.b;
  const Config options = call["quantization_config"]["config"], quantizer = options["activation_quantizer"];
  if (options && !quantizer) return x;
  const Config settings = quantizer["config"];
  require(quantizer["class_name"].text("AbsMaxQuantizer") == "AbsMaxQuantizer",
          "its input's quantizer is not supported");
  const Floats range =
      settings["value_range"] ? settings["value_range"].tensor(DType::f64).doubles() : Floats{-127, 127};
  require(range.size() == 2, "its quantizer's value_range should be two numbers");
  Value* largest = add(b, reduce(b, "ReduceMax", b.op("Abs", {x}), {-1}, true), settings["epsilon"].real(1e-7));
  Value* factor = div(b, scalar_like(b, x, range[1]), largest);
  return div(b, apply_unary(b, b.op("Round", {mul(b, x, factor)}), {Unary::Clip, range[0], range[1]}), factor);
}

Flows dense(const Call& call) {
  Value* y = call.b.op("MatMul", {is_int8(call.layer) ? rounded_rows(call, call.x()) : call.x(), matrix_of(call, 1)});
  if (with_bias<0>(call.layer).trained > 0) y = add(call.b, y, call.weight(1));
  return {{activate(call, y, call["activation"])}};
}

WeightCount einsum_weights(const Layer& layer) { return {layer.config["bias_axes"] ? 2 : 1}; }

Flows einsum_dense(const Call& call) {
  Value* y = einsum(call.b, call["equation"].text(), {call.x(), call.weight(0)});
  if (Value* bias = call.optional_weight(1)) y = add(call.b, y, bias);
  return {{activate(call, y, call["activation"])}};
}

Value* differs_from(Builder& b, Value* x, double value) {
  return b.op("Not", {b.op("Equal", {x, scalar_like(b, x, value)})});
}

Flows embedding(const Call& call) {
  Value* ids = call.input();
  Value* mask = call["mask_zero"].flag() ? differs_from(call.b, ids, 0) : nullptr;
  if (ids->dtype() != DType::i64) ids = cast(call.b, ids, DType::i32);
  return {{gather(call.b, matrix_of(call, 0), ids, 0), mask}};
}

Flows masking(const Call& call) {
  Builder& b = call.b;
  Value* x = call.input();
  Value* mask = reduce(b, "ReduceMax", differs_from(b, x, call["mask_value"].real()), {-1}, false);
  // With the usual mask value, masked steps are zeros already.
  if (call["mask_value"].real() != 0) x = where(b, unsqueeze(b, mask, {-1}), x, scalar_like(b, x, 0));
  return {{x, mask}};
}

Flows identity(const Call& call) { return call.inputs; }

// These two are private to keras.applications: ConvNeXt's, and InceptionResNetV2's.
Flows layer_scale(const Call& call) { return {{mul(call.b, call.x(), call.weight(0))}}; }

Flows scaled_residual(const Call& call) {
  require(call.inputs.size() == 2, "it takes two inputs, not {}", call.inputs.size());
  return {{add(call.b, call.inputs[0].value, mul(call.b, call.inputs[1].value, call["scale"].real()))}};
}

// Every step of every row becomes a row of its own.
Flows time_distributed(const Call& call) {
  Builder& b = call.b;
  require(!call.inputs.empty(), "it has no input");
  Flows rows;
  for (const auto& [x, mask] : call.inputs) {
    require(x->rank() >= 3, "its input needs a batch axis, a time axis and more, but is {}", x->type);
    rows.push_back({merge_axes(b, x, 0), mask != nullptr && mask->rank() > 2 ? merge_axes(b, mask, 0) : nullptr});
  }
  Value* steps = axis_sizes(b, call.inputs[0].value, 0, 2);
  Flows outputs = apply(call.of_part(call.layer.parts[0], rows));
  for (auto& [y, mask] : outputs) {
    y = split_axis(b, y, 0, {steps});
    if (call.version().major >= 3) {
      mask = call.version().at_least(3, 16) ? nullptr : call.mask();
    } else if (mask != nullptr) {
      mask = split_axis(b, mask, 0, {steps});
    } else {
      for (mask = call.mask(); mask != nullptr && mask->rank() > 2;) mask = reduce(b, "ReduceMax", mask, {-1}, false);
    }
  }
  return outputs;
}

const LayerRegistration kLayers{
    {{"Dense"}, dense, kKeepsMask | kInKeras1 | kTakesInt8, with_bias<1>},
    {{"EinsumDense"}, einsum_dense, 0, einsum_weights},
    {{"Embedding"}, embedding, kInKeras1 | kTakesInt8, one_weight},
    {{"Masking"}, masking, kInKeras1},
    {{"Identity", "ActivityRegularization"}, identity},
    {{"Dropout", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D", "AlphaDropout", "GaussianDropout",
      "GaussianNoise"},
     identity,
     kInKeras1 | kRandom},
    {{"StochasticDepth"}, identity, kRandom, nullptr, "drop_path_rate"},
    {{"LayerScale"}, layer_scale, 0, one_weight, "projection_dim"},
    {{"CustomScaleLayer", "Custom>CustomScaleLayer"}, scaled_residual, 0, nullptr, "scale"},
    {{"TimeDistributed"}, time_distributed, kInKeras1 | kRandom},
};

}  // namespace
}  // namespace treadle::core::keras
