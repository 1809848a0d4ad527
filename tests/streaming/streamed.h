#pragma once

#include "api/access.h"
#include "ops/compose.h"
#include "support/models.h"

// The models here take x [N, C, T] and give y [N, C, steps].
namespace treadle::core::test {

inline constexpr int64_t kChannels = 3;

using Layer = std::function<Value*(Builder&, Value*)>;

Model series_model(const Layer& layer);
treadle::Engine engine_of(Model model, Device device = Device::cpu);

// Steps [begin, end) of some rows.
Tensor part_of(const View& x, const Ints& rows, int64_t begin, int64_t end);
Tensor joined_steps(const std::vector<Tensor>& parts);
Tensor copy_of(const treadle::Tensor& tensor);
Tensor run_whole(const treadle::Engine& engine, const Tensor& x);

// A forward GRU along the last axis.
Value* gru(Builder& b, Value* x, uint64_t seed = 1);
Value* conv(Builder& b, Value* x, int64_t size, const Attrs& attrs, uint64_t seed = 1);

}  // namespace treadle::core::test
