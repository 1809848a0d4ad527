#pragma once

#include "streaming/split.h"

namespace treadle::core::streaming {

// The step for one row and one step of time, with the same ports, as a Loop of one iteration that holds every op. A
// GPU can make one kernel of that, and such a step is mostly launches otherwise. Nothing if the step has no such form.
std::optional<Model> single_step(const Split& split, const Model& step);

}  // namespace treadle::core::streaming
