#include "cpu/routines.h"

#include <cstdlib>
#include <string>

#include "base/error.h"

namespace treadle::core::cpu {

// simd/table.cpp defines one of these each time it is compiled.
// clang-format off
namespace avx512 { Routines routines(); }
namespace avx2 { Routines routines(); }
namespace neon { Routines routines(); }
namespace portable { Routines routines(); }
// clang-format on

namespace {

std::vector<Routines> detect_routines() {
#if defined(__aarch64__)
  return {neon::routines()};
#else
  std::vector<Routines> found;
#if defined(__x86_64__)
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw");
  if (has_avx512) found.push_back(avx512::routines());
  if (has_avx2) found.push_back(avx2::routines());
#endif
  found.push_back(portable::routines());
  return found;
#endif
}

}  // namespace

Epilogue::Epilogue(const Activation& activation) {
  if (activation.function == Unary::Relu) {
    clamps = true;
    low = 0;
  } else if (activation.function == Unary::Clip) {
    clamps = true;
    low = static_cast<float>(activation.alpha);
    high = static_cast<float>(activation.beta);
  } else {
    follows = !activation.is_identity();
    rest = activation;
  }
}

const std::vector<Routines>& supported_routines() {
  static const std::vector<Routines> supported = detect_routines();
  return supported;
}

const Routines& chosen_routines() {
  const char* wanted = std::getenv("TREADLE_CPU_ISA");
  if (wanted == nullptr || *wanted == '\0') return supported_routines().front();
  std::string names;
  for (const Routines& routines : supported_routines()) {
    if (routines.name == wanted) return routines;
    names += (names.empty() ? "" : ", ") + std::string(routines.name);
  }
  fail("TREADLE_CPU_ISA is '{}', but this processor runs only: {}", wanted, names);
}

}  // namespace treadle::core::cpu
