#pragma once

#include <optional>
#include <string_view>

#include "ir/builder.h"

// TensorFlow's dtypes, shapes and tensors as Treadle's.
namespace treadle::core::tensorflow {

namespace schema {
class TensorData;
class TensorShape;
}  // namespace schema

DType to_dtype(int number);  // throws on strings, complex numbers and the like
// With -1 for a dynamic dimension; nothing if the rank is unknown.
std::optional<Ints> to_sizes(const schema::TensorShape& shape);
Tensor to_tensor(DType dtype, const schema::TensorShape& shape, std::string_view bytes);

// A file leaves off the repeats of a tensor's last element. This spells them out if they are few enough to hold, and
// otherwise gives nothing.
Tensor to_tensor(const schema::TensorData& data);
// A constant, or else nodes that repeat the last element when the model runs.
Value* to_value(Builder& builder, const schema::TensorData& data);

}  // namespace treadle::core::tensorflow
