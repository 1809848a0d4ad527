#pragma once

#include "import/import.h"

// The one function of the Keras module, which holds HDF5 and libzip so that the core need not load them.
extern "C" void treadle_read_keras(const std::string& path, const treadle::core::ImportOptions& options,
                                   treadle::core::Model& model);
