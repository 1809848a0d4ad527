// The features of TensorFlow's speech models.

#include "import/audio.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "import/tensorflow/converter.h"

namespace treadle::core::tensorflow {
namespace {

// From [samples, channels] to [channels, frames, bins].
Value* spectrogram(Call& c) {
  Builder& b = c.b;
  const int64_t size = c.node.integer("window_size");
  require(size >= 2 && size <= kMaxDimension, "the window size {} is out of range", size);
  const auto fft_length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  Value* power = power_spectrogram(b, transpose(b, c.in(0), {1, 0}), cosine_window(b, size, size, 0.5),
                                   c.node.integer("stride"), fft_length);
  return c.node.flag("magnitude_squared") ? power : b.op(op::Sqrt, {power});
}

// As in HTK, the bins start at least half a bin above the lowest frequency.
Value* filter_bank(Call& c, int64_t bands) {
  Builder& b = c.b;
  const double low = c.node.real("lower_frequency_limit", 20);
  Value* bins = cast(b, iota(b, axis_size(b, c.in(0), -1)), DType::f64);
  Value* rate = cast(b, reshape(b, c.in(1), Ints{}), DType::f64);
  Value* bin_width = div(b, mul(b, rate, 0.5), sub(b, cast(b, axis_size(b, bins, 0), DType::f64), 1.0));
  Value* first = b.op(op::Floor, {add(b, div(b, scalar_like(b, rate, low), bin_width), 1.5)});
  Value* filters = mel_filters(b, mul(b, bins, bin_width), bands, low, c.node.real("upper_frequency_limit", 4000));
  return mul(b, filters, unsqueeze(b, cast(b, b.op(op::LessOrEqual, {first, bins}), DType::f32), {1}));
}

// A DCT of type 2, as a matrix [bands, count].
Value* cosine_transform(Builder& b, int64_t bands, int64_t count) {
  require(count >= 1 && count <= bands, "{} bands cannot give {} coefficients", bands, count);
  const auto positions = [&](int64_t size) { return cast(b, iota(b, b.integer(size)), DType::f64); };
  Value* angles = mul(b, unsqueeze(b, add(b, positions(bands), 0.5), {1}), positions(count));
  Value* cosines = b.op(op::Cos, {mul(b, angles, std::numbers::pi / static_cast<double>(bands))});
  return cast(b, mul(b, cosines, std::sqrt(2 / static_cast<double>(bands))), DType::f32);
}

Value* cepstrum(Call& c) {
  constexpr double kLeastEnergy = 1e-12;
  Builder& b = c.b;
  const int64_t bands = c.node.integer("filterbank_channel_count", 40);
  Value* energies = b.op(op::MatMul, {b.op(op::Sqrt, {c.in(0)}), filter_bank(c, bands)});
  Value* logs = b.op(op::Log, {b.op(op::Max, {energies, scalar_like(b, energies, kLeastEnergy)})});
  return b.op(op::MatMul, {logs, cosine_transform(b, bands, c.node.integer("dct_coefficient_count", 13))});
}

const ConverterRegistration kConverters{{"AudioSpectrogram", spectrogram}, {"Mfcc", cepstrum}};

}  // namespace
}  // namespace treadle::core::tensorflow
