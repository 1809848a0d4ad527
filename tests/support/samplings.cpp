#include "support/samplings.h"

#include <cmath>
#include <random>

#include "vision/ctc_search.h"
#include "vision/ctc_steps.h"
#include "vision/device_preprocess.h"

namespace treadle::core::test {
namespace {

using namespace vision;

// Smooth, since OpenCV rounds a warp's coordinates to a 32nd of a pixel.
Tensor waves(const Shape& shape) {
  const Tensor pixels(DType::u8, shape);
  const int64_t channels = shape.rank() == 3 ? shape[2] : 1;
  for (int64_t i = 0; i < pixels.count(); ++i) {
    const int64_t column = i / channels % shape[1], row = i / channels / shape[1];
    const auto x = static_cast<double>(column), y = static_cast<double>(row);
    pixels.set(i, 128 + 60 * std::sin(x / 5 + static_cast<double>(i % channels)) + 40 * std::cos(y / 4));
  }
  return pixels;
}

Tensor on_host(const ImageInput& input, const PlacedCrop& placed) {
  const Crop& crop = *placed.crop;
  Tensor image = crop.image.is_nv12() ? crop.image.to_rgb() : Tensor::copy_of(crop.image.pixels);
  if (crop.region)
    image = geometry().crop(image, *crop.region, static_cast<int>(placed.width), static_cast<int>(placed.height));
  const int64_t rows = input.batch.value_or(1);
  const Tensor batch(input.dtype, Shape(*to_ints(input.dims(rows, placed.placement.height, placed.placement.width))));
  for (int64_t row = 0; row < rows; ++row) Preprocessor()(input, image, placed.placement, batch, row);
  return batch;
}

}  // namespace

void expect_preprocesses_as_the_host(Device device) {
  const Dim free = Dim::symbol();
  const std::pair<Type, Settings> inputs[] = {
      {{DType::f32, {free, 1, 16, Dim::symbol()}}, {{"parser", "ctc"}, {"mean", "127.5"}}},
      {{DType::f32, {2, 3, 40, 56}}, {{"fit", "letterbox"}, {"fill", "114"}, {"color", "bgr"}, {"mean", "10,20,30"}}},
      {{DType::u8, {1, 24, 24, 3}}, {{"fit", "cover"}, {"crop", "0.8"}, {"filter", "pillow-cubic"}}},
      {{DType::f16, {3, 100, 130}}, {{"filter", "pillow-linear"}}},
      {{DType::f32, {free, Dim::symbol(), 12}}, {{"parser", "ctc"}}},
  };
  const Tensor grey = waves({33, 71, 1}), rgb = waves({90, 61, 3}), nv12 = waves({72, 80});
  const std::optional<Corners> regions[] = {std::nullopt, corners_of(11, 9, 41, 25),
                                            Corners{{{20.5F, 7}, {50, 17}, {45, 31.5F}, {15.5F, 21.5F}}},
                                            corners_of(-6, 20, 200, 45)};
  for (const auto& [type, settings] : inputs) {
    const ImageInput input(type, SettingReader(settings));
    const auto sampler =
        std::make_shared<api::Compiled>(sampling_model(input.sampling().value()), Options{.device = device});
    DevicePreprocessor preprocess(input, sampler);
    api::Runner copier(sampler);
    // A call with regions alone sends only a part of each image.
    for (const std::span<const std::optional<Corners>> chosen :
         {std::span(regions).subspan(0), std::span(regions).subspan(1, 2)}) {
      std::vector<Crop> crops;
      for (const Image& image : {Image{grey, PixelFormat::grey},
                                 {rgb, PixelFormat::rgb},
                                 {nv12, PixelFormat::nv12_bt601},
                                 {nv12, PixelFormat::nv12_bt709}})
        for (const std::optional<Corners>& region : chosen) crops.push_back({image, region});
      std::vector<PlacedCrop> placed;
      for (const Crop& crop : crops) {
        const int64_t width = crop.region ? 31 : crop.image.width(), height = crop.region ? 15 : crop.image.height();
        placed.push_back({&crop, width, height, input.place(width, height)});
      }
      const std::vector<treadle::Tensor> got = preprocess(placed);
      for (size_t i = 0; i < placed.size(); ++i) {
        const Tensor want = on_host(input, placed[i]);
        const treadle::Tensor copy = copier.copy_of(api::Access::view(got[i]), Place::host);
        const View found = api::host_view(copy);
        ASSERT_EQ(found.shape, want.shape);
        double worst = 0;
        for (int64_t k = 0; k < want.count(); ++k) worst = std::max(worst, std::abs(found.get(k) - want.get(k)));
        // In levels. Wherever bytes are rounded, a tie may fall either way.
        const bool rounds = crops[i].region || crops[i].image.is_nv12() || settings.contains("filter");
        EXPECT_LE(worst, rounds ? 2 : 1e-3) << to_string(type) << ", crop " << i;
      }
    }
  }
}

void expect_reads_as_the_host(Device device) {
  constexpr int64_t kSteps = 40, kClasses = 7;
  const CtcSearch search{{"", "a", "b", "c", "d", "e", "f"}, 0, {true, true, false, true, true, true, true}};
  const Tensor logits = random_tensor({kSteps, kClasses}, 1, DType::f32, 5);
  const Model softmax = make_model({free_type(logits)}, [](Builder& b, const Values& x) {
    return Values{b.op(op::Softmax, {x[0]}, {{"axis", 1}})};
  });
  for (const Tensor& scores : {logits, run(softmax, {logits})[0]}) {
    const Reading want = search.greedy(scores.floats());
    const Reading got =
        search.along(run(likeliest_classes(DType::f32, search.is_allowed), {scores}, device)[0].floats());
    EXPECT_GT(want.symbols, 10);
    EXPECT_EQ(got.text, want.text);
    EXPECT_NEAR(got.log_probability, want.log_probability, 1e-3);
  }
}

}  // namespace treadle::core::test
