#include <algorithm>
#include <complex>
#include <numbers>

#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/contents.h"
#include "ops/lanes.h"

namespace treadle::core {
namespace {

using Complex = std::complex<double>;

// Cooley and Tukey's recursion on the smallest prime factor, so any length works and the usual ones are quick.
class Transform {
 public:
  Transform(int64_t length, bool inverse) : length_(length), roots_(length), terms_(length) {
    const double angle = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    for (int64_t k = 0; k < length; ++k) roots_[k] = std::polar(1.0, angle * static_cast<double>(k));
  }

  // Transforms every stride-th element of `in`.
  void run(const Complex* in, Complex* out, int64_t stride = 1) {
    const int64_t n = length_ / stride;
    if (n == 1) {
      *out = *in;
      return;
    }
    int64_t radix = 2;
    while (n % radix != 0) ++radix;
    const int64_t part = n / radix;
    for (int64_t r = 0; r < radix; ++r) run(in + r * stride, out + r * part, stride * radix);
    for (int64_t first = 0; first < part; ++first) {
      for (int64_t r = 0; r < radix; ++r) terms_[r] = out[r * part + first];
      for (int64_t k = first; k < n; k += part) {
        out[k] = terms_[0];
        for (int64_t r = 1, power = k; r < radix; ++r, power += k - (power + k >= n ? n : 0))
          out[k] += terms_[r] * roots_[power * stride];
      }
    }
  }

 private:
  int64_t length_;
  std::vector<Complex> roots_, terms_;
};

int signal_axis(int64_t axis, int rank) {
  const int along = normalize_axis(axis, rank);
  require(along != rank - 1, "the last axis holds the real and imaginary parts, so the transform cannot run along it");
  return along;
}

Dim default_length(const Attrs& attrs, const Dim& size) {
  return attrs.flag("inverse") && attrs.flag("onesided") ? 2 * size - 2 : size;
}

void infer_fourier(Inference& in) {
  in.require_float(0);
  for (const int input : {1, 2})
    require(!in.has(input) || vector_length(in, input).value_or(1) == 1,
            "the axis and the length must have one element each");
  const Type& x = in.in(0);
  if (!x.has_rank()) return in.set(Type(x.dtype));
  in.require_at_least(min(x.dim(-1), 3 - x.dim(-1)), 1, "the last axis must have size 1 (real) or 2 (complex)");
  const bool inverse = in.attrs().flag("inverse"), onesided = in.attrs().flag("onesided");
  const std::optional<Ints> axis = in.ints(1);
  Dims dims = axis ? x.dims() : fresh_dims(x.rank());
  dims.back() = inverse && onesided ? 1 : 2;
  if (axis) {
    Dim& size = dims[signal_axis(axis->front(), x.rank())];
    const Dim length = !in.has(2)       ? default_length(in.attrs(), size)
                       : in.contents(2) ? in.contents(2)->front()
                                        : Inference::fresh();
    in.require_at_least(length, 1, "the length of the transform is {}, but must be positive", length);
    size = onesided && !inverse ? floor_div(length, 2) + 1 : length;
  }
  in.set({x.dtype, std::move(dims)});
}

Shape without_parts(const Shape& shape) { return Shape(std::span(shape.begin(), shape.end() - 1)); }

void run_fourier(Operands& op) {
  const View &x = op.in(0), &y = op.out();
  const int axis = signal_axis(op.in(1).get_int(0), x.rank());
  const Lanes from(without_parts(x.shape), axis), to(without_parts(y.shape), axis);
  const bool inverse = op.attrs().flag("inverse"), is_half_spectrum = inverse && op.attrs().flag("onesided");
  const int64_t length = op.has(2) ? op.in(2).get_int(0) : default_length(op.attrs(), from.size).value();
  const int64_t given = std::min(from.size, is_half_spectrum ? length / 2 + 1 : length);
  checked_bytes(DType::f64, {8, length});  // the working memory
  Transform transform(length, inverse);
  std::vector<Complex> signal(length), spectrum(length);
  for (int64_t lane = 0; lane < to.count; ++lane) {
    for (int64_t i = 0; i < given; ++i) {
      const int64_t at = from.offset(lane, i) * x.shape.back();
      signal[i] = {load(x, at), x.shape.back() == 2 ? load(x, at + 1) : 0};
      if (is_half_spectrum && i > 0) signal[length - i] = std::conj(signal[i]);
    }
    transform.run(signal.data(), spectrum.data());
    for (int64_t i = 0; i < to.size; ++i) {
      const Complex value = inverse ? spectrum[i] / static_cast<double>(length) : spectrum[i];
      const int64_t at = to.offset(lane, i) * y.shape.back();
      store(y, at, value.real());
      if (y.shape.back() == 2) store(y, at + 1, value.imag());
    }
  }
}

void map_fourier_axes(AxisMapping& mapping) {
  const std::optional<Ints> axes = mapping.axes_input(1);
  if (!axes) return;
  mapping.pass_except({axes->front(), mapping.rank() - 1}, {});
  mapping.layouts = AxisMapping::Layouts::leading;
}

const OpRegistration kRegistration{
    // Fourier(x [..., 1 or 2], axis, length?): the discrete transform of real or complex numbers, which are first cut
    // or filled with zeros to `length`. With `onesided` the spectrum stops at length / 2, and the inverse is real.
    {.name = "Fourier",
     .min_inputs = 2,
     .max_inputs = 3,
     .attrs = {{"inverse", false}, {"onesided", false}},
     .size_inputs = input_mask(1, 2),
     .infer = infer_fourier,
     .reference = run_fourier,
     .map_axes = map_fourier_axes},
};

}  // namespace
}  // namespace treadle::core
