#pragma once

#include "vision/chain.h"

namespace treadle::core::vision {

// Pipeline::run_files. Each thread decodes a batch and takes it through every stage, as a process of its own would, so
// that one's decoding overlaps another's compute. Threads wait while too much is finished and not yet consumed.
void run_files(Chain& chain, std::span<const std::string> paths, const std::function<void(const Frame&)>& consume);

}  // namespace treadle::core::vision
