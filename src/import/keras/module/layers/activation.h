#pragma once

#include "import/keras/module/call.h"
#include "ops/math.h"

namespace treadle::core::keras {

// `activation` is a layer's setting: null, a name, a serialised function or a layer. Throws on a custom one.
Value* activate(const Call& call, Value* x, const Config& activation);
// For a recurrent cell, which can only apply a single elementwise function.
Activation cell_activation(const Call& call, const Config& activation);
// The function of this name, as Keras 3 spells it but without underscores; null if there is none.
Value* apply_function(const Call& call, Value* x, const std::string& name);
Value* apply_unary(Builder& b, Value* x, const Activation& activation);
// With `mask` (which may be null) false, an element gets no weight; a row that is all masked is uniform.
Value* masked_softmax(Builder& b, Value* x, Value* mask, int64_t axis);

}  // namespace treadle::core::keras
