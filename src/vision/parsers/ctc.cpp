// A line of text from a CTC model's scores, whatever the order of their axes.
#include <algorithm>
#include <cmath>

#include "api/access.h"
#include "base/text_file.h"
#include "vision/alphabet.h"
#include "vision/ctc_search.h"
#include "vision/ctc_steps.h"
#include "vision/parser.h"

namespace treadle::core::vision {
namespace {

// The last axis that the alphabet fits or, for the error's sake, the last one that could hold classes.
int find_class_axis(const Dims& dims, const AlphabetFile& alphabet, std::optional<int> time_axis) {
  std::optional<int> likeliest;
  for (int axis = static_cast<int>(dims.size()) - 1; axis >= 0; --axis) {
    if (axis == time_axis || !dims[axis].is_constant() || dims[axis].value() < 2) continue;
    if (alphabet.suits(dims[axis].value())) return axis;
    likeliest = likeliest.value_or(axis);
  }
  require(likeliest.has_value(), "expected an output of scores by time step and class, found the shape {}", dims);
  return *likeliest;
}

int find_time_axis(const Dims& dims, int class_axis, int64_t batch) {
  std::vector<int> longer;
  for (int axis = 0; axis < std::ssize(dims); ++axis)
    if (axis != class_axis && dims[axis] != 1) longer.push_back(axis);
  if (longer.size() > 1)
    std::erase_if(longer, [&](int axis) { return dims[axis] == batch; });
  else if (longer.empty())
    return class_axis == 0 ? 1 : 0;  // a single step
  require(longer.size() == 1, "cannot tell which axis of the output {} is time; name it with --time-axis", dims);
  return longer[0];
}

constexpr int64_t kLexiconBeam = 16, kWidestBeam = 4096;

// The order of the entries is that of their bytes.
std::vector<std::string> read_lexicon(const SettingReader& settings) {
  std::vector<std::string> entries;
  if (!settings.has("lexicon")) return entries;
  for (const std::string_view line : split_lines(settings.contents("lexicon")))
    if (!trimmed(line).empty()) entries.emplace_back(trimmed(line));
  require(!entries.empty(), "{}: expected words, found an empty file", settings.text("lexicon"));
  std::ranges::sort(entries);
  return entries;
}

class Decoder {
 public:
  // In `dims`, only the time axis may be symbolic.
  Decoder(const Dims& dims, int64_t batch, const SettingReader& settings)
      : width_(settings.integer("beam", settings.has("lexicon") ? kLexiconBeam : 0)),
        threshold_(settings.real("threshold", 0)) {
    const int rank = static_cast<int>(dims.size());
    require(rank >= 2, "expected an output of scores by time step and class, found the shape {}", dims);
    require(width_ <= kWidestBeam, "expected a beam of at most {}, found {}", kWidestBeam, width_);
    std::optional<int> time_axis;
    if (settings.has("time-axis")) {
      const int64_t given = settings.integer("time-axis", 0);
      require(given >= -rank && given < rank, "expected a time axis from 0 to {} for the output {}, found {}", rank - 1,
              dims, given);
      time_axis = normalize_axis(given, rank);
    }
    const AlphabetFile alphabet(settings.text("alphabet"), settings.contents("alphabet"));
    class_axis_ = find_class_axis(dims, alphabet, time_axis);
    time_axis_ = time_axis ? *time_axis : find_time_axis(dims, class_axis_, batch);
    search_.symbols = alphabet.symbols(dims[class_axis_].value());
    search_.blank = settings.text("blank") == "last" ? std::ssize(search_.symbols) : 0;
    search_.symbols.insert(search_.symbols.begin() + search_.blank, "");
    for (const std::string& symbol : search_.symbols)
      search_.is_allowed.push_back(!settings.has("allowed") ||
                                   settings.text("allowed").find(symbol) != std::string::npos);
    require(std::ranges::count(search_.is_allowed, true) > 1, "none of the allowed characters is in the alphabet");
    search_.lexicon = read_lexicon(settings);
  }

  Findings operator()(const ParserInput& input) const {
    std::vector<float> copy;
    const std::span<const float> scores = by_step(api::host_view(input.outputs[0]), copy);
    return findings_of(width_ > 0 ? search_.beam(scores, width_) : search_.greedy(scores));
  }

  std::optional<SplitParser> split(const Type& scores) const {
    const bool has_one_line = product(scores.dims()) == scores.dims()[time_axis_] * scores.dims()[class_axis_];
    if (width_ > 0 || class_axis_ != scores.rank() - 1 || !has_one_line) return std::nullopt;
    return SplitParser{likeliest_classes(scores.dtype, search_.is_allowed), [*this](const ParserInput& input) {
                         return findings_of(search_.along(input.outputs[0].values<float>()));
                       }};
  }

 private:
  Findings findings_of(const Reading& reading) const {
    // Per symbol, so that long and short lines compare.
    const double score = std::exp(reading.log_probability / static_cast<double>(std::max<int64_t>(reading.symbols, 1)));
    if (score < threshold_) return {};
    return {{.text = reading.text, .score = static_cast<float>(score)}};
  }

  // As [steps, classes], in `copy` unless they already lie so.
  std::span<const float> by_step(const View& scores, std::vector<float>& copy) const {
    const Shape strides = scores.shape.strides();
    const int64_t steps = scores.count() == 0 ? 0 : scores.shape[time_axis_], classes = std::ssize(search_.symbols);
    if (scores.dtype == DType::f32 && strides[class_axis_] == 1 && strides[time_axis_] == classes)
      return {scores.as<const float>(), static_cast<size_t>(steps * classes)};
    const std::vector<float> all = scores.floats();
    copy.resize(steps * classes);
    for (int64_t t = 0; t < steps; ++t)
      for (int64_t k = 0; k < classes; ++k)
        copy[t * classes + k] = all[t * strides[time_axis_] + k * strides[class_axis_]];
    return copy;
  }

  int time_axis_, class_axis_;
  int64_t width_;
  double threshold_;
  CtcSearch search_;
};

bool has_known_axes(const Type& scores) {
  return scores.has_rank() && std::ranges::count(scores.dims(), false, &Dim::is_constant) <= 1;
}

std::optional<SplitParser> split_parser(const ParserSetup& setup) {
  const Type& scores = setup.types[0];
  return has_known_axes(scores) ? Decoder(scores.dims(), setup.batch, setup.settings).split(scores) : std::nullopt;
}

Parser make_parser(const ParserSetup& setup) {
  const Type& scores = setup.types[0];
  require(is_float(scores.dtype), "expected the output '{}' to hold scores, found {}; choose another with --output",
          setup.names[0], scores);
  if (has_known_axes(scores)) return Decoder(scores.dims(), setup.batch, setup.settings);
  return [settings = setup.settings, batch = setup.batch](const ParserInput& input) {
    return Decoder(to_dims(Shape(input.outputs[0].shape())), batch, settings)(input);
  };
}

const ParserRegistration kParsers({{"ctc", {{"mean", "127.5"}, {"deviation", "127.5"}}, make_parser, split_parser}});

}  // namespace
}  // namespace treadle::core::vision
