#pragma once

#include "cuda/recurrent/cost.h"
#include "cuda/recurrent/loop_op.h"

namespace treadle::core::cuda::recurrent {

// Every layout that can run this loop with these matrices. None if its rows do not fit a block.
std::vector<Candidate> loop_candidates(const PersistentLoop& op, std::span<const Tensor> matrices, Precision precision,
                                       const Gpu& gpu);

}  // namespace treadle::core::cuda::recurrent
