#pragma once

#include "cuda/recurrent/layout.h"
#include "cuda/target.h"

namespace treadle::core::cuda::recurrent {

// A PersistentLoop's kernel, compiled for one layout, with its matrices packed for that layout.
class LoopProgram {
 public:
  LoopProgram(const Node& node, const Layout& layout, Target& target);

  // Fills in the weights.
  void launch(CudaStream& stream, LoopKernelArguments arguments) const;

 private:
  Layout layout_;
  const Function* function_;
  const void* weights_ = nullptr;
};

}  // namespace treadle::core::cuda::recurrent
