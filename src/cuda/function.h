#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "ops/math.h"

struct CUfunc_st;

namespace treadle::core::cuda {

// One unit of compilation: the prelude, then `defines`, `code` and `file`. Equal sources are compiled once.
struct Source {
  std::string file;  // a .cuh by its path from src/, which is also how they include one another; may be empty
  std::vector<std::pair<std::string, std::string>> defines = {};
  std::string code = {};  // generated; keep users' text out of it

  // The name may have parameters: define("ACTIVATE(x)", activation_code(activation, "x")).
  Source& define(std::string name, std::string value);
  Source& define(std::string name, int64_t value) { return define(std::move(name), std::to_string(value)); }
  Source& define(std::string name, DType dtype);
  std::string text() const;
};

// The prelude's name for a dtype: "float", "half", "bfloat", "int64_t", "bool".
std::string type_code(DType dtype);
// An exact literal, of type double for f64 and float otherwise. Infinities and NaN too.
std::string real_code(double value, DType dtype = DType::f32);

enum class Accuracy : uint8_t {
  full,    // a few units in the last place of a float
  narrow,  // 1e-3, from the special function unit: for results that are rounded to 16 bits
};
// The activation of the float expression `argument`, which is evaluated once.
std::string activation_code(const Activation& activation, const std::string& argument,
                            Accuracy accuracy = Accuracy::full);

// An extern "C" __global__ function. It can be launched once its Target has compiled it, with any amount of dynamic
// shared memory and any cluster size that the GPU allows.
class Function {
 public:
  explicit Function(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  CUfunc_st* handle() const { return handle_; }
  // How many blocks one multiprocessor holds. It asks the driver: call it from Target::after_compile.
  int resident_blocks(int threads, int shared_bytes) const;

 private:
  friend class Compiler;
  std::string name_;
  CUfunc_st* handle_ = nullptr;
};

}  // namespace treadle::core::cuda
