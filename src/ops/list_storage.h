#pragma once

#include <span>

#include "base/tensor.h"

// A List keeps spare room before its elements, so that either end changes in amortised constant time.
namespace treadle::core {

std::span<const Tensor> elements_of(const List& list);
std::span<Tensor> elements_of(List& list);

// These two throw past kMaxListLength.
void resize_list(List& list, int64_t length);
void insert_element(List& list, int64_t place, Tensor element);
void erase_element(List& list, int64_t place);

}  // namespace treadle::core
