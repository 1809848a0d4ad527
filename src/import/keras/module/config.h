#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace treadle::core::keras {

// A part of a model's JSON configuration. Keras's wrappers for tuples and arrays are seen through, and what is missing
// reads as null. A getter throws, naming the key, on a value of the wrong kind; one with a fallback gives it for null.
class Config {
 public:
  Config() = default;
  static Config parse(std::string_view text);

  explicit operator bool() const;  // not null
  bool is_text() const;
  bool is_number() const;
  bool is_integer() const;
  bool is_flag() const;
  bool is_list() const;
  bool is_object() const;

  Config operator[](const std::string& key) const;
  Config at(size_t index) const;
  // Either, for a key that Keras has renamed.
  Config either(const std::string& key, const std::string& other) const;
  // A list's elements, or an object's values in the order of their keys, which is how Keras flattens one.
  std::vector<Config> items() const;
  std::vector<std::string> keys() const;  // of an object
  size_t size() const;                    // of a list or an object; otherwise 0

  std::string text() const;
  int64_t integer() const;
  double real() const;
  std::string text(const std::string& fallback) const { return *this ? text() : fallback; }
  int64_t integer(int64_t fallback) const { return *this ? integer() : fallback; }
  double real(double fallback) const { return *this ? real() : fallback; }
  bool flag(bool fallback = false) const;
  // A number, or nested lists of them, flattened.
  Ints ints() const;
  // Exactly `count` of them; a single one is repeated, and null stands for `fallback`.
  Ints ints(size_t count, int64_t fallback) const;
  // For ids, which may take all 64 bits.
  int64_t wide_integer() const;
  Ints wide_ints() const;
  Tensor tensor(DType dtype) const;

 private:
  Config child(const nlohmann::json& value, std::string key) const;
  void expect(bool holds, std::string_view kind) const;
  void flatten(std::vector<Config>& leaves) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string key_ = "a setting";
};

}  // namespace treadle::core::keras
