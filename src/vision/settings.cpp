#include "vision/settings.h"

#include <algorithm>
#include <cmath>

#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/text_file.h"

namespace treadle::core::vision {
namespace {

using enum SettingKey::Kind;

constexpr size_t kMaxListBytes = 16 << 20;
constexpr std::string_view kContents = ".text";

constexpr SettingKey kKeys[] = {
    {"parser", kText, "NAME", "How the outputs are read. Default: by the model's description and its outputs"},
    {"task", kChoice, "detect|classify|ocr", "What the parser must be for. Each command sets its own"},
    {"layout", kChoice, "nchw|nhwc|nwhc|chw|hwc", "The order of the input's axes. Default: found from its shape"},
    {"color", kChoice, "rgb|bgr", "The order of the model's channels"},
    {"mean", kReals, "NUMBER", "The model gets (pixel - mean) * scale / deviation. One number, or one per channel"},
    {"scale", kReals, "NUMBER", "One number, or one per channel"},
    {"deviation", kReals, "NUMBER", "One number, or one per channel"},
    {"fit", kChoice, "stretch|letterbox|corner|cover",
     "Into the input. A letterbox is centred, or in the top left corner; cover cuts off what sticks out"},
    {"crop", kReal, "NUMBER", "Of stretch and cover: the part of each side that is kept, around the centre"},
    {"filter", kChoice, "linear|pillow-linear|pillow-cubic", "How an image is scaled. Pillow's filters round to bytes"},
    {"fill", kReal, "NUMBER", "The pixel value around a letterbox"},
    {"size", kSize, "WxH", "The size at which to run a model whose height and width are dynamic"},
    {"longest", kCount, "N", "Without a size: larger images shrink to this longest side"},
    {"shortest", kCount, "N", "Without a size: images are scaled to this shortest side, as far as longest allows"},
    {"multiple", kCount, "N", "Without a size: height and width are rounded to a multiple of this"},
    {"alphabet", kFile, "FILE", "UTF-8, one symbol a line, without the blank. One symbol short means a final space"},
    {"blank", kChoice, "first|last", "The class of the CTC blank. Default: first; Keras and TensorFlow put it last"},
    {"time-axis", kInteger, "AXIS", "The output's axis of time steps. Default: found from its shape"},
    {"beam", kCount, "N", "Decode by prefix beam search of this width. Default: greedily"},
    {"allowed", kText, "CHARACTERS", "The only characters that may be read"},
    {"lexicon", kFile, "FILE", "The only words that may be read, one a line"},
    {"labels", kFile, "FILE", "The classes' names: one a line, or an Object Detection API label map"},
    {"threshold", kReal, "NUMBER", "The lowest score that is reported"},
    {"top", kCount, "N", "The most classes, or boxes of one class, that are reported"},
    {"overlap", kReal, "NUMBER", "A box is dropped if its intersection over union with a better one is more"},
    {"limit", kCount, "N", "The most boxes of all classes that are reported"},
    {"cluster", kChoice, "nms|dbscan|dbscan-nms|rectangles", "How the boxes of one object become one. Default: nms"},
    {"cluster-distance", kReal, "NUMBER", "Of dbscan and rectangles: how far apart a cluster's boxes may be"},
    {"cluster-boxes", kInteger, "N", "Of dbscan and rectangles: the fewest boxes of a cluster; 0 for no clustering"},
    {"cluster-sum", kReal, "NUMBER", "Of dbscan: the lowest sum of a cluster's scores"},
    {"cluster-threshold", kReal, "NUMBER", "The lowest score that is reported, after clustering"},
    {"box-order", kChoice, "xyxy|yxyx|cxcywh|cxcywhr", "A box's numbers. With cxcywhr its angle is the last value"},
    {"box-units", kChoice, "auto|fractions|pixels", "auto: pixels if any is above 4"},
    {"row-order", kText, "WORDS", "Of the rows parser: box, score, class and perhaps image. Default: box,score,class"},
    {"keypoints", kReals, "COUNT,VALUES", "Of the YOLO parsers: the keypoints after the scores, such as 17,3"},
    {"activation", kChoice, "auto|softmax|sigmoid|none", "What turns the outputs into scores"},
    {"background", kChoice, "auto|first|last|none", "The class that stands for no object"},
    {"map-layout", kChoice, "auto|chw|hwc", "Of the segments parser: the order of the output's axes"},
    {"turn", kChoice, "auto|none", "Of the db parser: auto also reads turned, vertical and upside-down lines"},
    {"map-threshold", kReal, "NUMBER", "Of the db parser: where the map counts as text. Default: 0.3"},
    {"grow", kReal, "NUMBER", "Of the db parser: a box grows by this times its area over its perimeter"},
};

const SettingKey& key_named(const std::string& key) {
  const size_t dot = key.find('.');
  const std::string base = key.substr(0, dot), suffix = dot == std::string::npos ? "" : key.substr(dot + 1);
  const SettingKey* found = std::ranges::find(kKeys, base, &SettingKey::name);
  const bool is_per_class =
      (base == "threshold" || base == "top" || base == "overlap" || base.starts_with("cluster-")) &&
      parse_integer(suffix);
  if (found != std::end(kKeys) && (dot == std::string::npos || is_per_class)) return *found;
  std::vector<std::string_view> names;
  for (const SettingKey& known : kKeys) names.push_back(known.name);
  fail("there is no setting '{}'; the settings are {}, and any that starts with 'user.'", key, joined(names));
}

bool is_count(const std::string& text) {
  const std::optional<int64_t> count = parse_integer(text);
  return count && *count >= 1 && *count <= kMaxDimension;
}

bool is_real(const std::string& text) { return std::isfinite(parse_real(trimmed(text)).value_or(NAN)); }

}  // namespace

std::span<const SettingKey> setting_keys() { return kKeys; }

void check_setting(const std::string& key, const std::string& value) {
  if (key.starts_with("user.")) return;
  const SettingKey& known = key_named(key);
  const auto expect = [&](bool holds, std::string_view what) {
    require(holds, "{}: expected {}, found '{}'", key, what, value);
  };
  if (known.kind == kChoice) expect(std::ranges::count(split(known.form, "|"), value) > 0, known.form);
  if (known.kind == kInteger)
    expect(std::abs(parse_integer(value).value_or(kMaxDimension)) < kMaxDimension, "an integer");
  if (known.kind == kCount) expect(is_count(value), "a positive integer");
  if (known.kind == kReal) expect(is_real(value), "a number");
  if (known.kind == kReals) expect(std::ranges::all_of(split(value, ","), is_real), "numbers between commas");
  if (known.kind == kSize)
    expect(split(value, "x").size() == 2 && std::ranges::all_of(split(value, "x"), is_count), "a size such as 640x480");
}

Settings merged_settings(Settings own, const Settings& added) {
  for (const auto& [key, value] : added) {
    check_setting(key, value);
    own[key] = value;
    if (key.starts_with("user.") || key_named(key).kind != kFile) continue;
    const auto file = MappedFile::open(value);
    require(file->bytes().size() <= kMaxListBytes, "{}: expected at most {} bytes, found {}", value, kMaxListBytes,
            file->bytes().size());
    own[key + std::string(kContents)] = checked_text(file->bytes(), value);
  }
  return own;
}

SettingReader::SettingReader(Settings settings) : settings_(std::move(settings)) {
  // They may come from a damaged file, or from a later release.
  for (const auto& [key, value] : settings_)
    if (!key.ends_with(kContents)) check_setting(key, value);
}

std::string SettingReader::text(const std::string& key, const std::string& fallback) const {
  return has(key) ? settings_.at(key) : fallback;
}

double SettingReader::real(const std::string& key, double fallback) const { return reals(key, {fallback})[0]; }

int64_t SettingReader::integer(const std::string& key, int64_t fallback) const {
  return parse_integer(text(key)).value_or(fallback);
}

std::vector<double> SettingReader::reals(const std::string& key, std::vector<double> fallback) const {
  if (!has(key)) return fallback;
  std::vector<double> numbers;
  for (const std::string& word : split(text(key), ",x")) numbers.push_back(parse_real(trimmed(word)).value_or(0));
  return numbers;
}

double SettingReader::for_class(const std::string& key, int64_t class_id, double fallback) const {
  return real(fmt::format("{}.{}", key, class_id), real(key, fallback));
}

const std::string& SettingReader::contents(const std::string& key) const {
  const auto found = settings_.find(key + std::string(kContents));
  require(found != settings_.end(), "the model needs its {0}; give --{0} FILE, or build the engine with it", key);
  return found->second;
}

}  // namespace treadle::core::vision
