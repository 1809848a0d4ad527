#pragma once

#include <functional>

#include "import/keras/module/files/hdf5.h"
#include "import/keras/module/layer.h"

// Each gives the model with its weights. Layers that are not supported get none.
namespace treadle::core::keras {

// The single HDF5 file that every version of Keras can save.
Layer read_h5(const std::string& path);
// The .keras zip archive, from Keras 2.13 on.
Layer read_archive(const std::string& path);
// An HDF5 file of weights alone, whose architecture lies beside it.
Layer read_weights(const std::string& path, const Hdf5File& file);

// The two ways in which weights are laid out: in a list for each layer, under a group whose name ends in a slash;
void load_listed_weights(const Hdf5File& file, const std::string& root, Layer& model);
// and by the attributes that lead to them. `read_asset` gives an archive's text at a path, or nothing.
void load_attribute_weights(const Hdf5File& file, Layer& model,
                            const std::function<std::string(const std::string&)>& read_asset);

}  // namespace treadle::core::keras
