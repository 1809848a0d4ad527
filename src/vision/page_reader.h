#pragma once

#include "vision/stage.h"

namespace treadle::core::vision {

// The lines that a detector has found in an image.
struct Page {
  Image image;
  Findings* lines;
};

// Reads each line whichever way it runs: turns its box to start where its text does, and adds the text as its part.
// `angle`, which may be null, tells lines that are upside down. The reader's confidence has the last word.
void read_turned_lines(std::span<const Page> pages, Stage* angle, Stage& reader);

}  // namespace treadle::core::vision
