#include "vision/preprocess.h"

#include <algorithm>
#include <cmath>

#include "vision/image.h"

namespace treadle::core::vision {
namespace {

constexpr double kSmallestCrop = 0.1;
// The most area that a strip keeps, in squares of the longest side.
constexpr double kMostStripSquares = 8;

bool is_channels(const Dim& dim) { return dim == 1 || dim == 3; }

std::string find_layout(const Dims& dims, bool reads_text) {
  // As torchvision's detectors take it: one image, with no batch axis.
  if (dims.size() == 3 && !reads_text && (dims[0] == 3 || dims[2] == 3)) return dims[0] == 3 ? "chw" : "hwc";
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

// Rounded down, as by torchvision and Hugging Face's processors.
int64_t scaled_down(int64_t size, double factor) {
  constexpr double kRoundingError = 1e-6;
  return std::max<int64_t>(static_cast<int64_t>(static_cast<double>(size) * factor + kRoundingError), 1);
}

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

// The scaled columns from `begin` to `end`, to the start of `line`.
template <int kChannels>
void resample_line(const float* wide, const ResizeTaps& taps, const float* weights, int64_t begin, int64_t end,
                   float* line) {
  for (int64_t x = begin; x < end; ++x) {
    std::array<float, kChannels> sums{};
    for (int64_t t = x * taps.count; t < (x + 1) * taps.count; ++t)
      for (int c = 0; c < kChannels; ++c) sums[c] += weights[t] * wide[taps.indices[t] * kChannels + c];
    std::copy(sums.begin(), sums.end(), line + (x - begin) * kChannels);
  }
}

uint8_t to_byte(float value) { return static_cast<uint8_t>(std::clamp(value + 0.5F, 0.F, 255.F)); }

// Pillow scales the rows first, and rounds to bytes after each direction. That moves a ViT's scores by some percent.
Tensor with_width(const View& image, int64_t width, const Resampling& how) {
  const int64_t channels = image.shape[2], line_size = image.shape[1] * channels;
  Tensor scaled_rows(DType::u8, {image.shape[0], width, channels});
  ResizeTaps taps;
  taps.compute(how, {image.shape[1], width});
  const std::vector<float> weights(taps.weights.begin(), taps.weights.end());
  std::vector<float> wide(line_size), line(width * channels);
  for (int64_t y = 0; y < image.shape[0]; ++y) {
    std::copy_n(image.as<uint8_t>() + y * line_size, line_size, wide.begin());
    (channels == 3 ? resample_line<3> : resample_line<1>)(wide.data(), taps, weights.data(), 0, width, line.data());
    std::ranges::transform(line, scaled_rows.as<uint8_t>() + y * width * channels, to_byte);
  }
  return scaled_rows;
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
      to[i] = grey_of(from + 3 * i);
  }
  return converted;
}

ImageInput::ImageInput(const Type& type, const SettingReader& settings) : dtype(type.dtype) {
  require(type.has_rank() && (type.rank() == 3 || type.rank() == 4),
          "expected a model that takes images, such as [N, 1, 32, W], found the input {}", type);
  const std::string parser = settings.text("parser");
  const bool reads_text = parser == "ctc" || parser == "indices" || parser == "slots";
  axes_ = settings.text("layout", find_layout(type.dims(), reads_text));
  if (type.rank() == 3 && axes_.size() == 4) std::erase(axes_, 'c');
  require(std::ssize(axes_) == type.rank(), "the layout {} does not fit the input {}", axes_, type);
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
  crop_ = settings.real("crop", 1);
  require(crop_ >= kSmallestCrop && crop_ <= 1, "crop: expected a part from {} to 1, found {}", kSmallestCrop, crop_);
  is_cubic_ = settings.text("filter") == "pillow-cubic";
  rounds_ = settings.text("filter").starts_with("pillow");
  shortest_ = settings.integer("shortest", 0);
  longest_ = settings.integer("longest", kMaxDimension);
  keeps_strips_ = parser == "db";
  multiple_ = settings.integer("multiple", 1);
  is_bgr_ = settings.text("color") == "bgr";
  fill_ = static_cast<float>(settings.real("fill", 0));
  const std::vector<double> means = settings.reals("mean", {});
  if (width_ && std::ssize(means) > channels_ && std::ssize(means) == *height_ * *width_ * channels_)
    mean_image_.assign(means.begin(), means.end());
  else
    mean_ = per_channel(settings, "mean", 0, channels_);
  scale_ = per_channel(settings, "scale", 1, channels_);
  const std::array<float, 3> deviation = per_channel(settings, "deviation", 1, channels_);
  require(std::ranges::count(deviation, 0) == 0, "a deviation cannot be 0");
  for (size_t c = 0; c < scale_.size(); ++c) scale_[c] /= deviation[c];
}

Placement ImageInput::place(int64_t image_width, int64_t image_height) const {
  if (!height_) return place_freely(image_width, image_height);
  const int64_t width = width_ ? *width_ : scaled(*height_, ratio(image_width, image_height));
  Placement at{width, *height_, 0, 0, width, *height_};
  if (keeps_aspect()) return at;
  const double across = ratio(at.width, image_width), down = ratio(at.height, image_height);
  if (fit_ == "letterbox" || fit_ == "corner") {
    at.scaled_width = scaled(image_width, std::min(across, down));
    at.scaled_height = scaled(image_height, std::min(across, down));
  } else {
    const bool covers = fit_ == "cover";
    at.scaled_width = scaled_down(image_width, (covers ? std::max(across, down) : across) / crop_);
    at.scaled_height = scaled_down(image_height, (covers ? std::max(across, down) : down) / crop_);
  }
  return aligned(at);
}

Placement ImageInput::place_freely(int64_t image_width, int64_t image_height) const {
  const auto [short_side, long_side] = std::minmax(image_width, image_height);
  const double wanted = shortest_ > 0 ? ratio(shortest_, short_side) : 1;
  double most = ratio(longest_, long_side);
  if (keeps_strips_) {
    const double by_area =
        static_cast<double>(longest_) * std::sqrt(kMostStripSquares * ratio(1, short_side * long_side));
    most = std::max(most, std::min(ratio(longest_, 2 * short_side), by_area));
  }
  const double factor = std::min(wanted, most);
  if (fit_ == "letterbox" || fit_ == "corner") {
    const auto padded = [&](int64_t size) { return (size + multiple_ - 1) / multiple_ * multiple_; };
    const int64_t width = scaled(image_width, factor), height = scaled(image_height, factor);
    return aligned({padded(width), padded(height), 0, 0, width, height});
  }
  const auto side = [&](int64_t size) {
    if (shortest_ > 0 && multiple_ == 1 && factor == wanted) return scaled_down(size, factor);
    return scaled(size, factor / static_cast<double>(multiple_)) * multiple_;
  };
  return {side(image_width), side(image_height), 0, 0, side(image_width), side(image_height)};
}

Placement ImageInput::aligned(Placement at) const {
  if (fit_ == "corner") return at;
  at.left = (at.width - at.scaled_width) / 2;
  at.top = (at.height - at.scaled_height) / 2;
  return at;
}

Dims ImageInput::dims(const Dim& rows, const Dim& height, const Dim& width) const {
  Dims sizes;
  for (const char axis : axes_)
    sizes.push_back(axis == 'n' ? rows : axis == 'h' ? height : axis == 'w' ? width : Dim(channels_));
  return sizes;
}

std::optional<ImageSampling> ImageInput::sampling() const {
  if (!mean_image_.empty() || (!is_float(dtype) && dtype != DType::u8)) return std::nullopt;
  return ImageSampling{axes_.substr(has_batch_axis() ? 1 : 0),
                       channels_,
                       is_bgr_,
                       is_cubic_,
                       rounds_,
                       fill_,
                       {mean_.begin(), mean_.end()},
                       {scale_.begin(), scale_.end()},
                       dtype};
}

void Preprocessor::operator()(const ImageInput& input, const View& given, const Placement& at, const View& batch,
                              int64_t row) {
  const int channels = input.channels_;
  Tensor converted = given.shape[2] == channels ? Tensor() : with_channels(given, channels);
  // Without antialiasing, thin strokes of a large image fall between the samples.
  const Resampling how{.mode = input.is_cubic_ ? Resampling::Mode::cubic : Resampling::Mode::linear,
                       .cubic_a = -0.5,
                       .exclude_outside = input.rounds_,
                       .antialias = true};
  if (input.rounds_) converted = with_width(converted ? converted : given, at.scaled_width, how);
  const View& image = converted ? converted : given;
  rows_.compute(how, {image.shape[0], at.scaled_height});
  columns_.compute(how, {image.shape[1], at.scaled_width});
  weights_.assign(columns_.weights.begin(), columns_.weights.end());
  wide_.resize(image.shape[1] * channels);

  const Shape strides = batch.shape.strides();
  const auto stride = [&](char axis) {
    return input.axes_.find(axis) == std::string::npos ? 0 : strides[static_cast<int>(input.axes_.find(axis))];
  };
  const int64_t step = stride('w'), line_size = std::ssize(wide_), width = at.width;
  const int64_t begin = std::max<int64_t>(-at.left, 0), end = std::min(at.scaled_width, width - at.left);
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
      (channels == 3 ? resample_line<3> : resample_line<1>)(wide, columns_, weights_.data(), begin, end,
                                                            line_.data() + (at.left + begin) * channels);
      if (input.rounds_)
        for (float& value : line_) value = to_byte(value);
    }
    for (int c = 0; c < channels; ++c) {
      float* from = line_.data() + (input.is_bgr_ ? channels - 1 - c : c);
      for (int64_t x = 0; !input.mean_image_.empty() && x < width; ++x)
        from[x * channels] -= input.mean_image_[(y * width + x) * channels + c];
      const float mean = input.mean_[c], scale = input.scale_[c];
      const int64_t first = row * stride('n') + c * stride('c') + y * stride('h');
      const auto write = [&](auto store) {
        for (int64_t x = 0; x < width; ++x) store(first + x * step, (from[x * channels] - mean) * scale);
      };
      if (batch.dtype == DType::f32)
        write([to = batch.as<float>()](int64_t i, float value) { to[i] = value; });
      else if (batch.dtype == DType::u8)
        write([to = batch.as<uint8_t>()](int64_t i, float value) { to[i] = to_byte(value); });
      else
        write([&](int64_t i, float value) { batch.set(i, is_float(batch.dtype) ? value : std::nearbyint(value)); });
    }
  }
}

}  // namespace treadle::core::vision
