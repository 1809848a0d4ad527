#pragma once

#include <optional>

#include "runtime/engine.h"

namespace treadle::core::vision {

enum class Layout : uint8_t { nchw, nhwc, nwhc };

// How a model takes pictures.
struct PictureInput {
  // Finds the layout from the shape if none is given. An input of rank 3 is grey, with no channel axis.
  static PictureInput of(const Type& type, std::optional<Layout> layout);

  // The input's sizes for pictures of this width.
  Dims dims(const Dim& for_width) const;

  DType dtype;
  std::string axes;  // such as "nchw"
  int64_t batch;     // 1 unless the model fixes another
  int channels;
  int64_t height;
  std::optional<int64_t> width;  // absent if free
};

// Scales a picture and makes it (pixel - mean) * scale in the model's layout, as a small graph of its own on the CPU.
class Preprocessor {
 public:
  // `mean` and `scale` have one value, or one per channel.
  Preprocessor(const PictureInput& input, const std::vector<double>& mean, const std::vector<double>& scale);

  // Valid until the next call. A model with a fixed batch gets the picture in every row.
  const View& operator()(const View& picture, int64_t width);

 private:
  PictureInput input_;
  Engine engine_;
  Context context_;
};

}  // namespace treadle::core::vision
