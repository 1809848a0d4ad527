#include "import/keras/module/layers/images.h"
#include "import/keras/module/layers/spatial.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

Flows flatten_layer(const Call& call) {
  Value* x = call.input();
  return {{flatten(call.b, call.is_channels_first() && x->rank() > 2 ? move_axis(call.b, x, 1, -1) : x, 1)}};
}

Flows reshape_layer(const Call& call) {
  Builder& b = call.b;
  return {
      {reshape(b, call.input(), int_vector(b, {axis_size(b, call.input(), 0), b.ints(call["target_shape"].ints())}))}};
}

Flows permute(const Call& call) {
  Ints order = call["dims"].ints();
  order.insert(order.begin(), 0);
  return {{transpose(call.b, call.input(), order)}};
}

Flows repeat_vector(const Call& call) {
  return {{expand(call.b, unsqueeze(call.b, call.x(2), {1}), call.b.ints({1, call["n"].integer(), 1}))}};
}

// The amounts before and after each spatial axis in turn.
Ints margins(const Call& call, const std::string& key) {
  return call[key].ints(2 * static_cast<size_t>(spatial_rank(call.layer)), 0);
}

Flows zero_padding(const Call& call) {
  const Ints amounts = margins(call, "padding");
  const size_t rank = spatial_rank(call.layer) + 2;
  Ints pads(2 * rank);
  for (size_t i = 0; i < amounts.size(); ++i) pads[i % 2 * rank + first_spatial_axis(call) + i / 2] = amounts[i];
  return {{call.b.op("Pad", {call.input(), call.b.ints(pads)})}};
}

Flows cropping(const Call& call) {
  const Ints amounts = margins(call, "cropping");
  Value* x = call.input();
  for (int64_t i = 0; i < std::ssize(amounts); i += 2) {
    x = slice(call.b, x, first_spatial_axis(call) + i / 2, amounts[i],
              amounts[i + 1] == 0 ? kOpenEnd : -amounts[i + 1]);
  }
  return {{x}};
}

Flows up_sampling(const Call& call) {
  const int rank = spatial_rank(call.layer);
  const Ints factors = call["size"].ints(rank, 2);
  std::vector<double> scales(2, 1);
  scales.insert(scales.end(), factors.begin(), factors.end());
  const Attrs attrs = interpolation_attrs(call["interpolation"].text("nearest"), false,
                                          call.version().major < 3 && !call.version().is_tf_keras);
  Value* x = to_channels_first(call, call.x(rank + 2));
  Value* y = call.b.op("Resize", {x, call.b.constant(Tensor::from_doubles(DType::f32, {rank + 2}, scales))}, attrs);
  return {{from_channels_first(call, y)}};
}

const LayerRegistration kLayers{
    {{"Flatten"}, flatten_layer, kInKeras1},
    {{"Reshape"}, reshape_layer, kInKeras1},
    {{"Permute"}, permute, kInKeras1},
    {{"RepeatVector"}, repeat_vector, kInKeras1},
    {{"ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D"}, zero_padding},
    {{"Cropping1D", "Cropping2D", "Cropping3D"}, cropping},
    {{"UpSampling1D", "UpSampling2D", "UpSampling3D"}, up_sampling},
};

}  // namespace
}  // namespace treadle::core::keras
