#include "streaming/streamed.h"

#include <cstring>

#include "ops/recurrent.h"

namespace treadle::core::test {

Model series_model(const Layer& layer) {
  return make_model({Type(DType::f32, {Dim::symbol("N"), kChannels, Dim::symbol("T")})},
                    [&](Builder& b, const Values& x) { return Values{layer(b, x[0])}; });
}

treadle::Engine engine_of(Model model, Device device) {
  return api::make_engine(std::move(model), {.device = device, .threads = 1});
}

Tensor part_of(const View& x, const Ints& rows, int64_t begin, int64_t end) {
  Tensor part(DType::f32, {std::ssize(rows), x.shape[1], end - begin});
  float* next = part.as<float>();
  for (const int64_t row : rows)
    for (int64_t lane = row * x.shape[1]; lane < (row + 1) * x.shape[1]; ++lane)
      next = std::copy_n(x.as<float>() + lane * x.shape[2] + begin, end - begin, next);
  return part;
}

Tensor joined_steps(const std::vector<Tensor>& parts) {
  Shape shape = parts[0].shape;
  for (size_t i = 1; i < parts.size(); ++i) shape[2] += parts[i].shape[2];
  Tensor whole(DType::f32, shape);
  float* next = whole.as<float>();
  for (int64_t lane = 0; lane < shape[0] * shape[1]; ++lane)
    for (const Tensor& part : parts) next = std::copy_n(part.as<float>() + lane * part.shape[2], part.shape[2], next);
  return whole;
}

Tensor copy_of(const treadle::Tensor& tensor) { return Tensor::copy_of(api::host_view(tensor)); }

Tensor run_whole(const treadle::Engine& engine, const Tensor& x) {
  return copy_of(engine.run({{"x0", api::to_public(x)}}).at("y0"));
}

Value* gru(Builder& b, Value* x, uint64_t seed) {
  const Cell cell{.kind = Cell::Kind::GRU};
  const auto weights = [&](uint64_t own) { return b.constant(random_tensor({1, 3 * kChannels, kChannels}, own)); };
  Value* y = b.node(op::GRU, {transpose(b, x, {2, 0, 1}), weights(seed), weights(seed + 1)}, cell.attrs()).output();
  return transpose(b, squeeze(b, y, {2}), {1, 2, 0});
}

Value* conv(Builder& b, Value* x, int64_t size, const Attrs& attrs, uint64_t seed) {
  return b.op(op::Conv,
              {x, b.constant(random_tensor({kChannels, kChannels, size}, seed, DType::f32, 0.5)),
               b.constant(random_tensor({kChannels}, seed + 1))},
              attrs);
}

}  // namespace treadle::core::test
