#include "import/tensorflow/tensors.h"

#include <algorithm>
#include <cstring>

#include "ops/compose.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

constexpr int64_t kMaxRepeats = int64_t{1} << 18;

Shape fixed_shape(const schema::TensorShape& shape) {
  const std::optional<Ints> sizes = to_sizes(shape);
  require(sizes.has_value(), "a stored tensor has no rank");
  return Shape(*sizes);
}

template <class Element, class Field>
Tensor vector_of(DType dtype, const Field& field) {
  Tensor vector(dtype, {field.size()});
  std::transform(field.begin(), field.end(), vector.as<Element>(), [](auto x) { return static_cast<Element>(x); });
  return vector;
}

// The elements that the file lists, or one zero if it lists none.
Tensor listed_elements(const schema::TensorData& data) {
  const DType dtype = to_dtype(data.dtype());
  const Tensor listed = [&] {
    switch (dtype) {
      case DType::f32: return vector_of<float>(dtype, data.float_val());
      case DType::f64: return vector_of<double>(dtype, data.double_val());
      case DType::f16:
      case DType::bf16: return vector_of<uint16_t>(dtype, data.half_val());
      case DType::i64: return vector_of<int64_t>(dtype, data.int64_val());
      case DType::u32: return vector_of<uint32_t>(dtype, data.uint32_val());
      case DType::u64: return vector_of<uint64_t>(dtype, data.uint64_val());
      case DType::boolean: return vector_of<uint8_t>(dtype, data.bool_val());
      default: return vector_of<int32_t>(DType::i32, data.int_val()).converted(dtype);
    }
  }();
  return listed.count() > 0 ? listed : Tensor(dtype, {1});
}

}  // namespace

DType to_dtype(int number) {
  constexpr int kReferenceOffset = 100;
  switch (number > kReferenceOffset ? number - kReferenceOffset : number) {
    case 1: return DType::f32;
    case 2: return DType::f64;
    case 3:
    case 13: return DType::i32;  // the second of each pair is the quantized type
    case 4:
    case 12: return DType::u8;
    case 5:
    case 15: return DType::i16;
    case 6:
    case 11: return DType::i8;
    case 17:
    case 16: return DType::u16;
    case 9: return DType::i64;
    case 10: return DType::boolean;
    case 14: return DType::bf16;
    case 19: return DType::f16;
    case 22: return DType::u32;
    case 23: return DType::u64;
    case 7: fail("string tensors are not supported");
    case 8:
    case 18: fail("complex numbers are supported only between a transform and its magnitudes or parts");
    default: fail("TensorFlow's dtype number {} is not supported", number);
  }
}

std::optional<Ints> to_sizes(const schema::TensorShape& shape) {
  if (shape.unknown_rank()) return std::nullopt;
  Ints sizes;
  for (const auto& dim : shape.dim()) sizes.push_back(std::max<int64_t>(dim.size(), -1));
  return sizes;
}

Tensor to_tensor(DType dtype, const schema::TensorShape& shape, std::string_view bytes) {
  return Tensor::from_bytes(dtype, fixed_shape(shape), bytes.data(), bytes.size());
}

Tensor to_tensor(const schema::TensorData& data) {
  const DType dtype = to_dtype(data.dtype());
  if (!data.content().empty()) return to_tensor(dtype, data.shape(), data.content());
  const Shape shape = fixed_shape(data.shape());
  if (checked_bytes(dtype, shape) == 0) return {dtype, shape};

  const Tensor listed = listed_elements(data);
  require(listed.count() <= shape.count(), "a tensor of shape {} lists {} elements", shape, listed.count());
  if (shape.count() - listed.count() > kMaxRepeats) return {};
  Tensor tensor(dtype, shape);
  std::memcpy(tensor.data, listed.data, listed.bytes());
  char* bytes = tensor.as<char>();
  for (size_t i = listed.bytes(), end = tensor.bytes(); i < end; ++i) bytes[i] = bytes[i - size_of(dtype)];
  return tensor;
}

Value* to_value(Builder& builder, const schema::TensorData& data) {
  if (const Tensor tensor = to_tensor(data)) return builder.constant(tensor);
  const Shape shape = fixed_shape(data.shape());
  const Tensor listed = listed_elements(data);
  Value* pads = builder.ints({0, shape.count() - listed.count()});
  Value* flat = builder.op("Pad", {builder.constant(listed), pads}, {{"mode", "edge"}});
  return reshape(builder, flat, Ints(shape.begin(), shape.end()));
}

}  // namespace treadle::core::tensorflow
