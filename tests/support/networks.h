#pragma once

#include <gmock/gmock.h>

#include "support/models.h"
#include "treadle/treadle.h"

// For tests of the public API.
namespace treadle::test {

using core::test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

inline const Options kCpu{.device = Device::cpu}, kReference{.device = Device::reference};

// Uniform in [-scale, scale].
Tensor random(const Shape& shape, uint64_t seed, double scale = 1);
std::vector<float> floats(const Tensor& tensor);
testing::AssertionResult is_close(const Tensor& got, const Tensor& want, double tolerance = 1e-4);

Recurrent random_layers(Recurrent::Cell cell, int64_t features, int64_t hidden, int layers, bool bidirectional = false);
// Two stacked layers and a dense head, from x [N, S, 6] to y [N, S, 3] and the last hidden states.
Network sensor_network(Recurrent::Cell cell = Recurrent::Cell::lstm, bool bidirectional = false);

}  // namespace treadle::test
