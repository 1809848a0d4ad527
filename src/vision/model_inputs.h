#pragma once

#include "ir/model.h"
#include "treadle/tensor.h"

namespace treadle::core::vision {

// A model's image, and the inputs that some exports take beside it, which only restate the image's size.
class ModelInputs {
 public:
  // Throws if there are others.
  explicit ModelInputs(const Model& model);

  int image_index() const { return image_; }
  const Type& image_type() const { return model_.graph->param(image_)->type; }
  // All of them, for a batch of images. They make the model give its boxes in the pixels of its input.
  std::vector<treadle::Tensor> around(const treadle::Tensor& images, int64_t rows, int64_t height, int64_t width) const;

 private:
  const Model& model_;
  int image_ = 0;
};

}  // namespace treadle::core::vision
