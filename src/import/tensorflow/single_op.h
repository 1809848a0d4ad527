#pragma once

#include "ir/builder.h"

// TensorFlow's ops one at a time, for the Keras models that hold them.
namespace treadle::core::tensorflow {

bool is_supported_op(std::string_view op);
// An attribute that is a dtype is given as its dtype_number, and one that is a bool as an integer.
Values convert_op(Builder& b, std::string_view op, const Values& inputs, const Attrs& attrs = {});
// TensorFlow's number for a name such as "DT_FLOAT". Throws on an unknown one.
int dtype_number(std::string_view name);

}  // namespace treadle::core::tensorflow
