#include "vision/model_inputs.h"

#include <algorithm>

#include "api/access.h"
#include "base/text.h"

namespace treadle::core::vision {
namespace {

// DETR's, RT-DETR's and PaddleDetection's.
constexpr std::string_view kMask = "pixel_mask", kWidthAndHeight = "orig_target_sizes", kHeightAndWidth = "im_shape",
                           kScales = "scale_factor";

bool restates_size(std::string_view name) {
  return name == kMask || name == kWidthAndHeight || name == kHeightAndWidth || name == kScales;
}

}  // namespace

ModelInputs::ModelInputs(const Model& model) : model_(model) {
  const std::vector<std::string>& names = model.input_names;
  require(std::ranges::count(names, false, restates_size) == 1,
          "expected a model with one input, the image, found {} ({}); choose the results with --output", names.size(),
          joined(names));
  image_ = static_cast<int>(std::ranges::find_if_not(names, restates_size) - names.begin());
}

std::vector<treadle::Tensor> ModelInputs::around(const treadle::Tensor& images, int64_t rows, int64_t height,
                                                 int64_t width) const {
  std::vector<treadle::Tensor> inputs(model_.input_names.size(), images);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (i == image_) continue;
    const std::string& name = model_.input_names[i];
    const Type& type = model_.graph->param(i)->type;
    Ints shape = name == kMask ? Ints{rows, height, width} : Ints{rows, 2};
    for (int axis = 0; type.has_rank() && type.rank() == std::ssize(shape) && axis < type.rank(); ++axis)
      if (type.dim(axis).is_constant()) shape[axis] = type.dim(axis).value();
    const Ints pair = name == kWidthAndHeight   ? Ints{width, height}
                      : name == kHeightAndWidth ? Ints{height, width}
                                                : Ints{1, 1};
    inputs[i] = treadle::Tensor(type.dtype, shape);
    const View values = api::host_view(inputs[i]);
    for (int64_t k = 0, count = values.count(); k < count; ++k) values.set_int(k, pair[k % 2]);
  }
  return inputs;
}

}  // namespace treadle::core::vision
