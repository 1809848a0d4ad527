#pragma once

#include "import/keras/module/call.h"

namespace treadle::core::keras {

// Throws if the layer or its call has a setting that no converter knows, unless that is switched off. A later Keras, or
// a subclass in an HDF5 file, could otherwise change the result unseen.
void require_known_settings(const Call& call);

}  // namespace treadle::core::keras
