#include "cpu/narrow/routines.h"

namespace treadle::core::cpu {

// simd/narrow.cpp defines one of these each time it is compiled.
// clang-format off
namespace avx512 { NarrowRoutines narrow_routines(); }
namespace avx2 { NarrowRoutines narrow_routines(); }
namespace neon { NarrowRoutines narrow_routines(); }
namespace portable { NarrowRoutines narrow_routines(); }
// clang-format on

NarrowRoutines narrow_routines([[maybe_unused]] const Routines& routines) {
#if defined(__aarch64__)
  return neon::narrow_routines();
#else
#if defined(__x86_64__)
  if (routines.name == "avx512") return avx512::narrow_routines();
  if (routines.name == "avx2") return avx2::narrow_routines();
#endif
  return portable::narrow_routines();
#endif
}

}  // namespace treadle::core::cpu
