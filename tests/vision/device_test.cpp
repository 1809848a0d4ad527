#include "support/samplings.h"
#include "vision/image.h"

namespace treadle::core::test {
namespace {

TEST(DevicePreprocessing, GivesWhatTheHostsDoes) { expect_preprocesses_as_the_host(Device::reference); }

TEST(DeviceCtc, ReadsWhatTheHostsDoes) { expect_reads_as_the_host(Device::reference); }

TEST(Nv12, ColourBarsHaveTheirColours) {
  // The standards' luma, Cb and Cr of red and of cyan.
  const auto rgb = [](const Ints& levels, PixelFormat format) {
    const Ints frame{levels[0], levels[0], levels[0], levels[0], levels[1], levels[2]};
    const Tensor pixels = integers({3, 2}, frame, DType::u8);
    const Ints all = vision::Image{pixels, format}.to_rgb().ints();
    return Ints(all.begin(), all.begin() + 3);
  };
  const auto is_near = [](const Ints& got, const Ints& want) {
    return std::ranges::equal(got, want, [](int64_t a, int64_t b) { return std::abs(a - b) <= 1; });
  };
  EXPECT_PRED2(is_near, rgb({81, 90, 240}, PixelFormat::nv12_bt601), (Ints{255, 0, 0}));
  EXPECT_PRED2(is_near, rgb({170, 166, 16}, PixelFormat::nv12_bt601), (Ints{0, 255, 255}));
  EXPECT_PRED2(is_near, rgb({63, 102, 240}, PixelFormat::nv12_bt709), (Ints{255, 0, 0}));
  EXPECT_PRED2(is_near, rgb({188, 154, 16}, PixelFormat::nv12_bt709), (Ints{0, 255, 255}));
}

}  // namespace
}  // namespace treadle::core::test
