#pragma once

#include <optional>

#include "ir/dim.h"

namespace treadle::core::ragged {

// The axes that one axis was merged from, outermost first. Each is a constant, a multiple of the number of rows, or a
// ragged size: one that differs by row, of which only the start is valid.
using Factors = Dims;
// By axis.
using Layout = std::vector<Factors>;

bool mentions(const Dim& size, const Dim& symbol);
bool is_dynamic(const Factors& factors);
// The constant k for which a is k * b.
std::optional<int64_t> whole_ratio(const Dim& a, const Dim& b);

// With no axis merged.
Layout plain_layout(const Dims& dims);
// Of the same elements under another shape. Throws if that would cut across a dynamic dimension.
Layout reshaped(const Layout& layout, const Dims& dims);
// All the factors in order, with a multiple of `rows` as that and a constant.
Dims unmerged(const Layout& layout, const Dim& rows);

}  // namespace treadle::core::ragged
