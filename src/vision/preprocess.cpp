#include "vision/preprocess.h"

#include "cpu/backend.h"
#include "ir/builder.h"

namespace treadle::core::vision {
namespace {

bool is_channels(const Dim& dim) { return dim == 1 || dim == 3; }

Layout find_layout(const Dims& dims) {
  if (dims.size() == 4 && (is_channels(dims[1]) || !is_channels(dims[3]))) return Layout::nchw;
  // A line of text is wider than it is high, and if only one size is free, that is the width.
  const bool is_width_first = dims[2].is_constant() && (!dims[1].is_constant() || dims[1].value() > dims[2].value());
  return is_width_first ? Layout::nwhc : Layout::nhwc;
}

Model preprocessing(const PictureInput& input, const std::vector<double>& mean, const std::vector<double>& scale) {
  Model model{.input_names = {"picture", "size"}, .output_names = {"input"}};
  Builder b(*model.graph);
  b.sources = {"preprocessing"};
  Value* picture =
      model.graph->add_param({DType::u8, {1, Dim::symbol("height"), Dim::symbol("width"), input.channels}});
  Value* size = model.graph->add_param({DType::i64, {4}});
  const auto per_channel = [&](const std::vector<double>& values, std::string_view what) {
    require(values.size() == 1 || std::ssize(values) == input.channels,
            "expected one {0}, or one for each of the model's {1} channels, found {2}", what, input.channels,
            values.size());
    return b.constant(Tensor::from_doubles(DType::f32, {std::ssize(values)}, values));
  };
  // Without antialiasing, thin strokes of a large picture fall between the samples.
  Value* x = b.op("Resize", {b.op("Cast", {picture}, {{"to", DType::f32}}), nullptr, size},
                  {{"mode", "linear"}, {"antialias", true}});
  x = b.op("Mul", {b.op("Sub", {x, per_channel(mean, "mean")}), per_channel(scale, "scale")});
  x = b.op("Cast", {is_float(input.dtype) ? x : b.op("Round", {x})}, {{"to", input.dtype}});
  x = b.op("Tile", {x, b.ints({input.batch, 1, 1, 1})});
  if (input.axes.size() == 3) x = b.op("Squeeze", {x, b.ints({3})});
  Ints permutation;
  for (const char axis : input.axes) permutation.push_back(static_cast<int64_t>(std::string_view("nhwc").find(axis)));
  model.graph->set_results({b.op("Transpose", {x}, {{"perm", permutation}})});
  return model;
}

}  // namespace

PictureInput PictureInput::of(const Type& type, std::optional<Layout> layout) {
  require(type.has_rank() && (type.rank() == 3 || type.rank() == 4),
          "expected a model that takes pictures, such as [N, 1, 32, W], found the input {}", type);
  constexpr const char* kAxes[] = {"nchw", "nhwc", "nwhc"};
  std::string axes = kAxes[static_cast<int>(layout.value_or(find_layout(type.dims())))];
  if (type.rank() == 3) std::erase(axes, 'c');
  const auto size = [&](char axis) -> std::optional<int64_t> {
    const Dim dim = axes.find(axis) == std::string::npos ? Dim(1) : type.dims()[axes.find(axis)];
    return dim.is_constant() ? std::optional(dim.value()) : std::nullopt;
  };
  require(size('c') == 1 || size('c') == 3,
          "expected 1 or 3 channels in the layout {}, found the input {}; name its layout with --layout", axes, type);
  require(size('h') > 0, "expected a fixed height in the layout {}, found the input {}; fix it with --shape", axes,
          type);
  return {type.dtype, axes, size('n').value_or(1), static_cast<int>(*size('c')), *size('h'), size('w')};
}

Dims PictureInput::dims(const Dim& for_width) const {
  Dims sizes;
  for (const char axis : axes)
    sizes.push_back(axis == 'w' ? for_width : Dim(axis == 'n' ? batch : axis == 'h' ? height : channels));
  return sizes;
}

Preprocessor::Preprocessor(const PictureInput& input, const std::vector<double>& mean, const std::vector<double>& scale)
    : input_(input), engine_(preprocessing(input, mean, scale), cpu::make_backend({.threads = 1})), context_(engine_) {}

const View& Preprocessor::operator()(const View& picture, int64_t width) {
  int64_t size[] = {1, input_.height, width, input_.channels};
  const View inputs[] = {{DType::u8, {1, picture.shape[0], picture.shape[1], picture.shape[2]}, picture.data},
                         {DType::i64, {4}, size}};
  return context_.run(inputs)[0];
}

}  // namespace treadle::core::vision
