#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "api/devices.h"
#include "ir/builder.h"
#include "ir/model.h"

namespace treadle::core::test {

// Floats are uniform in [-scale, scale], integers in [0, scale], bools even.
Tensor random_tensor(const Shape& shape, uint64_t seed, DType dtype = DType::f32, double scale = 1);
Tensor floats(const Shape& shape, const std::vector<double>& values);
Tensor integers(const Shape& shape, const Ints& values, DType dtype = DType::i64);

// Inputs are named x0, x1, ... and outputs y0, y1, ...
Model make_model(const std::vector<Type>& inputs, const std::function<Values(Builder&, const Values&)>& body);
// The tensor's dtype and rank, with a new symbol for every size.
Type free_type(const Tensor& tensor);

std::vector<Tensor> run(const Model& model, const std::vector<Tensor>& inputs, Device device = Device::reference,
                        const BackendOptions& options = {});

// The project's tolerances on the error's norm, relative to the answer's: 1e-4, 5e-3, 2e-2 and 8e-2.
double tolerance(Precision precision);
// Same dtype and shape; floats within `tolerance` by norm and ten times that for any one element; others equal.
testing::AssertionResult is_close(const View& got, const View& want, double tolerance = 1e-4);
testing::AssertionResult are_close(const std::vector<Tensor>& got, const std::vector<Tensor>& want,
                                   double tolerance = 1e-4);
// Runs each set of inputs in turn through one Context, and compares with the reference.
testing::AssertionResult matches_reference(const Model& model, const std::vector<std::vector<Tensor>>& input_sets,
                                           Device device, const BackendOptions& options = {});

// By op name, regions included.
std::map<std::string, int> count_ops(const Graph& graph);
// The message of the Error that `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

}  // namespace treadle::core::test
