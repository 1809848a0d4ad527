#include "support/models.h"

#include <cmath>
#include <random>

#include "runtime/engine.h"

namespace treadle::core::test {
namespace {

std::vector<Tensor> run_in(Context& context, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs;
  for (const View& view : context.run(std::vector<View>(inputs.begin(), inputs.end())))
    outputs.push_back(Tensor::copy_of(view));
  return outputs;
}

testing::AssertionResult differs_at(const View& got, const View& want, int64_t index) {
  return testing::AssertionFailure() << fmt::format("element {} of {} is {}, expected {}", index, got, got.get(index),
                                                    want.get(index));
}

}  // namespace

Tensor random_tensor(const Shape& shape, uint64_t seed, DType dtype, double scale) {
  std::mt19937_64 random(seed);
  std::vector<double> values(shape.count());
  for (double& value : values) {
    const double unit = static_cast<double>(random() >> 11) * 0x1p-53;
    value = is_float(dtype) ? (2 * unit - 1) * scale : std::floor(unit * (is_integer(dtype) ? scale + 1 : 2));
  }
  return Tensor::from_doubles(dtype, shape, values);
}

Tensor floats(const Shape& shape, const std::vector<double>& values) {
  return Tensor::from_doubles(DType::f32, shape, values);
}

Tensor integers(const Shape& shape, const Ints& values, DType dtype) { return Tensor::from_ints(dtype, shape, values); }

Model make_model(const std::vector<Type>& inputs, const std::function<Values(Builder&, const Values&)>& body) {
  Model model;
  for (const Type& type : inputs) {
    model.input_names.push_back(fmt::format("x{}", model.input_names.size()));
    model.graph->add_param(type, model.input_names.back());
  }
  Builder builder(*model.graph);
  model.graph->set_results(body(builder, model.graph->params()));
  for (size_t i = 0; i < model.graph->results().size(); ++i) model.output_names.push_back(fmt::format("y{}", i));
  return model;
}

Type free_type(const Tensor& tensor) {
  Dims dims;
  for (int axis = 0; axis < tensor.rank(); ++axis) dims.push_back(Dim::symbol());
  return {tensor.dtype, dims};
}

std::vector<Tensor> run(const Model& model, const std::vector<Tensor>& inputs, Device device,
                        const BackendOptions& options) {
  const Engine engine(model.clone(), make_backend(device, options));
  Context context(engine);
  return run_in(context, inputs);
}

double tolerance(Precision precision) {
  constexpr double kTolerances[] = {1e-4, 5e-3, 2e-2, 8e-2};
  return kTolerances[static_cast<int>(precision)];
}

testing::AssertionResult is_close(const View& got, const View& want, double tolerance) {
  if (got.dtype != want.dtype || got.shape != want.shape)
    return testing::AssertionFailure() << fmt::format("got {}, expected {}", got, want);
  if (!is_float(want.dtype)) {
    for (int64_t i = 0; i < want.count(); ++i)
      if (got.get_int(i) != want.get_int(i)) return differs_at(got, want, i);
    return testing::AssertionSuccess();
  }
  const std::vector<double> a = got.doubles(), b = want.doubles();
  double error = 0, norm = 0, largest = 0, worst = 0;
  int64_t worst_index = 0;
  for (int64_t i = 0; i < want.count(); ++i) {
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) {
      if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) return differs_at(got, want, i);
      continue;
    }
    const double difference = std::abs(a[i] - b[i]);
    error += difference * difference;
    norm += b[i] * b[i];
    largest = std::max(largest, std::abs(b[i]));
    if (difference > worst) worst = difference, worst_index = i;
  }
  if (std::sqrt(error) <= tolerance * std::sqrt(norm) + 1e-6 && worst <= 10 * tolerance * largest + 1e-6)
    return testing::AssertionSuccess();
  return differs_at(got, want, worst_index) << fmt::format("; relative error {:.1e}", std::sqrt(error / norm));
}

testing::AssertionResult are_close(const std::vector<Tensor>& got, const std::vector<Tensor>& want, double tolerance) {
  if (got.size() != want.size())
    return testing::AssertionFailure() << got.size() << " outputs, expected " << want.size();
  for (size_t i = 0; i < want.size(); ++i)
    if (auto result = is_close(got[i], want[i], tolerance); !result) return result << " (output " << i << ")";
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_reference(const Model& model, const std::vector<std::vector<Tensor>>& input_sets,
                                           Device device, const BackendOptions& options) {
  const Engine engine(model.clone(), make_backend(device, options));
  Context context(engine);
  for (size_t i = 0; i < input_sets.size(); ++i) {
    auto result = are_close(run_in(context, input_sets[i]), run(model, input_sets[i]), tolerance(options.precision));
    if (!result) return result << " (input set " << i << ")";
  }
  return testing::AssertionSuccess();
}

std::map<std::string, int> count_ops(const Graph& graph) {
  std::map<std::string, int> counts;
  for (const Node* node : graph.nodes()) {
    ++counts[std::string(node->op().name)];
    for (int i = 0; i < node->region_count(); ++i)
      for (const auto& [name, count] : count_ops(node->region(i))) counts[name] += count;
  }
  return counts;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace treadle::core::test
