// What follows a QuantizedConv or a QuantizedDense joins its epilogue, in the order that QuantizedGemm gives.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "lower/quantized.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {
namespace {

bool is_view(const Node& node) { return node.op().has(kView); }
bool moves_data(const Node& node) { return is_view(node) || node.is(op::Transpose); }
bool adds_or_drops_axes(const Node& node) { return node.is_any({op::Squeeze, op::Unsqueeze}) && node.input(1); }

// A layer whose output alone reaches an operand of `consumer`, and a copy of it that is being changed.
class Fusion {
 public:
  static std::optional<Fusion> find(Node& consumer, const Value* operand, bool (*passes)(const Node&)) {
    std::vector<const Node*> path;
    for (const Node* node = operand->producer(); node && operand->only_user(); node = operand->producer()) {
      if (QuantizedGemm::is(*node)) return Fusion(consumer, *node, path);
      if (!passes(*node)) break;
      path.push_back(node);
      operand = node->input(0);
    }
    return std::nullopt;
  }

  int64_t channels() const { return inputs[kGemmScale]->constant()->count(); }
  bool ends_before_residual() const { return !inputs[kGemmResidual] && gemm.activation.is_identity(); }

  template <class Function>
  void change(int input, const Function& function) {
    std::vector<float> numbers = inputs[input] ? inputs[input]->constant()->floats() : std::vector<float>(channels());
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = function(numbers[i], i);
    inputs[input] = b.constant(Tensor::from_floats({channels()}, numbers));
  }

  // A value with the operand's shape, in the layer's.
  Value* before_path(Value* value) {
    for (const Node* view : path_)
      value = b.op(view->is(op::Squeeze) ? op::Unsqueeze : op::Squeeze, {value, view->input(1)});
    return value;
  }

  // The new layer stands where the consumer did, which is after its residual.
  bool commit() {
    Node& fused = gemm.add(b, inputs);
    fused.sources = layer_.sources;
    fused.add_sources(consumer_);
    Value* value = fused.output();
    for (const Node* step : std::views::reverse(path_)) {
      Values operands = step->inputs();
      operands[0] = value;
      value = b.copy(*step, operands).output();
    }
    replace_node(consumer_, value);
    return true;
  }

  Builder b;
  QuantizedGemm gemm;
  Values inputs;

 private:
  Fusion(Node& consumer, const Node& layer, std::vector<const Node*> path)
      : b(consumer),
        gemm(QuantizedGemm::of(layer)),
        inputs(layer.inputs()),
        consumer_(consumer),
        layer_(layer),
        path_(std::move(path)) {
    inputs.resize(kQuantizedInputCount);
  }

  Node& consumer_;
  const Node& layer_;
  std::vector<const Node*> path_;  // last first
};

bool fuse_constant(Node& node, Binary function, const Value* operand, const Value* other) {
  const Tensor* constant = other->constant();
  auto fusion = constant ? Fusion::find(node, operand, is_view) : std::nullopt;
  if (!fusion || !same_shape(operand, node.output()) || !fusion->gemm.activation.is_identity()) return false;
  const int64_t channels = fusion->channels();
  const bool is_per_channel = constant->count() == channels && constant->rank() > 0 &&
                              constant->shape.back() == channels && operand->dims().back() == channels;
  const std::vector<float> numbers = constant->floats();
  if (constant->count() != 1 && !is_per_channel) return false;
  if (!std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); })) return false;
  const auto number = [&](size_t channel) { return numbers[is_per_channel ? channel : 0]; };
  const int bias = fusion->gemm.rounds ? int{kGemmPostBias} : int{kGemmBias};
  if (function == Binary::Mul) {
    if (fusion->inputs[kGemmResidual]) return false;
    const auto times = [&](float x, size_t channel) { return x * number(channel); };
    fusion->change(fusion->gemm.rounds ? kGemmPostScale : kGemmScale, times);
    fusion->change(bias, times);
  } else {
    const float sign = function == Binary::Sub ? -1 : 1;
    fusion->change(bias, [&](float x, size_t channel) { return x + sign * number(channel); });
  }
  return fusion->commit();
}

bool fuse_residual(Node& node, const Value* operand, Value* residual) {
  auto fusion = Fusion::find(node, operand, adds_or_drops_axes);
  if (!fusion || !fusion->ends_before_residual() || !same_shape(operand, residual)) return false;
  if (const Node* source = residual->producer(op::Dequantize)) {
    fusion->gemm.residual = Quantization::of(*source);
    if (fusion->gemm.residual) residual = source->input(kQuantizeX);
  }
  fusion->inputs[kGemmResidual] = fusion->before_path(residual);
  return fusion->commit();
}

// The bounds of an activation that only clamps.
std::optional<std::pair<double, double>> bounds_of(const Activation& activation) {
  if (activation.is_identity()) return std::pair(-HUGE_VAL, HUGE_VAL);
  if (activation.function == Unary::Relu) return std::pair(0.0, HUGE_VAL);
  if (activation.function != Unary::Clip || !(activation.alpha <= activation.beta)) return std::nullopt;
  return std::pair(activation.alpha, activation.beta);
}

void fuse_activation(Node& node, const Activation& activation) {
  auto fusion = node.output()->dtype() == DType::f32 ? Fusion::find(node, node.input(0), moves_data) : std::nullopt;
  if (!fusion) return;
  Activation& own = fusion->gemm.activation;
  const auto first = bounds_of(own), second = bounds_of(activation);
  if (own.is_identity()) {
    own = activation;
  } else if (first && second) {
    own = {Unary::Clip, std::clamp(first->first, second->first, second->second),
           std::clamp(first->second, second->first, second->second)};
  } else {
    return;
  }
  fusion->commit();
}

void fuse_quantize(Node& node, const Quantization& levels) {
  auto fusion = Fusion::find(node, node.input(kQuantizeX), moves_data);
  if (!fusion || levels.fp8 != fusion->gemm.fp8) return;
  fusion->gemm.output = levels;
  fusion->commit();
}

// Whether the value is only added to the output of another layer, which can read it as bytes.
bool is_residual(const Value* value) {
  Node* sum = value->only_user();
  if (!sum || !sum->is(op::Add)) return false;
  const Value* other = sum->input(sum->input(0) == value ? 1 : 0);
  const auto fusion = Fusion::find(*sum, other, adds_or_drops_axes);
  return fusion && fusion->ends_before_residual() && same_shape(value, other);
}

// A quantised output that is only dequantised again is rounded in registers instead, and the epilogue goes on.
void fuse_dequantize(Node& node, const Quantization& levels) {
  auto fusion = Fusion::find(node, node.input(kQuantizeX), moves_data);
  if (!fusion || levels.fp8 || fusion->gemm.fp8 || fusion->gemm.rounds || fusion->inputs[kGemmResidual]) return;
  QuantizedGemm& gemm = fusion->gemm;
  const auto bounds = bounds_of(gemm.activation);
  const Quantization output = gemm.output.value();
  if (!bounds || is_residual(node.output())) return;
  const auto level = [&](double bound) {
    const double rounded = std::nearbyint(static_cast<float>(bound) / output.scale);
    return std::clamp(rounded, lowest_of(output.dtype) - output.zero_point,
                      highest_of(output.dtype) - output.zero_point);
  };
  gemm.rounds = true;
  gemm.low = level(bounds->first);
  gemm.high = level(bounds->second);
  gemm.activation = {};
  gemm.output.reset();
  const float offset = static_cast<float>(output.zero_point - levels.zero_point) * levels.scale;
  const auto in_levels = [&](float x, size_t) { return x / output.scale; };
  fusion->change(kGemmScale, in_levels);
  fusion->change(kGemmBias, in_levels);
  fusion->change(kGemmPostScale, [&](float, size_t) { return levels.scale; });
  fusion->change(kGemmPostBias, [&](float, size_t) { return offset; });
  fusion->commit();
}

}  // namespace

void fuse_quantized_epilogue(Node& node) {
  if (const auto levels = Quantization::of(node))
    return node.is(op::Quantize) ? fuse_quantize(node, *levels) : fuse_dequantize(node, *levels);
  Value *a = node.input(0), *b = node.input(1);
  if (!a || a->dtype() != DType::f32) return;
  if (const auto activation = as_unary(node)) return fuse_activation(node, *activation);
  const auto function = as_binary(node);
  if (function != Binary::Add && function != Binary::Mul && function != Binary::Sub) return;
  if (fuse_constant(node, *function, a, b) || function == Binary::Sub || fuse_constant(node, *function, b, a)) return;
  if (function == Binary::Add && !fuse_residual(node, a, b)) fuse_residual(node, b, a);
}

}  // namespace treadle::core::lower
