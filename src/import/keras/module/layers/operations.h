#pragma once

#include "import/keras/module/call.h"

// Reading the arguments of a function that was applied straight to a model's tensors; see operations.cpp.
namespace treadle::core::keras {

// The first of `names` that is given, or else the argument at `position`.
Config setting(const Call& call, size_t position, std::initializer_list<const char*> names);
// Tensors and constants in the dtype that holds them all: a float if there is one, and else the widest.
Values operands(const Call& call, const std::vector<Config>& arguments);
Value* operand(const Call& call, size_t position, std::initializer_list<const char*> names);
// A list whose elements are numbers or, in tf.keras, tensors; or one tensor. Keras 3 writes a dynamic dimension as
// null.
Value* sizes_of(const Call& call, const Config& sizes, int64_t for_null);
DType dtype_of(const Config& name, DType fallback);

Flows flows_of(const Values& values);

}  // namespace treadle::core::keras
