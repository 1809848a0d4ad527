#include "import/keras/module/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace treadle::core::keras {
namespace {

using Json = nlohmann::json;

// Bounds every walk of a configuration, and so how deep models nest.
constexpr int kMaxNesting = 128;

// Python writes these bare, which JSON forbids; they are parsed as strings.
constexpr std::pair<std::string_view, double> kNonFinite[] = {
    {"NaN", NAN}, {"Infinity", HUGE_VAL}, {"-Infinity", -HUGE_VAL}};

std::string quote_non_finite(std::string_view text) {
  std::string result;
  bool in_string = false;
  for (size_t i = 0; i < text.size();) {
    size_t length = in_string && text[i] == '\\' ? 2 : 1;
    std::string_view quote;
    if (text[i] == '"') in_string = !in_string;
    for (const auto& [word, value] : kNonFinite) {
      if (in_string || !text.substr(i).starts_with(word)) continue;
      length = word.size();
      quote = "\"";
    }
    result.append(quote).append(text.substr(i, length)).append(quote);
    i += length;
  }
  return result;
}

const Json* member(const Json* object, const std::string& key) {
  if (object == nullptr || !object->is_object()) return nullptr;
  const auto found = object->find(key);
  return found == object->end() ? nullptr : &*found;
}

const Json& unwrapped(const Json& value) {
  const Json* kind = member(&value, "class_name");
  if (kind == nullptr || !kind->is_string()) return value;
  const auto& name = kind->get_ref<const std::string&>();
  if (name != "__tuple__" && name != "__numpy__" && name != "__tensor__" && name != "TensorShape") return value;
  const Json* inner = member(&value, "items");
  if (inner == nullptr) inner = member(member(&value, "config"), "value");
  return inner == nullptr ? value : *inner;
}

}  // namespace

Config Config::parse(std::string_view text) {
  const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
    require(depth <= kMaxNesting, "the model's configuration nests more than {} deep", kMaxNesting);
    return true;
  };
  Config config;
  try {
    config.value_ = std::make_shared<const Json>(Json::parse(quote_non_finite(text), limit_depth));
  } catch (const Json::exception& error) {
    fail("the model's configuration is not valid JSON: {}", error.what());
  }
  return config;
}

Config::operator bool() const { return value_ && !value_->is_null(); }
bool Config::is_text() const { return value_ && value_->is_string(); }
bool Config::is_number() const { return value_ && value_->is_number(); }
bool Config::is_integer() const { return value_ && value_->is_number_integer(); }
bool Config::is_flag() const { return value_ && value_->is_boolean(); }
bool Config::is_list() const { return value_ && value_->is_array(); }
bool Config::is_object() const { return value_ && value_->is_object(); }
size_t Config::size() const { return is_list() || is_object() ? value_->size() : 0; }

Config Config::child(const Json& value, std::string key) const {
  Config config;
  config.value_ = std::shared_ptr<const Json>(value_, &unwrapped(value));
  config.key_ = std::move(key);
  return config;
}

Config Config::operator[](const std::string& key) const {
  static const Json kNull;
  const Json* found = member(value_.get(), key);
  return child(found == nullptr ? kNull : *found, key);
}

Config Config::at(size_t index) const { return is_list() && index < size() ? child((*value_)[index], key_) : Config(); }

Config Config::either(const std::string& key, const std::string& other) const {
  return (*this)[(*this)[key] || !(*this)[other] ? key : other];
}

std::vector<Config> Config::items() const {
  std::vector<Config> items;
  if (size() == 0) return items;
  for (const Json& item : *value_) items.push_back(child(item, key_));
  return items;
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  if (!is_object()) return keys;
  for (const auto& entry : value_->items()) keys.push_back(entry.key());
  return keys;
}

void Config::expect(bool holds, std::string_view kind) const {
  if (holds) return;
  require(static_cast<bool>(*this), "'{}' is missing from the configuration", key_);
  constexpr size_t kShown = 60;
  const std::string found = value_->dump(-1, ' ', true, Json::error_handler_t::replace);
  fail("'{}' should be {}, not {}", key_, kind, found.substr(0, kShown));
}

std::string Config::text() const {
  expect(is_text(), "text");
  return value_->get<std::string>();
}

int64_t Config::integer() const {
  // Nothing that a layer counts is larger, and sums and products of a few cannot overflow.
  expect(is_number() && std::abs(real()) <= kMaxDimension && real() == std::floor(real()), "a 32-bit integer");
  return static_cast<int64_t>(real());
}

double Config::real() const {
  for (const auto& [word, value] : kNonFinite) {
    if (is_text() && text() == word) return value;
  }
  if (is_flag()) return flag() ? 1 : 0;
  expect(is_number(), "a number");
  return value_->get<double>();
}

bool Config::flag(bool fallback) const {
  if (!*this) return fallback;
  expect(is_flag() || is_number(), "true or false");
  return is_flag() ? value_->get<bool>() : real() != 0;
}

void Config::flatten(std::vector<Config>& leaves) const {
  if (!is_list()) return leaves.push_back(*this);
  for (const Config& item : items()) item.flatten(leaves);
}

Ints Config::ints() const {
  std::vector<Config> leaves;
  flatten(leaves);
  Ints values;
  for (const Config& leaf : leaves) values.push_back(leaf.integer());
  return values;
}

Ints Config::ints(size_t count, int64_t fallback) const {
  const Ints values = *this ? ints() : Ints{fallback};
  if (values.size() == 1) return Ints(count, values[0]);
  expect(values.size() == count, fmt::format("{} integers", count));
  return values;
}

int64_t Config::wide_integer() const { return is_integer() ? value_->get<int64_t>() : integer(); }

Ints Config::wide_ints() const {
  std::vector<Config> leaves;
  flatten(leaves);
  Ints values;
  for (const Config& leaf : leaves) values.push_back(leaf.wide_integer());
  return values;
}

Tensor Config::tensor(DType dtype) const {
  Shape shape;
  for (Config level = *this; level.is_list(); level = level.at(0)) shape.push_back(static_cast<int64_t>(level.size()));
  std::vector<Config> leaves;
  flatten(leaves);
  expect(std::ssize(leaves) == shape.count(), "a rectangular array");
  if (core::is_integer(dtype) && std::ranges::all_of(leaves, &Config::is_integer))
    return Tensor::from_ints(dtype, shape, wide_ints());
  std::vector<double> values;
  for (const Config& leaf : leaves) values.push_back(leaf.real());
  return Tensor::from_doubles(dtype, shape, values);
}

}  // namespace treadle::core::keras
