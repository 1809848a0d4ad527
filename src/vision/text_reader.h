#pragma once

#include "vision/ctc.h"
#include "vision/preprocess.h"

namespace treadle::core::vision {

// The widest that a line may be once it is scaled to the model's height.
inline constexpr int64_t kMaxLineWidth = 32768;

struct ReaderOptions {
  std::optional<Layout> layout;
  // By default 127.5 and 1 / 127.5, except that a model with an integer input gets the pixels as they are.
  std::vector<double> mean, scale;
  Blank blank = Blank::first;
  std::optional<int> time_axis;
};

// Reads lines of text with a CTC model, each alone and at its own width: padding would change what is read.
class TextReader {
 public:
  TextReader(const Engine& engine, AlphabetFile alphabet, const ReaderOptions& options);

  // Errors name the path.
  std::string read_file(const std::string& path);
  // uint8 [height, width, the model's channels]
  std::string read(const View& picture);

 private:
  Type output_for(const Dim& width) const;
  bool accepts_width(int64_t width) const;
  void explain_narrowness(const View& picture, int64_t width) const;
  CtcDecoder decoder_for(const Dims& dims) const;

  const Engine& engine_;
  AlphabetFile alphabet_;
  ReaderOptions options_;
  PictureInput input_;
  Preprocessor preprocess_;
  Context context_;
  // Absent if the output's shape is known only once the model has run.
  std::optional<CtcDecoder> decoder_;
};

}  // namespace treadle::core::vision
