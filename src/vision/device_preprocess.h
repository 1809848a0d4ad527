#pragma once

#include "api/runner.h"
#include "vision/preprocess.h"

namespace treadle::core::vision {

// The model of one SampleImages.
Model sampling_model(ImageSampling how);

// Preprocessor's work and the crops before it, where the engine runs and for many inputs in one launch. Each image
// crosses the bus once, as bytes. One thread at a time.
class DevicePreprocessor {
 public:
  // `sampler` is the sampling_model() of `input`.
  DevicePreprocessor(const ImageInput& input, std::shared_ptr<api::Compiled> sampler);

  // Valid until the next call. A model with a fixed batch gets the image in every row.
  std::vector<treadle::Tensor> operator()(std::span<const PlacedCrop> crops);

 private:
  // The part of an image that its crops read, and where that goes among the pixels.
  struct Part {
    const Image* image;
    int64_t left, top, right = 0, bottom = 0, offset = 0;

    void cover(const Crop& crop);
    int64_t bytes() const;
  };

  void upload(const Part& part);
  static ImageWindow window_of(const PlacedCrop& placed, const Part& part);

  const ImageInput& input_;
  api::Runner runner_;
  Buffer pixels_;
};

}  // namespace treadle::core::vision
