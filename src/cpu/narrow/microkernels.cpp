#include "cpu/narrow/microkernels.h"

#include <cstdlib>
#include <set>

#include "base/text.h"

namespace treadle::core::cpu {

const std::vector<NarrowKernel>& supported_microkernels() {
  static const std::vector<NarrowKernel> supported = [] {
    std::vector<NarrowKernel> all;
    for (const auto list : {amx_microkernels, avx512_microkernels, avx2_microkernels, neon_microkernels}) {
      for (const NarrowKernel& kernel : list()) all.push_back(kernel);
    }
    return all;
  }();
  return supported;
}

const NarrowKernel* find_microkernel(const Routines& routines, DType weights) {
  require(weights == DType::i8 || weights == DType::bf16, "the CPU has no microkernel for weights of {}", weights);
  const char* variable = std::getenv("TREADLE_CPU_MICROKERNEL");
  const std::string_view wanted = variable ? variable : "";
  std::set<std::string> names;
  for (const NarrowKernel& kernel : supported_microkernels()) {
    const bool is_chosen = wanted.empty() ? kernel.isa == routines.name && !kernel.is_emulated : kernel.name == wanted;
    if (is_chosen && kernel.weights == weights) return &kernel;
    names.emplace(kernel.name);
  }
  require(wanted.empty() || names.contains(std::string(wanted)),
          "TREADLE_CPU_MICROKERNEL is '{}', but this processor runs only: {}", wanted,
          joined(std::vector(names.begin(), names.end())));
  return nullptr;
}

}  // namespace treadle::core::cpu
