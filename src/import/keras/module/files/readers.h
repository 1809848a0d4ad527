#pragma once

#include "import/keras/module/layer.h"

// Each gives the model with its weights. Layers that are not supported get none.
namespace treadle::core::keras {

// The single HDF5 file that every version of Keras can save.
Layer read_h5(const std::string& path);
// The .keras zip archive, from Keras 2.13 on.
Layer read_archive(const std::string& path);

}  // namespace treadle::core::keras
