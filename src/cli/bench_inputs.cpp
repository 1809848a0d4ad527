#include "cli/bench_inputs.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace treadle::core::cli {
namespace {

bool accepts(const Type& type, const ShapeArgument& shape) {
  const auto fits = [](const Dim& dim, const ShapeArgument::Size& size) {
    return !dim.is_constant() || (size.word.empty() && dim == size.low && dim == size.high);
  };
  return !type.has_rank() ||
         std::equal(type.dims().begin(), type.dims().end(), shape.sizes.begin(), shape.sizes.end(), fits);
}

}  // namespace

// Integers other than pixels are likely to be indices, and 0 and 1 are the safest of those.
Tensor random_tensor(DType dtype, const Shape& shape, std::mt19937_64& random) {
  Tensor tensor(dtype, shape);
  std::uniform_real_distribution<double> real(-1, 1);
  std::uniform_int_distribution<int> integer(0, dtype == DType::u8 ? 255 : 1);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i)
    tensor.set(i, is_float(dtype) ? real(random) : integer(random));
  return tensor;
}

std::vector<KernelTime> profile(Context& context, const BenchInputs& inputs, std::vector<const Node*>* nodes) {
  constexpr int kRuns = 7;
  context.set_inputs(inputs.largest());
  std::vector<KernelTime> best = context.profile(nodes);
  for (int run = 1; run < kRuns; ++run) {
    const std::vector<KernelTime> times = context.profile();
    for (size_t i = 0; i < std::min(best.size(), times.size()); ++i)
      best[i].microseconds = std::min(best[i].microseconds, times[i].microseconds);
  }
  return best;
}

BenchInputs::BenchInputs(const ModelArguments& arguments) : files_(InputFiles::read(arguments.inputs)) {
  for (const std::string& shape : arguments.shapes) given_.push_back(ShapeArgument::parse(shape));
  for (size_t i = 0; i < files_.names.size(); ++i) {
    if (shape_of(files_.names[i])) throw UsageError(fmt::format("'{}' has both --input and --shape", files_.names[i]));
    if (!files_.tables[i].empty()) continue;
    ShapeArgument& shape = given_.emplace_back(ShapeArgument{files_.names[i]});
    for (const int64_t size : files_.tensors[i].shape) shape.sizes.push_back({{}, size, size});
  }
}

Model BenchInputs::load(const ModelArguments& arguments, decltype(&load_model) reader) const {
  ImportOptions options = arguments.import_options();
  const std::map<std::string, Dims> shapes = std::exchange(options.shapes, {});
  for (const auto& [name, dims] : shapes) options.examples[name] = free_type(DType::f32, dims.size());
  files_.describe_in(options);
  Model model = reader(arguments.path, options);
  for (const ShapeArgument& shape : given_) {
    const int input = find_port(model.input_names, shape.name);
    if (input < 0 || !accepts(model.graph->param(input)->type, shape)) options.shapes = shapes;
  }
  return options.shapes.empty() ? std::move(model) : reader(arguments.path, options);
}

const ShapeArgument* BenchInputs::shape_of(const std::string& name) const {
  const auto found = std::find_if(given_.begin(), given_.end(),
                                  [&](const ShapeArgument& shape) { return find_port({shape.name}, name) == 0; });
  return found == given_.end() ? nullptr : &*found;
}

// A dynamic dimension follows the same symbol in a shape that was given, and is otherwise 1.
ShapeArgument BenchInputs::complete_shape(const Model& model, size_t input) const {
  const std::string& name = model.input_names[input];
  if (const ShapeArgument* given = shape_of(name)) return *given;
  const Type& type = model.graph->param(input)->type;
  require(type.has_rank(), "the model does not give the rank of '{0}'; add --shape {0}=SIZES", name);
  ShapeArgument shape{name};
  for (const Dim& dim : type.dims()) {
    std::optional<ShapeArgument::Size> size;
    if (dim.is_constant()) size = {{}, dim.value(), dim.value()};
    for (size_t other = 0; other < model.input_names.size() && !size; ++other) {
      const ShapeArgument* given = shape_of(model.input_names[other]);
      const Dims dims = model.graph->param(other)->type.shape.value_or(Dims());
      const size_t axis = std::find(dims.begin(), dims.end(), dim) - dims.begin();
      if (given && axis < std::min(dims.size(), given->sizes.size())) size = given->sizes[axis];
    }
    if (!size) notice(fmt::format("the size {} of '{}' is free, and runs as 1; set it with --shape", dim, name));
    shape.sizes.push_back(size.value_or(ShapeArgument::Size()));
  }
  return shape;
}

void BenchInputs::prepare(const Model& model) {
  files_.fit_tables(model);
  for (size_t i = 0; i < model.input_names.size(); ++i) {
    Shape largest;
    for (const ShapeArgument::Size& size : shapes_.emplace_back(complete_shape(model, i)).sizes) {
      largest.push_back(size.high);
      varies_ |= size.low != size.high;
    }
    const Tensor* file = files_.find(model.input_names[i]);
    data_.push_back(file ? *file : random_tensor(model.graph->param(i)->dtype(), largest, random_));
  }
  largest_.assign(data_.begin(), data_.end());
  drawn_ = largest_;
}

std::span<const View> BenchInputs::draw() {
  // One draw serves all sizes, so that inputs which share a length keep agreeing.
  const uint64_t draw = random_();
  for (size_t i = 0; i < shapes_.size(); ++i) {
    for (int axis = 0; axis < drawn_[i].rank(); ++axis) {
      const ShapeArgument::Size& size = shapes_[i].sizes[axis];
      drawn_[i].shape[axis] = size.low + static_cast<int64_t>(draw % (size.high - size.low + 1));
    }
  }
  return drawn_;
}

}  // namespace treadle::core::cli
