#pragma once

#include "lower/lower.h"
#include "ops/compose.h"
#include "support/models.h"

namespace treadle::core::test {

using Counts = std::map<std::string, int>;
using Body = std::function<Values(Builder&, const Values&)>;

// Lowers a model of inputs like these, whose batch size is free, and expects that the result, spelled in plain ops
// again, gives the same outputs. Returns its count of ops.
Counts check_lowering(const std::vector<Tensor>& inputs, const Body& body,
                      const std::function<void(Graph&)>& lowering = lower::fuse_gemms);

// A Conv by seeded weights of this shape, with a bias.
Value* conv(Builder& b, Value* x, const Shape& weights, const Attrs& attrs = {});

}  // namespace treadle::core::test
