#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>

#include "binding.h"

namespace treadle::python {

using Points = std::array<std::pair<float, float>, 4>;
// Four corners, or left, top, right and bottom.
using Box = std::variant<Points, std::array<float, 4>>;
using Image = std::variant<Tensor, Path>;

Corners to_corners(const Box& box);
// An array of two axes is grey.
Tensor to_image(const Image& image);

void bind_pipeline(nb::module_& module);

}  // namespace treadle::python
