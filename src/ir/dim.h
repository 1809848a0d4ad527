#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/shape.h"

namespace treadle::core {

enum class Truth : uint8_t { no, yes, unknown };

struct Polynomial;

// A size: a normalised integer polynomial over symbols, floor division, min, max and broadcast.
// Symbols range over [0, kMaxDimension]. Arithmetic that overflows, or grows too long, throws.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): a number is a size
  // A new symbol, distinct from every other. The name is only a label.
  static Dim symbol(std::string name = {});
  // Symbols made from now on have at least this id.
  static int64_t next_symbol_id();

  bool is_constant() const { return !terms_; }
  int64_t value() const;  // throws unless constant
  // The id, if this is one bare symbol.
  std::optional<int64_t> symbol_id() const;
  // The distinct symbols that it mentions.
  std::vector<Dim> symbols() const;
  // Bounds that hold for every value of the symbols; saturated at the limits of int64.
  int64_t lower_bound() const;
  int64_t upper_bound() const;

  // Equal as written, which implies equal in value. Use equal() to tell "no" from "unknown".
  bool operator==(const Dim& other) const;

 private:
  friend struct Polynomial;
  int64_t constant_;
  std::shared_ptr<const Polynomial> terms_;
};

using Dims = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
// Dividing by a constant 0 throws; by an expression that turns out to be 0, gives 0.
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);  // b > 0
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
// The size that a and b broadcast to, supposing that they do.
Dim broadcast(const Dim& a, const Dim& b);
Dim product(std::span<const Dim> dims);

Truth equal(const Dim& a, const Dim& b);
Truth at_least(const Dim& a, const Dim& b);  // a >= b

Dims to_dims(const Shape& shape);
std::optional<Ints> to_ints(const Dims& dims);  // if all are constant

std::string to_string(const Dim& dim);    // "floor(width/4) - 1"
std::string to_string(const Dims& dims);  // "[N, 3, 32]"

}  // namespace treadle::core

TREADLE_FORMATTABLE(treadle::core::Dim);
TREADLE_FORMATTABLE(treadle::core::Dims);
