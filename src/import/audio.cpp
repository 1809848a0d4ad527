#include "import/audio.h"

#include <cmath>
#include <numbers>

namespace treadle::core {
namespace {

Value* positions(Builder& b, int64_t count) { return cast(b, iota(b, b.integer(count)), DType::f64); }

}  // namespace

Value* cosine_window(Builder& b, int64_t length, int64_t period, double offset) {
  Value* cosines = b.op(op::Cos, {mul(b, positions(b, length), 2 * std::numbers::pi / static_cast<double>(period))});
  return cast(b, add(b, mul(b, cosines, offset - 1), offset), DType::f32);
}

Value* power_spectrogram(Builder& b, Value* signal, Value* window, int64_t stride, int64_t fft_length) {
  require(stride > 0, "the stride must be positive, but is {}", stride);
  Value* length = axis_size(b, window, 0);
  Value* starts =
      b.op(op::Range, {b.integer(0), add(b, sub(b, axis_size(b, signal, -1), length), 1.0), b.integer(stride)});
  Value* frames = mul(b, gather(b, signal, add(b, unsqueeze(b, starts, {1}), iota(b, length)), -1), window);
  Value* spectra =
      b.op(op::Fourier, {unsqueeze(b, frames, {-1}), b.integer(-2), b.integer(fft_length)}, {{"onesided", true}});
  Value *real = element(b, spectra, -1, 0), *imaginary = element(b, spectra, -1, 1);
  return add(b, mul(b, real, real), mul(b, imaginary, imaginary));
}

// The unit of the scale cancels, so a mel here is just log(1 + hertz / 700).
Value* mel_filters(Builder& b, Value* frequencies, int64_t count, double low, double high) {
  constexpr double kBreakHertz = 700;
  require(count > 0 && low >= 0 && high > low, "there cannot be {} mel bands from {} to {} Hz", count, low, high);
  const double first = std::log1p(low / kBreakHertz);
  const double spacing = (std::log1p(high / kBreakHertz) - first) / static_cast<double>(count + 1);
  Value* mels = b.op(op::Log1p, {div(b, cast(b, frequencies, DType::f64), kBreakHertz)});
  Value* bands = unsqueeze(b, div(b, sub(b, mels, first + spacing), spacing), {1});
  Value* distances = b.op(op::Abs, {sub(b, bands, positions(b, count))});
  return cast(b, b.op(op::Relu, {sub(b, scalar_like(b, distances, 1), distances)}), DType::f32);
}

}  // namespace treadle::core
