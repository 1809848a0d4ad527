#pragma once

#include "import/tensorflow/source_node.h"

namespace treadle::core::tensorflow {

inline constexpr int kStringDType = 7;

// Models turn integer ids into strings to look them up or to hash them. Such a string is carried as the int64 that it
// spells, and any other constant string as a code that no id has. This renames the constants for their converter, and
// each op that would need more of a string than that, which leaves it unsupported. Throws if an output is a string,
// unless `is_tolerant`.
void mark_text_nodes(const SourceNodes& needed, bool is_tolerant);

}  // namespace treadle::core::tensorflow
