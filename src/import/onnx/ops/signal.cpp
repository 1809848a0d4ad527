#include <numbers>

#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

Values dft(Builder& b, SourceNode& n) {
  Value* axis = n.optional(2) ? n.in(2) : b.integer(n.integer("axis", n.opset() < 20 ? 1 : -2));
  return {b.op("Fourier", {n.in(0), axis, n.optional(1)},
               {{"inverse", n.flag("inverse")}, {"onesided", n.flag("onesided")}})};
}

Values stft(Builder& b, SourceNode& n) {
  // PyTorch leaves out the axis of real and imaginary parts.
  Value* signal = n.in(0)->type.has_rank() && n.in(0)->rank() == 2 ? unsqueeze(b, n.in(0), {2}) : n.in(0);
  const auto number = [&](int input) { return cast(b, as_scalar(b, n.in(input)), DType::i64); };
  Value *window = n.optional(2), *samples = axis_size(b, signal, 1);
  Value* length = window ? axis_size(b, window, 0) : n.optional(3) ? number(3) : samples;
  Value* starts = b.op("Range", {b.integer(0), add(b, sub(b, samples, length), 1.0), number(1)});
  Value* frames = gather(b, signal, add(b, unsqueeze(b, starts, {1}), iota(b, length)), 1);
  if (window) frames = mul(b, frames, unsqueeze(b, window, {1}));
  return {b.op("Fourier", {frames, b.integer(2)}, {{"onesided", n.flag("onesided", true)}})};
}

Value* as_double(Builder& b, Value* x) { return cast(b, as_scalar(b, x), DType::f64); }
Values as_output(Builder& b, const SourceNode& n, Value* x) {
  return {cast(b, x, element_type(n.integer("output_datatype", 1)).dtype)};
}

// The sum of weights[k] * cos(2 pi k i / period).
Values cosine_window(Builder& b, const SourceNode& n, const Floats& weights) {
  Value* period = sub(b, as_double(b, n.in(0)), n.flag("periodic", true) ? 0.0 : 1.0);
  Value* angles = div(b, mul(b, cast(b, iota(b, as_scalar(b, n.in(0))), DType::f64), 2 * std::numbers::pi), period);
  Value* sum = scalar_like(b, angles, weights[0]);
  for (size_t k = 1; k < weights.size(); ++k)
    sum = add(b, sum, mul(b, b.op("Cos", {mul(b, angles, static_cast<double>(k))}), weights[k]));
  return as_output(b, n, sum);
}

// The spectrum bins of the triangles' corners, evenly spaced in mels, which are a logarithm of 700 + hertz.
Value* mel_corners(Builder& b, const SourceNode& n) {
  Value* count = add(b, as_scalar(b, n.in(0)), 2.0);
  Value* low = add(b, as_double(b, n.in(3)), 700.0);
  Value* fractions = div(b, cast(b, iota(b, count), DType::f64), cast(b, count, DType::f64));
  Value* hertz =
      sub(b, mul(b, low, b.op("Pow", {div(b, add(b, as_double(b, n.in(4)), 700.0), low), fractions})), 700.0);
  return b.op("FloorDiv", {mul(b, hertz, add(b, as_double(b, n.in(1)), 1.0)), as_double(b, n.in(2))});
}

Values mel_weight_matrix(Builder& b, SourceNode& n) {
  Value* corners = mel_corners(b, n);
  Value *left = slice(b, corners, 0, 0, -2), *peak = slice(b, corners, 0, 1, -1),
        *right = slice(b, corners, 0, 2, kOpenEnd);
  Value* bins = cast(b, unsqueeze(b, iota(b, add(b, div(b, as_scalar(b, n.in(1)), 2.0), 1.0)), {1}), DType::f64);
  Value *one = scalar_like(b, bins, 1), *width = where(b, less(b, bins, peak), sub(b, peak, left), sub(b, right, peak));
  Value* drop = div(b, b.op("Abs", {sub(b, bins, peak)}), clamp(b, width, one, nullptr));
  return as_output(b, n, b.op("Relu", {sub(b, one, drop)}));
}

constexpr OpEntry kEntries[] = {
    {"BlackmanWindow", [](Builder& b, SourceNode& n) { return cosine_window(b, n, {0.42, -0.5, 0.08}); }},
    {"DFT", dft},
    {"HammingWindow", [](Builder& b, SourceNode& n) { return cosine_window(b, n, {25.0 / 46, -21.0 / 46}); }},
    {"HannWindow", [](Builder& b, SourceNode& n) { return cosine_window(b, n, {0.5, -0.5}); }},
    {"MelWeightMatrix", mel_weight_matrix},
    {"STFT", stft},
};
const OpFamily kFamily("Signals", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
