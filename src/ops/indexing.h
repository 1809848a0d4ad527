#pragma once

#include "ir/attrs.h"

namespace treadle::core {

// Whether a negative index of this gather or scatter counts from the end. If not, it is an error.
bool counts_from_end(const Attrs& attrs);
// Element `position` of `indices` as an index into `size` elements, for a node with these attributes.
int64_t checked_index(const Attrs& attrs, const View& indices, int64_t position, int64_t size);

}  // namespace treadle::core
