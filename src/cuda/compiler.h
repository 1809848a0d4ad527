#pragma once

#include <map>
#include <string>

#include "cuda/function.h"
#include "cuda/gpu.h"

struct CUmod_st;

namespace treadle::core::cuda {

// Gathers an engine's functions, compiles them together and keeps them loaded.
class Compiler {
 public:
  explicit Compiler(const Gpu& gpu) : gpu_(gpu) {}
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  ~Compiler();

  const Function& request(const Source& source, const std::string& name);
  // Compiles all that was requested since the last call, on every core, and loads it if the GPU is present.
  void build();

 private:
  struct Unit {
    std::map<std::string, Function> functions;
    std::string code;
    CUmod_st* module = nullptr;
  };

  void compile_new_units();
  void load(Unit& unit) const;

  const Gpu& gpu_;
  std::map<std::string, Unit> units_;  // by text
};

}  // namespace treadle::core::cuda
