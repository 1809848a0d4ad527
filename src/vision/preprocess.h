#pragma once

#include "ir/type.h"
#include "ops/resize.h"
#include "vision/image.h"
#include "vision/settings.h"

namespace treadle::core::vision {

// The widest that a line may be once it is scaled to the model's height.
inline constexpr int64_t kMaxLineWidth = 32768;

// A copy in grey or in RGB.
Tensor with_channels(const View& image, int channels);

// Where an image goes in the model's input. What lies outside the input is cut off.
struct Placement {
  int64_t width, height;  // of the input
  int64_t left, top, scaled_width, scaled_height;
};

// An image, or the part of it in a box.
struct Crop {
  Image image;
  std::optional<Corners> region;
};

struct PlacedCrop {
  int64_t pixels() const { return placement.width * placement.height; }

  const Crop* crop;
  int64_t width, height;  // in the image's pixels
  Placement placement;
};

// How a model takes images.
class ImageInput {
 public:
  // An input of rank 3 lacks the batch axis or, if it is grey, the channels'. `settings` have the parser's defaults
  // filled in.
  ImageInput(const Type& type, const SettingReader& settings);

  // With only its height fixed, an image keeps its aspect.
  bool keeps_aspect() const { return height_ && !width_; }
  bool has_batch_axis() const { return axes_[0] == 'n'; }
  Placement place(int64_t image_width, int64_t image_height) const;
  // In the model's order of axes.
  Dims dims(const Dim& rows, const Dim& height, const Dim& width) const;
  // The same as an op. Nothing with a mean for each pixel, or for integers wider than a byte.
  std::optional<ImageSampling> sampling() const;

  DType dtype;
  std::optional<int64_t> batch;  // absent if free

 private:
  friend class Preprocessor;
  Placement place_freely(int64_t image_width, int64_t image_height) const;
  Placement aligned(Placement at) const;

  std::string axes_;  // such as "nchw"
  int channels_;
  std::optional<int64_t> height_, width_;
  std::string fit_;
  double crop_;
  int64_t shortest_, longest_, multiple_;
  bool is_bgr_, is_cubic_, rounds_;
  bool keeps_strips_;  // the size of text goes with a receipt's width, however long it is
  float fill_;
  std::array<float, 3> mean_{}, scale_;
  std::vector<float> mean_image_;  // [height, width, channels], in place of mean_
};

// Scales an image and normalises it into one row of a batch, in a single pass. One thread at a time.
class Preprocessor {
 public:
  void operator()(const ImageInput& input, const View& image, const Placement& placement, const View& batch,
                  int64_t row);

 private:
  ResizeTaps rows_, columns_;
  std::vector<float> wide_, line_, weights_;
};

}  // namespace treadle::core::vision
