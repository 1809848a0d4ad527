#pragma once

#include "binding.h"

namespace treadle::python {

void bind_calibration(nb::module_& module);

}  // namespace treadle::python
