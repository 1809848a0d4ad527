// TensorRT's calibration cache.
#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/text_file.h"
#include "calibration/calibrate.h"

namespace treadle::core::calibration {
namespace {

constexpr float kLevels = 127;

using Magnitudes = std::map<std::string, float, std::less<>>;

Magnitudes parse_cache(std::string_view bytes) {
  require(is_cache(bytes),
          "expected a calibration cache, whose first line is like TRT-8601-EntropyCalibration2, found something else");
  const std::vector<std::string_view> lines = split_lines(checked_text(bytes, "the calibration cache"));
  Magnitudes magnitudes;
  bool has_title = false;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = trimmed(lines[i]);
    if (line.empty() || !std::exchange(has_title, true)) continue;
    const size_t colon = line.rfind(':');
    const std::string_view digits = colon == std::string_view::npos ? "" : trimmed(line.substr(colon + 1));
    uint32_t bits = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
    require(error == std::errc() && end == digits.data() + digits.size(),
            "line {} of the calibration cache: expected a name, a colon and a scale in hexadecimal, found '{}'", i + 1,
            line);
    // TensorRT writes infinity or 0 for a tensor that it could not measure.
    const float magnitude = std::bit_cast<float>(bits) * kLevels;
    if (std::isnormal(magnitude) && magnitude > 0) magnitudes.emplace(trimmed(line.substr(0, colon)), magnitude);
  }
  return magnitudes;
}

bool keeps_range(const Node& node) { return node.op().has(kView) || node.is_any({op::Transpose, op::MaxPool}); }

bool is_never_negative(const Value* value) {
  const Node* node = value->producer();
  if (!node) return false;
  if (node->is(op::Concat)) return std::ranges::all_of(node->inputs(), is_never_negative);
  if (keeps_range(*node) || node->is(op::AveragePool)) return is_never_negative(node->input(0));
  return node->is_any({op::Relu, op::Sigmoid}) || (node->is(op::Clip) && node->attrs.real("alpha") >= 0);
}

// The source's names for the value, and for those before it that have the same range.
std::vector<std::string> names_of(const Model& model, const Value* value) {
  std::vector<std::string> names;
  for (;; value = value->producer()->input(0)) {
    const std::string& name = value->producer() ? value->name : model.input_names[value->index()];
    if (!name.empty()) names.push_back(name);
    if (name.ends_with(":0")) names.push_back(name.substr(0, name.size() - 2));
    if (!value->producer() || !keeps_range(*value->producer())) return names;
  }
}

std::optional<Quantization> find_levels(const Model& model, const Value* value, const Magnitudes& magnitudes,
                                        bool fp8) {
  for (const std::string& name : names_of(model, value)) {
    const auto found = magnitudes.find(name);
    if (found == magnitudes.end()) continue;
    if (fp8 || is_never_negative(value)) return levels_for({0, found->second}, fp8);
    return Quantization{DType::i8, found->second / kLevels};
  }
  return std::nullopt;
}

}  // namespace

bool is_cache(std::string_view bytes) {
  const size_t first = bytes.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  return first != std::string_view::npos && bytes.substr(first).starts_with("TRT-");
}

Outcome apply_cache(const Model& original, std::string_view cache, const CalibrationOptions& options) {
  const Magnitudes magnitudes = parse_cache(cache);
  const Model model = prepared(original);
  const bool fp8 = options.precision == Precision::fp8;
  Choices choices;
  std::vector<size_t> kept;
  // As in TensorRT, only the layers whose input has a range are quantised.
  for (const Layer& layer : find_layers(model)) {
    const auto levels =
        layer.kind == Layer::Kind::gemm ? find_levels(model, layer.input(), magnitudes, fp8) : std::nullopt;
    if (!levels) kept.push_back(choices.size());
    choices.push_back(levels ? std::optional(Choice{fp8, *levels}) : std::nullopt);
  }
  require(kept.size() < choices.size(),
          "none of the {} tensors in the calibration cache is the input of a layer of this model\n  use the cache that "
          "was made for it, or calibrate on data",
          magnitudes.size());
  return conclude(model, choices, kept, options.precision,
                  "with the ranges of a calibration cache; the error was not measured");
}

std::string make_cache(const Model& original, const Samples& samples, const CalibrationOptions& options, int threads) {
  const Model model = prepared(original);
  const RangeMethod method = options.method.value_or(RangeMethod::mse);
  const Observations observations = observe(model, samples, threads, method != RangeMethod::minmax);
  const std::vector<Layer> layers = find_layers(model);
  Magnitudes magnitudes;
  for (size_t i = 0; i < layers.size(); ++i) {
    const auto names = observations[i] ? names_of(model, layers[i].input()) : std::vector<std::string>();
    if (names.empty() || names[0].find_first_of("\r\n") != std::string::npos) continue;
    magnitudes.emplace(names[0], observations[i]->clipped(method, options.percentile).magnitude());
  }
  std::string text = method == RangeMethod::minmax ? "TRT-8601-MinMaxCalibration\n" : "TRT-8601-EntropyCalibration2\n";
  for (const auto& [name, magnitude] : magnitudes)
    text += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(magnitude / kLevels));
  return text;
}

}  // namespace treadle::core::calibration
