#include "vision/device_preprocess.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/compose.h"

namespace treadle::core::vision {
namespace {

constexpr int64_t kAlignment = 16;  // of each input, in elements

int64_t bytes_per_pixel(PixelFormat format) { return format == PixelFormat::rgb ? 3 : 1; }

}  // namespace

Model sampling_model(ImageSampling how) {
  Model model{.input_names = {"pixels", "windows", "count"}, .output_names = {"inputs"}};
  const Dims shapes[] = {{Dim::symbol()}, {Dim::symbol(), int64_t{sizeof(ImageWindow)}}, {0, Dim::symbol()}};
  for (const Dims& shape : shapes) model.graph->add_param(Type(DType::u8, shape));
  Builder b(*model.graph);
  const DType wanted = std::exchange(how.dtype, is_float(how.dtype) ? DType::f32 : how.dtype);
  model.graph->set_results({cast(b, how.add(b, model.graph->params()), wanted)});
  return model;
}

DevicePreprocessor::DevicePreprocessor(const ImageInput& input, std::shared_ptr<api::Compiled> sampler)
    : input_(input), runner_(std::move(sampler)), pixels_(runner_.compiled->engine.memory()) {}

// With a margin for the warp's taps, and in whole blocks of NV12's chroma.
void DevicePreprocessor::Part::cover(const Crop& crop) {
  const int64_t width = image->width(), height = image->height();
  Corners corners = crop.region.value_or(corners_of(0, 0, static_cast<float>(width), static_cast<float>(height)));
  corners[2] = {corners[1].x + corners[3].x - corners[0].x, corners[1].y + corners[3].y - corners[0].y};
  for (const Point& corner : corners) {
    const auto within = [](float at, int64_t size) {
      return static_cast<int64_t>(std::fmin(std::fmax(at, 0), size - 1)) / 2 * 2;
    };
    const int64_t x = within(corner.x, width), y = within(corner.y, height);
    left = std::min(left, std::max<int64_t>(x - 2, 0));
    top = std::min(top, std::max<int64_t>(y - 2, 0));
    right = std::max(right, std::min(x + 4, width));
    bottom = std::max(bottom, std::min(y + 4, height));
  }
}

int64_t DevicePreprocessor::Part::bytes() const {
  const int64_t plane = (right - left) * (bottom - top) * bytes_per_pixel(image->format);
  return image->is_nv12() ? plane * 3 / 2 : plane;
}

void DevicePreprocessor::upload(const Part& part) {
  const int64_t pixel_bytes = bytes_per_pixel(part.image->format);
  const size_t line = (part.right - part.left) * pixel_bytes, pitch = part.image->width() * pixel_bytes;
  char* to = pixels_.data() + part.offset;
  const auto copy_lines = [&](int64_t first, size_t count) {
    const char* from = part.image->pixels.as<char>() + first * pitch + part.left * pixel_bytes;
    const Transfer lines =
        line == pitch ? Transfer{to, from, line * count} : Transfer{to, from, line, count, line, pitch};
    runner_.context.copy_later(lines, runner_.compiled->is_on_gpu(), false);
    to += line * count;
  };
  copy_lines(part.top, part.bottom - part.top);
  if (part.image->is_nv12()) copy_lines(part.image->height() + part.top / 2, (part.bottom - part.top) / 2);
}

ImageWindow DevicePreprocessor::window_of(const PlacedCrop& placed, const Part& part) {
  const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
  const Placement& at = placed.placement;
  ImageWindow window{.source = part.offset,
                     .format = part.image->format,
                     .image_width = narrow(part.right - part.left),
                     .image_height = narrow(part.bottom - part.top),
                     .is_warped = placed.crop->region ? 1 : 0,
                     .crop_width = narrow(placed.width),
                     .crop_height = narrow(placed.height),
                     .width = narrow(at.width),
                     .height = narrow(at.height),
                     .left = narrow(at.left),
                     .top = narrow(at.top),
                     .scaled_width = narrow(at.scaled_width),
                     .scaled_height = narrow(at.scaled_height)};
  if (!placed.crop->region) return window;
  const Corners& region = *placed.crop->region;
  for (const int axis : {0, 1}) {
    const auto of = [&](int corner) { return axis == 0 ? region[corner].x : region[corner].y; };
    window.along[axis] = (of(1) - of(0)) / static_cast<float>(placed.width);
    window.down[axis] = (of(3) - of(0)) / static_cast<float>(placed.height);
    window.origin[axis] =
        of(0) - static_cast<float>(axis == 0 ? part.left : part.top) + (window.along[axis] + window.down[axis] - 1) / 2;
  }
  return window;
}

std::vector<treadle::Tensor> DevicePreprocessor::operator()(std::span<const PlacedCrop> crops) {
  std::map<Image::Key, Part> parts;
  for (const PlacedCrop& placed : crops) {
    const Image& image = placed.crop->image;
    parts.try_emplace(image.key(), Part{&image, image.width(), image.height()}).first->second.cover(*placed.crop);
  }
  int64_t bytes = 0;
  for (auto& [key, part] : parts) part.offset = std::exchange(bytes, bytes + (part.bytes() + 15) / 16 * 16);

  const int64_t rows = input_.batch.value_or(1);
  std::vector<ImageWindow> windows;
  std::vector<Ints> shapes;
  int64_t count = 0;
  for (const PlacedCrop& placed : crops) {
    shapes.push_back(*to_ints(input_.dims(rows, placed.placement.height, placed.placement.width)));
    const int64_t elements = static_cast<int64_t>(checked_bytes(DType::u8, Shape(shapes.back())));
    for (int64_t row = 0; row < rows; ++row)
      windows.emplace_back(window_of(placed, parts.at(placed.crop->image.key()))).target =
          count + row * elements / rows;
    count += (elements + kAlignment - 1) / kAlignment * kAlignment;
  }

  const bool is_on_gpu = runner_.compiled->is_on_gpu();
  runner_.begin();
  runner_.add(PlacedView{{DType::u8, {bytes}, pixels_.reserve(bytes)}, is_on_gpu});
  runner_.add(PlacedView{{DType::u8, {std::ssize(windows), int64_t{sizeof(ImageWindow)}}, windows.data()}});
  runner_.add(PlacedView{{DType::u8, {0, count}}, is_on_gpu});
  runner_.set_inputs();
  for (const auto& [key, part] : parts) upload(part);
  runner_.context.flush();
  runner_.context.execute();

  std::vector<treadle::Tensor> inputs;
  for (size_t i = 0; i < crops.size(); ++i) {
    char* data = runner_.context.result(0).as<char>() + windows[i * rows].target * size_of(input_.dtype);
    inputs.push_back(treadle::Tensor::borrow(input_.dtype, shapes[i], data, is_on_gpu ? Place::gpu : Place::host));
  }
  return inputs;
}

}  // namespace treadle::core::vision
