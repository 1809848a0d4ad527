#pragma once

#include "treadle/vision.h"

namespace treadle {

// A JSON array on one line, with the fields of docs/guides/images.md.
std::string to_json(const Findings& findings);

// The lengths of a mask's runs of 0 and of 1 in turn, down one column after another: COCO's uncompressed RLE.
std::vector<int64_t> run_lengths(const Tensor& mask);

}  // namespace treadle
