#include "cli/bench_inputs.h"

#include <algorithm>
#include <utility>

namespace treadle::cli {
namespace {

bool accepts(const Type& type, const ShapeArgument& shape) {
  const auto fits = [](const Size& dim, const ShapeArgument::Size& size) {
    return !dim.value() || (size.word.empty() && dim.value() == size.low && dim.value() == size.high);
  };
  return !type.shape || std::ranges::equal(*type.shape, shape.sizes, fits);
}

}  // namespace

// Integers other than pixels are likely to be indices, and 0 and 1 are the safest of those.
Tensor random_tensor(DType dtype, const Shape& shape, std::mt19937_64& random) {
  Tensor tensor(dtype, shape);
  std::uniform_real_distribution<double> real(-1, 1);
  std::uniform_int_distribution<int> integer(0, dtype == DType::u8 ? 255 : 1);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i)
    set_element(tensor, i, is_float(dtype) ? real(random) : integer(random));
  return tensor;
}

BenchInputs::BenchInputs(const ModelArguments& arguments) : files_(InputFiles::read(arguments.inputs)) {
  for (const std::string& shape : arguments.shapes) given_.push_back(ShapeArgument::parse(shape));
  for (size_t i = 0; i < files_.names.size(); ++i) {
    if (shape_of(files_.names[i])) throw UsageError(fmt::format("'{}' has both --input and --shape", files_.names[i]));
    if (files_.tables[i]) continue;
    ShapeArgument& shape = given_.emplace_back(ShapeArgument{files_.names[i]});
    for (const int64_t size : files_.tensors[i].shape()) shape.sizes.push_back({{}, size, size});
  }
}

Model BenchInputs::load(const ModelArguments& arguments, decltype(&Model::read) reader) {
  cut_ = arguments.cut();
  const std::map<std::string, Sizes> shapes = std::exchange(cut_.shapes, {});
  for (const auto& [name, sizes] : shapes) examples_[name] = {DType::f32, sizes};
  files_.describe_in(cut_, examples_);
  Model model = reader(arguments.path, cut_, examples_);
  const std::vector<Port> inputs = model.inputs();
  for (const ShapeArgument& shape : given_) {
    const int input = find_port(names_of(inputs), shape.name);
    if (input < 0 || !accepts(inputs[input].type, shape)) cut_.shapes = shapes;
  }
  if (!cut_.shapes.empty()) model = reader(arguments.path, cut_, examples_);
  prepare(model);
  return model;
}

const ShapeArgument* BenchInputs::shape_of(const std::string& name) const {
  const auto found = std::find_if(given_.begin(), given_.end(),
                                  [&](const ShapeArgument& shape) { return find_port({shape.name}, name) == 0; });
  return found == given_.end() ? nullptr : &*found;
}

// A dynamic dimension follows the same symbol in a shape that was given, and is otherwise 1.
ShapeArgument BenchInputs::complete_shape(const std::vector<Port>& inputs, const Port& input) const {
  if (const ShapeArgument* given = shape_of(input.name)) return *given;
  require(input.type.shape.has_value(), "the model does not give the rank of '{0}'; add --shape {0}=SIZES", input.name);
  ShapeArgument shape{input.name};
  for (const Size& dim : *input.type.shape) {
    std::optional<ShapeArgument::Size> size;
    if (dim.value()) size = {{}, *dim.value(), *dim.value()};
    for (const Port& other : inputs) {
      const ShapeArgument* given = shape_of(other.name);
      const Sizes dims = other.type.shape.value_or(Sizes());
      const size_t axis = std::find(dims.begin(), dims.end(), dim) - dims.begin();
      if (!size && given && axis < std::min(dims.size(), given->sizes.size())) size = given->sizes[axis];
    }
    if (!size)
      notice(fmt::format("the size {} of '{}' is dynamic, and runs as 1; set it with --shape", dim, input.name));
    shape.sizes.push_back(size.value_or(ShapeArgument::Size()));
  }
  return shape;
}

void BenchInputs::prepare(const Model& model) {
  files_.fit_tables(model);
  const std::vector<Port> inputs = model.inputs();
  for (const Port& input : inputs) {
    const Tensor* file = files_.find(input.name);
    Shape largest;
    ShapeArgument& shape = shapes_.emplace_back(file ? ShapeArgument{input.name} : complete_shape(inputs, input));
    for (const ShapeArgument::Size& size : shape.sizes) {
      largest.push_back(size.high);
      varies_ |= size.low != size.high;
    }
    largest_.push_back(file ? *file : random_tensor(input.type.dtype, largest, random_));
  }
}

void BenchInputs::move_to(const Engine& engine) {
  if (engine.device() != Device::cuda) return;
  for (Tensor& tensor : largest_) tensor = engine.copy_to(Place::gpu, tensor);
}

std::span<const Tensor> BenchInputs::draw() {
  // One draw serves all sizes, so that inputs which share a length keep agreeing.
  const uint64_t draw = random_();
  drawn_.clear();
  for (size_t i = 0; i < shapes_.size(); ++i) {
    const Tensor& data = largest_[i];
    Shape shape = data.shape();
    for (size_t axis = 0; const ShapeArgument::Size& size : shapes_[i].sizes)
      shape[axis++] = size.low + static_cast<int64_t>(draw % (size.high - size.low + 1));
    drawn_.push_back(Tensor::borrow(data.dtype(), std::move(shape), data.data(), data.place()));
  }
  return drawn_;
}

}  // namespace treadle::cli
