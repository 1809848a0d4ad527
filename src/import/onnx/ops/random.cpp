#include "ops/random.h"

#include <bit>

#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

Value* state_of(Builder& b, const SourceNode& n) {
  return fresh_random_state(b, std::bit_cast<int64_t>(n.real("seed", 0)));
}

DType dtype_of(const SourceNode& n, DType fallback) {
  return n.has("dtype") ? element_type(n.integer("dtype")).dtype : fallback;
}

// The ops whose names end in Like take both from their input.
std::pair<Value*, DType> shape_and_dtype(Builder& b, const SourceNode& n) {
  if (n.op_type().ends_with("Like")) return {shape_of(b, n.in(0)), dtype_of(n, n.in(0)->dtype())};
  return {b.ints(n.ints("shape")), dtype_of(n, DType::f32)};
}

Values normal(Builder& b, SourceNode& n) {
  const auto [shape, dtype] = shape_and_dtype(b, n);
  return {add(b, mul(b, random_normal(b, shape, state_of(b, n), dtype), n.real("scale", 1)), n.real("mean", 0))};
}

Values uniform(Builder& b, SourceNode& n) {
  const auto [shape, dtype] = shape_and_dtype(b, n);
  require(is_float(dtype), "it gives floats, not {}", dtype);
  const double low = n.real("low", 0);
  return {add(b, mul(b, random_uniform(b, shape, state_of(b, n), dtype), n.real("high", 1) - low), low)};
}

Values bernoulli(Builder& b, SourceNode& n) {
  Value* chances = widened(b, n.in(0));
  Value* draws = random_uniform(b, shape_of(b, chances), state_of(b, n), chances->dtype());
  return {cast(b, less(b, draws, chances), dtype_of(n, n.in(0)->dtype()))};
}

Values multinomial(Builder& b, SourceNode& n) {
  Value* classes = random_classes(b, n.in(0), b.integer(n.integer("sample_size", 1)), state_of(b, n));
  return {cast(b, classes, dtype_of(n, DType::i32))};
}

constexpr OpEntry kEntries[] = {
    {"Bernoulli", bernoulli},     {"Multinomial", multinomial}, {"RandomNormal", normal},
    {"RandomNormalLike", normal}, {"RandomUniform", uniform},   {"RandomUniformLike", uniform},
};
const OpFamily kFamily("Random numbers", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
