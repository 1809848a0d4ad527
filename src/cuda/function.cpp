#include "cuda/function.h"

#include <cmath>

#include "cuda/driver.h"

namespace treadle::core::cuda {

Source& Source::define(std::string name, std::string value) {
  defines.emplace_back(std::move(name), std::move(value));
  return *this;
}

Source& Source::define(std::string name, DType dtype) { return define(std::move(name), type_code(dtype)); }

std::string Source::text() const {
  std::string text = "#include \"cuda/device/prelude.cuh\"\n";
  for (const auto& [name, value] : defines) text += fmt::format("#define {} {}\n", name, value);
  text += code;
  if (!file.empty()) text += fmt::format("\n#include \"{}\"\n", file);
  return text;
}

std::string type_code(DType dtype) {
  if (is_integer(dtype)) return to_string(dtype) + "_t";
  constexpr const char* kFloats[] = {"float", "half", "bfloat", "double"};
  return is_float(dtype) ? kFloats[static_cast<int>(dtype)] : "bool";
}

std::string real_code(double value, DType dtype) {
  const bool is_double = dtype == DType::f64;
  if (!is_double) value = static_cast<float>(value);
  if (std::isfinite(value)) return fmt::format("({:a}{})", value, is_double ? "" : "F");
  return fmt::format("{}({})", is_double ? "double" : "float",
                     std::isnan(value) ? "not_a_number()"
                     : value > 0       ? "infinity()"
                                       : "-infinity()");
}

std::string activation_code(const Activation& activation, const std::string& argument, Accuracy accuracy) {
  if (activation.is_identity()) return fmt::format("({})", argument);
  return fmt::format("{}::{}({}, {}, {})", accuracy == Accuracy::full ? "math" : "narrow_math",
                     op_name(activation.function), argument, real_code(activation.alpha), real_code(activation.beta));
}

int Function::resident_blocks(int threads, int shared_bytes) const {
  int blocks = 0;
  check(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, handle_, threads, shared_bytes),
        "find a kernel's occupancy");
  return blocks;
}

}  // namespace treadle::core::cuda
