#pragma once

#include <nvrtc.h>

namespace treadle::core::cuda {

#define TREADLE_NVRTC_FUNCTIONS(X) \
  X(nvrtcCompileProgram)           \
  X(nvrtcCreateProgram)            \
  X(nvrtcDestroyProgram)           \
  X(nvrtcGetCUBIN)                 \
  X(nvrtcGetCUBINSize)             \
  X(nvrtcGetErrorString)           \
  X(nvrtcGetProgramLog)            \
  X(nvrtcGetProgramLogSize)        \
  X(nvrtcVersion)

struct Nvrtc {
#define TREADLE_DECLARE(name) decltype(&::name) name;
  TREADLE_NVRTC_FUNCTIONS(TREADLE_DECLARE)
#undef TREADLE_DECLARE
};

// From NVIDIA's Python package beside Treadle's, else from the loader's path, else from the toolkit that built this.
// Throws the remedy if there is none.
const Nvrtc& nvrtc();

}  // namespace treadle::core::cuda
