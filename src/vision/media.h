#pragma once

#include "vision/image.h"

namespace treadle::core::vision {

struct VideoDecoder {
  // Gives an RGB frame on each call, then an empty Tensor. Both throw the reason that the file cannot be read.
  std::function<Tensor()> (*open)(const std::string& path);
};

// Loads its module on first use.
const VideoDecoder& video_decoder();

}  // namespace treadle::core::vision
