// The layers that turn samples into spectrograms.

#include "import/audio.h"

#include <cmath>
#include <numbers>

#include "import/keras/module/layers/spatial.h"

namespace treadle::core::keras {
namespace {

Value* at_least(Builder& b, Value* x, double least) { return b.op(op::Max, {x, scalar_like(b, x, least)}); }

// In the middle of the transform's length. TensorFlow's windows of an odd length are never periodic.
Value* centered_window(const Call& call, int64_t fft_length) {
  Builder& b = call.b;
  if (!call["window"]) return fill(b, b.ints({fft_length}), DType::f32, 1);
  const std::string name = call["window"].text();
  const int64_t length = call["sequence_length"].integer(fft_length), spare = fft_length - length;
  require(name == "hann" || name == "hamming", "the window '{}' is not supported", name);
  require(length > 1 && spare >= 0, "a window of {} does not fit a transform of {}", length, fft_length);
  Value* window = cosine_window(b, length, length - length % 2, name == "hann" ? 0.5 : 0.54);
  return b.op(op::Pad, {window, b.ints({spare / 2, spare - spare / 2})});
}

// Keras takes the floor from the loudest element of the whole batch.
Value* decibels(const Call& call, Value* power) {
  Builder& b = call.b;
  const double least = call["min_power"].real(), reference = std::max(std::abs(call["ref_power"].real()), least);
  Value* levels =
      sub(b, mul(b, b.op(op::Log, {at_least(b, power, least)}), 10 / std::numbers::ln10), 10 * std::log10(reference));
  return b.op(op::Max, {levels, sub(b, b.op(op::ReduceMax, {levels}), call["top_db"].real())});
}

Flows mel_spectrogram(const Call& call) {
  Builder& b = call.b;
  const int64_t fft_length = call["fft_length"].integer(), bins = fft_length / 2 + 1;
  require(fft_length > 1, "the transform's length must be at least 2");
  Value* x = cast(b, call.input(), DType::f32);
  require(x->rank() > 0, "it takes samples, not {}", x->type);
  Ints pads(2 * static_cast<size_t>(x->rank()));
  pads[x->rank() - 1] = pads.back() = fft_length / 2;
  x = b.op(op::Pad, {x, b.ints(pads)}, {{"mode", "reflect"}});
  Value* y = power_spectrogram(b, x, centered_window(call, fft_length), call["sequence_stride"].integer(), fft_length);
  if (const double exponent = call["mag_exp"].real() / 2; exponent != 1)
    y = b.op(op::Pow, {y, scalar_like(b, y, exponent)});

  const double nyquist = call["sampling_rate"].real() / 2;
  Value* frequencies = mul(b, cast(b, iota(b, b.integer(bins)), DType::f64), nyquist / static_cast<double>(bins - 1));
  y = b.op(op::MatMul, {y, mel_filters(b, frequencies, call["num_mel_bins"].integer(), call["min_freq"].real(),
                                       call["max_freq"].real(nyquist))});
  return {{swap_axes(b, call["power_to_db"].flag() ? decibels(call, y) : y, -1, -2)}};
}

WeightCount stft_weights(const Layer& layer) {
  const std::string mode = layer.config["mode"].text("log");
  return {mode == "real" || mode == "imag" ? 1 : 2};
}

// [N, channels, frequencies, frames]. The transform is a convolution, with weights that may have been trained.
Value* stft_part(const Call& call, size_t weight) {
  Builder& b = call.b;
  Value* x = to_channels_first(call, call.x(3));
  const Attrs attrs{
      {"strides", Ints{call["frame_step"].integer(std::max<int64_t>(call["frame_length"].integer() / 2, 1))}},
      {"padding", call["padding"].text("valid") == "same" ? "same_upper" : "given"}};
  Value* y =
      b.op(op::Conv, {unsqueeze(b, merge_axes(b, x, 0), {1}), transpose(b, call.weight(weight, 3), {2, 1, 0})}, attrs);
  return split_axis(b, y, 0, {axis_sizes(b, x, 0, 2)});
}

Value* stft_in_mode(const Call& call) {
  constexpr double kEpsilon = 1e-7;
  Builder& b = call.b;
  const std::string mode = call["mode"].text("log");
  Value* real = stft_part(call, 0);
  if (mode == "real" || mode == "imag") return real;
  Value* imaginary = stft_part(call, 1);
  if (mode == "angle") return b.op("Atan2", {imaginary, real});
  if (mode == "stft") return concat(b, {real, imaginary}, 2);
  Value* power = add(b, mul(b, real, real), mul(b, imaginary, imaginary));
  if (mode == "psd") return add(b, power, b.op(op::Pad, {slice(b, power, 2, 1, -1), b.ints({0, 0, 1, 0, 0, 0, 1, 0})}));
  require(mode == "magnitude" || mode == "log", "there is no mode '{}'", mode);
  Value* magnitude = b.op(op::Sqrt, {at_least(b, power, kEpsilon)});
  return mode == "log" ? b.op(op::Log, {magnitude}) : magnitude;
}

Flows stft_spectrogram(const Call& call) {
  Value* y = stft_in_mode(call);
  return {
      {from_channels_first(call, call["expand_dims"].flag() ? swap_axes(call.b, y, 2, 3) : merge_axes(call.b, y, 1))}};
}

const LayerRegistration kLayers{
    {{"MelSpectrogram"}, mel_spectrogram, 0, nullptr, "num_mel_bins"},
    {{"STFTSpectrogram"}, stft_spectrogram, 0, stft_weights, "frame_length"},
};

}  // namespace
}  // namespace treadle::core::keras
