#include "ops/window.h"

#include <algorithm>

#include "ir/inference.h"
#include "ops/choice.h"

namespace treadle::core {
namespace {

constexpr std::string_view kPaddings[] = {"given", "same_upper", "same_lower"};

// An attribute with `count` values of at least `least`, which is also their default.
Ints per_axis(const Attrs& attrs, std::string_view name, size_t count, int64_t least) {
  const Ints& values = attrs.ints(name);
  if (values.empty()) return Ints(count, least);
  require(values.size() == count, "{} is {}; expected {} values", name, values, count);
  for (const int64_t value : values) {
    require(value >= least && value <= kMaxDimension, "{} is {}; each must be from {} to {}", name, values, least,
            kMaxDimension);
  }
  return values;
}

WindowAxis with_total_padding(WindowAxis axis, int64_t total) {
  total = std::max<int64_t>(total, 0);
  axis.pad_begin = axis.padding == WindowAxis::Padding::same_upper ? total / 2 : total - total / 2;
  axis.pad_end = total - axis.pad_begin;
  axis.padding = WindowAxis::Padding::given;
  axis.ceil_mode = false;
  return axis;
}

}  // namespace

Dim WindowAxis::output_size(const Dim& input) const {
  if (padding != Padding::given) return ceil_div(input, stride);
  // The last start that counts, from the input's end. Under ceil_mode a window may overhang the padding by less than
  // a stride, but may not start in it.
  const int64_t last_start = ceil_mode ? std::min<int64_t>(pad_end - extent() + stride - 1, -1) : pad_end - extent();
  return floor_div(input + (pad_begin + last_start + stride), stride);
}

WindowAxis WindowAxis::resolved(int64_t input) const {
  if (padding == Padding::given) return *this;
  const int64_t output = (input + stride - 1) / stride;
  return with_total_padding(*this, (output - 1) * stride + extent() - input);
}

WindowAxis WindowAxis::resolved_transposed(int64_t input, int64_t output, int64_t output_padding) const {
  if (padding == Padding::given && pad_begin + pad_end > 0) return *this;
  return with_total_padding(*this, (input - 1) * stride + extent() + output_padding - output);
}

std::vector<WindowAxis> window_of(const Attrs& attrs, const Ints& sizes) {
  const size_t rank = sizes.size();
  const Ints strides = per_axis(attrs, "strides", rank, 1), dilations = per_axis(attrs, "dilations", rank, 1);
  const Ints pads = per_axis(attrs, "pads", 2 * rank, 0);
  const auto padding = choice_of<WindowAxis::Padding>(attrs, "padding", kPaddings);
  const bool ceil_mode = attrs.find("ceil_mode") != nullptr && attrs.flag("ceil_mode");

  std::vector<WindowAxis> window;
  int64_t elements = 1;
  for (size_t i = 0; i < rank; ++i) {
    require(sizes[i] >= 1 && sizes[i] <= kMaxDimension / elements,
            "the window's size is {}; it must hold from 1 to {} elements", sizes, kMaxDimension);
    elements *= sizes[i];
    window.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[rank + i], padding, ceil_mode});
    require(window[i].extent() <= kMaxDimension, "the dilated window spans {} elements; the limit is {}",
            window[i].extent(), kMaxDimension);
  }
  return window;
}

Attrs window_attrs(Attrs own) {
  return own.set({"strides", Ints{}}).set({"dilations", Ints{}}).set({"pads", Ints{}}).set({"padding", kPaddings[0]});
}

Dim infer_window(Inference& inference, const WindowAxis& window, const Dim& input, int axis) {
  if (window.padding == WindowAxis::Padding::given) {
    const Dim padded = input + (window.pad_begin + window.pad_end);
    const int64_t overhang = window.ceil_mode ? window.stride - 1 : 0;
    inference.require_at_least(
        padded, window.extent() - overhang,
        "the input is too small: the window spans {} along axis {}, which has {} with its padding", window.extent(),
        axis, padded);
  }
  return window.output_size(input);
}

std::vector<WindowTap> taps_at(const std::vector<WindowAxis>& window, const Shape& input, const Shape& position) {
  std::vector<WindowTap> taps{{0, 0}};
  for (int i = 0; i < input.rank(); ++i) {
    const WindowAxis& axis = window[i];
    const int64_t start = position[i] * axis.stride - axis.pad_begin;
    const int64_t first = start < 0 ? (axis.dilation - 1 - start) / axis.dilation : 0;
    std::vector<WindowTap> longer;
    for (const WindowTap& tap : taps) {
      for (int64_t k = first; k < axis.size && start + k * axis.dilation < input[i]; ++k) {
        longer.push_back({tap.window * axis.size + k, tap.input * input[i] + start + k * axis.dilation});
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

Shape spatial_shape(const Shape& shape) { return Shape(std::span(shape.begin() + 2, shape.end())); }

std::vector<WindowAxis> resolved(std::vector<WindowAxis> window, const Shape& input) {
  for (int i = 0; i < input.rank(); ++i) window[i] = window[i].resolved(input[i]);
  return window;
}

}  // namespace treadle::core
