#pragma once

#include "treadle/vision.h"

namespace treadle::core::vision {

// Sorts a page's lines as they lie once most of them run from left to right: columns of prose
// one after another, and everything else, tables included, row by row. Findings with no box come first.
void sort_for_reading(Findings& findings);

}  // namespace treadle::core::vision
