#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

namespace treadle::core::vision {

inline constexpr int64_t kMaxPicturePixels = 100'000'000;

// uint8 [height, width, channels], upright and without transparency: grey for 1 channel, RGB for 3.
// Errors name the path.
Tensor read_picture(const std::string& path, int channels);

// The picture module's entry, treadle_decode_picture.
using DecodePicture = void(std::string_view bytes, int channels, Tensor& picture);

}  // namespace treadle::core::vision
