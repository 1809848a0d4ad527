#include "vision/text_reader.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "ir/inference.h"
#include "vision/picture.h"

namespace treadle::core::vision {
namespace {

PictureInput picture_input(const Model& model, const ReaderOptions& options) {
  require(model.input_names.size() == 1,
          "expected a model with one input, the picture, found {} ({}); choose the scores with --output",
          model.input_names.size(), joined(model.input_names));
  return PictureInput::of(model.graph->param(0)->type, options.layout);
}

std::vector<double> or_default(const std::vector<double>& given, double value) {
  return given.empty() ? std::vector{value} : given;
}

}  // namespace

TextReader::TextReader(const Engine& engine, AlphabetFile alphabet, const ReaderOptions& options)
    : engine_(engine),
      alphabet_(std::move(alphabet)),
      options_(options),
      input_(picture_input(engine.model(), options)),
      preprocess_(input_, or_default(options.mean, is_float(input_.dtype) ? 127.5 : 0),
                  or_default(options.scale, is_float(input_.dtype) ? 1 / 127.5 : 1)),
      context_(engine) {
  const Type scores = output_for(input_.width ? Dim(*input_.width) : Dim::symbol("width"));
  require(is_float(scores.dtype), "expected the output '{}' to hold scores, found {}; choose another with --output",
          engine.model().output_names[0], scores);
  const auto is_free = [](const Dim& dim) { return !dim.is_constant(); };
  if (scores.has_rank() && std::count_if(scores.dims().begin(), scores.dims().end(), is_free) <= 1)
    decoder_ = decoder_for(scores.dims());
}

std::string TextReader::read_file(const std::string& path) {
  const Tensor picture = read_picture(path, input_.channels);
  try {
    return read(picture);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

std::string TextReader::read(const View& picture) {
  const double aspect = static_cast<double>(picture.shape[1]) / static_cast<double>(picture.shape[0]);
  const int64_t width =
      input_.width.value_or(std::max<int64_t>(std::llround(aspect * static_cast<double>(input_.height)), 1));
  require(width <= kMaxLineWidth,
          "the picture is too wide: expected at most {} pixels at the model's height of {}, found {}", kMaxLineWidth,
          input_.height, width);
  View scores;
  try {
    scores = context_.run({&preprocess_(picture, width), 1})[0];
  } catch (const Error&) {
    explain_narrowness(picture, width);
    throw;
  }
  return decoder_ ? decoder_->greedy(scores) : decoder_for(to_dims(scores.shape)).greedy(scores);
}

CtcDecoder TextReader::decoder_for(const Dims& dims) const {
  return {dims, input_.batch, alphabet_, options_.blank, options_.time_axis};
}

Type TextReader::output_for(const Dim& width) const {
  const auto graph = engine_.model().graph->clone();
  graph->param(0)->type.shape = input_.dims(width);
  infer(*graph);
  return graph->results().at(0)->type;
}

bool TextReader::accepts_width(int64_t width) const {
  try {
    output_for(width);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Throws if the network's shapes rule out this width but not a larger one.
void TextReader::explain_narrowness(const View& picture, int64_t width) const {
  constexpr int64_t kWidthsTried = 256;
  if (input_.width || accepts_width(width)) return;
  for (int64_t enough = width + 1; enough <= width + kWidthsTried; ++enough)
    require(!accepts_width(enough),
            "the picture is too narrow for the network: expected a width of at least {} at the model's height of {}, "
            "found {} (from {} by {} pixels)",
            enough, input_.height, width, picture.shape[1], picture.shape[0]);
}

}  // namespace treadle::core::vision
