#include "vision/preprocess.h"

#include <algorithm>
#include <cmath>

#include "vision/image.h"

namespace treadle::core::vision {
namespace {

bool is_channels(const Dim& dim) { return dim == 1 || dim == 3; }

std::string find_layout(const Dims& dims, bool reads_text) {
  if (dims.size() == 4 && (is_channels(dims[1]) || !is_channels(dims[3]))) return "nchw";
  // A line of text is wider than it is high, and if only one size is free, that is the width.
  const bool is_width_first = dims[2].is_constant() && (!dims[1].is_constant() || dims[1].value() > dims[2].value());
  return reads_text && is_width_first ? "nwhc" : "nhwc";
}

std::array<float, 3> per_channel(const SettingReader& settings, const std::string& key, double fallback, int channels) {
  const std::vector<double> values = settings.reals(key, {fallback});
  require(values.size() == 1 || std::ssize(values) == channels,
          "expected one {0}, or one for each of the model's {1} channels, found {2}", key, channels, values.size());
  std::array<float, 3> all{};
  for (size_t c = 0; c < all.size(); ++c) all[c] = static_cast<float>(values[c % values.size()]);
  return all;
}

int64_t scaled(int64_t size, double factor) {
  return std::max<int64_t>(std::llround(static_cast<double>(size) * factor), 1);
}

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

template <int kChannels>
void resample_line(const float* wide, const ResizeTaps& taps, const float* weights, int64_t width, float* line) {
  for (int64_t x = 0; x < width; ++x) {
    std::array<float, kChannels> sums{};
    for (int64_t t = x * taps.count; t < (x + 1) * taps.count; ++t)
      for (int c = 0; c < kChannels; ++c) sums[c] += weights[t] * wide[taps.indices[t] * kChannels + c];
    std::copy(sums.begin(), sums.end(), line + x * kChannels);
  }
}

}  // namespace

Tensor with_channels(const View& image, int channels) {
  if (image.shape[2] == channels) return Tensor::copy_of(image);
  Tensor converted(DType::u8, {image.shape[0], image.shape[1], channels});
  const auto* from = image.as<const uint8_t>();
  auto* to = converted.as<uint8_t>();
  for (int64_t i = 0, pixels = image.shape.count(0, 2); i < pixels; ++i) {
    if (channels == 3)
      to[3 * i] = to[3 * i + 1] = to[3 * i + 2] = from[i];
    else
      to[i] = (299 * from[3 * i] + 587 * from[3 * i + 1] + 114 * from[3 * i + 2] + 500) / 1000;
  }
  return converted;
}

ImageInput::ImageInput(const Type& type, const SettingReader& settings) : dtype(type.dtype) {
  require(type.has_rank() && (type.rank() == 3 || type.rank() == 4),
          "expected a model that takes images, such as [N, 1, 32, W], found the input {}", type);
  const bool reads_text = settings.text("parser") == "ctc";
  axes_ = settings.text("layout", find_layout(type.dims(), reads_text));
  if (type.rank() == 3) std::erase(axes_, 'c');
  const auto size = [&](char axis) -> std::optional<int64_t> {
    const Dim dim = axes_.find(axis) == std::string::npos ? Dim(1) : type.dims()[axes_.find(axis)];
    return dim.is_constant() ? std::optional(dim.value()) : std::nullopt;
  };
  require(size('c') == 1 || size('c') == 3,
          "expected 1 or 3 channels in the layout {}, found the input {}; name its layout with --layout", axes_, type);
  channels_ = static_cast<int>(*size('c'));
  batch = size('n');
  height_ = size('h');
  width_ = size('w');
  if (const std::vector<double> given = settings.reals("size", {}); !given.empty()) {
    const auto width = static_cast<int64_t>(given[0]), height = static_cast<int64_t>(given[1]);
    require(width_.value_or(width) == width && height_.value_or(height) == height,
            "the size {} does not fit the input {}", settings.text("size"), type);
    width_ = width;
    height_ = height;
  }
  require(batch != 0 && width_ != 0 && height_ != 0 && (height_ || (!reads_text && !width_)),
          "expected a fixed height in the layout {}, found the input {}; fix it with --shape", axes_, type);

  fit_ = settings.text("fit", "stretch");
  longest_ = settings.integer("longest", kMaxDimension);
  multiple_ = settings.integer("multiple", 1);
  is_bgr_ = settings.text("color") == "bgr";
  fill_ = static_cast<float>(settings.real("fill", 0));
  mean_ = per_channel(settings, "mean", 0, channels_);
  scale_ = per_channel(settings, "scale", 1, channels_);
  const std::array<float, 3> deviation = per_channel(settings, "deviation", 1, channels_);
  require(std::ranges::count(deviation, 0) == 0, "a deviation cannot be 0");
  for (size_t c = 0; c < scale_.size(); ++c) scale_[c] /= deviation[c];
}

Placement ImageInput::place(int64_t image_width, int64_t image_height) const {
  Placement at{width_.value_or(0), height_.value_or(0)};
  if (keeps_aspect()) {
    at.width = scaled(*height_, ratio(image_width, image_height));
  } else if (!height_) {
    const double shrink = std::min(1.0, ratio(longest_, std::max(image_width, image_height)));
    at.width = scaled(image_width, shrink / static_cast<double>(multiple_)) * multiple_;
    at.height = scaled(image_height, shrink / static_cast<double>(multiple_)) * multiple_;
  }
  at.scaled_width = at.width;
  at.scaled_height = at.height;
  if (fit_ == "stretch" || !width_) return at;
  const double factor = std::min(ratio(at.width, image_width), ratio(at.height, image_height));
  at.scaled_width = scaled(image_width, factor);
  at.scaled_height = scaled(image_height, factor);
  if (fit_ == "letterbox") at.left = (at.width - at.scaled_width) / 2, at.top = (at.height - at.scaled_height) / 2;
  return at;
}

Dims ImageInput::dims(const Dim& rows, const Dim& height, const Dim& width) const {
  Dims sizes;
  for (const char axis : axes_)
    sizes.push_back(axis == 'n' ? rows : axis == 'h' ? height : axis == 'w' ? width : Dim(channels_));
  return sizes;
}

void Preprocessor::operator()(const ImageInput& input, const View& given, const Placement& at, const View& batch,
                              int64_t row) {
  const int channels = input.channels_;
  const Tensor converted = given.shape[2] == channels ? Tensor() : with_channels(given, channels);
  const View& image = converted ? converted : given;
  // Without antialiasing, thin strokes of a large image fall between the samples.
  constexpr Resampling kHow{.mode = Resampling::Mode::linear, .antialias = true};
  rows_.compute(kHow, {image.shape[0], at.scaled_height});
  columns_.compute(kHow, {image.shape[1], at.scaled_width});
  weights_.assign(columns_.weights.begin(), columns_.weights.end());
  wide_.resize(image.shape[1] * channels);

  const Shape strides = batch.shape.strides();
  const auto stride = [&](char axis) {
    return input.axes_.find(axis) == std::string::npos ? 0 : strides[static_cast<int>(input.axes_.find(axis))];
  };
  const int64_t step = stride('w'), line_size = std::ssize(wide_), width = at.width;
  for (int64_t y = 0; y < at.height; ++y) {
    line_.assign(width * channels, input.fill_);
    if (const int64_t inner = y - at.top; inner >= 0 && inner < at.scaled_height) {
      float* __restrict wide = wide_.data();
      std::fill_n(wide, line_size, 0.F);
      for (int64_t t = inner * rows_.count; t < (inner + 1) * rows_.count; ++t) {
        const uint8_t* __restrict source = image.as<uint8_t>() + rows_.indices[t] * line_size;
        const auto weight = static_cast<float>(rows_.weights[t]);
        for (int64_t i = 0; weight != 0 && i < line_size; ++i) wide[i] += weight * static_cast<float>(source[i]);
      }
      (channels == 3 ? resample_line<3> : resample_line<1>)(wide, columns_, weights_.data(), at.scaled_width,
                                                            line_.data() + at.left * channels);
    }
    for (int c = 0; c < channels; ++c) {
      const float* from = line_.data() + (input.is_bgr_ ? channels - 1 - c : c);
      const float mean = input.mean_[c], scale = input.scale_[c];
      const int64_t first = row * stride('n') + c * stride('c') + y * stride('h');
      const auto write = [&](auto store) {
        for (int64_t x = 0; x < width; ++x) store(first + x * step, (from[x * channels] - mean) * scale);
      };
      if (batch.dtype == DType::f32)
        write([to = batch.as<float>()](int64_t i, float value) { to[i] = value; });
      else if (batch.dtype == DType::u8)
        write([to = batch.as<uint8_t>()](int64_t i, float value) {
          to[i] = static_cast<uint8_t>(std::clamp(value + 0.5F, 0.F, 255.F));
        });
      else
        write([&](int64_t i, float value) { batch.set(i, is_float(batch.dtype) ? value : std::nearbyint(value)); });
    }
  }
}

}  // namespace treadle::core::vision
