#pragma once

#include <opencv2/imgproc.hpp>

#include "vision/image.h"

namespace treadle::core::vision {

inline cv::Mat matrix_of(const View& view) {
  const int type = view.dtype == DType::f32 ? CV_32F : CV_8UC(static_cast<int>(view.shape[2]));
  return {static_cast<int>(view.shape[0]), static_cast<int>(view.shape[1]), type, view.data};
}

void draw(const View& image, const Findings& findings);

}  // namespace treadle::core::vision
