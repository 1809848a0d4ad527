#pragma once

#include "cli/commands.h"

namespace treadle::cli {

// Prints what the image commands find, as tab-separated text or JSON Lines.
class Results {
 public:
  Results(ImageArguments::Task task, const ImageArguments& images) : task_(task), images_(images) {}

  // With a detector, ocr shows each line of text in its box, and no box without text.
  Findings shown(const Findings& findings) const;
  void print(const Frame& frame, const Findings& shown) const;
  void print(const Track& track) const;

 private:
  std::string as_text(const std::string& prefix, const Findings& findings) const;

  ImageArguments::Task task_;
  const ImageArguments& images_;
};

}  // namespace treadle::cli
