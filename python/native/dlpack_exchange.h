#pragma once

#include "dlpack.h"

namespace treadle::python {

// A capsule of the array through DLPack's C exchange table, which skips the Python code of PyTorch's __dlpack__.
// The table orders no streams. So this is null unless the array's library has one and is working on `stream` itself.
nanobind::object exchanged_capsule(nanobind::handle array, ConsumerStream stream);

}  // namespace treadle::python
