#pragma once

#include "vision/chain.h"

namespace treadle::core::vision {

// Pipeline::run_sources. Videos decode on GStreamer's threads meanwhile. Files take turns, so the order of their frames
// is always the same.
void run_sources(Chain& chain, std::span<const std::string> paths, const std::function<void(const Frame&)>& consume,
                 const std::function<void(const Track&)>& conclude);

}  // namespace treadle::core::vision
