#pragma once

#include "import/keras/module/call.h"

namespace treadle::core::keras {

// As tf.image.resize, or with `is_legacy` as TensorFlow 1, which did not sample at the centres of pixels.
Attrs interpolation_attrs(const std::string& method, bool antialias, bool is_legacy);

// As tf.image.resize, but of floats [N, C, H, W].
Value* resize_images(Builder& b, Value* x, Value* size, const std::string& method, bool antialias);

// As the Resizing layer: of images in the call's data format, to `size`, with the call's other settings.
Value* resize_as_configured(const Call& call, const Ints& size);

}  // namespace treadle::core::keras
