#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/dim.h"

// The inside of a Dim, for the files that implement it.
namespace treadle::core {

// Saturated at plus or minus kUnbounded.
struct Bounds {
  static constexpr int64_t kUnbounded = INT64_MAX;
  int64_t low = 0, high = 0;
};

// A factor that polynomial arithmetic does not look into.
struct Atom {
  enum Kind : uint8_t { kSymbol, kFloorDiv, kMin, kMax, kBroadcast } kind = kSymbol;
  Dim a, b;
  int64_t id = 0;
  std::string name;
  Bounds bounds;
};

struct Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Atom>> factors;  // sorted, and never empty

  const Atom* single() const { return factors.size() == 1 ? factors[0].get() : nullptr; }
};

// A Dim's terms other than its constant: sorted by their factors, and never empty.
struct Polynomial {
  std::vector<Term> terms;
  Bounds bounds;
  int64_t weight = 0;

  static Dim make(std::vector<Term> terms, int64_t constant);
  static Dim make(Atom atom);
  static std::span<const Term> terms_of(const Dim& dim) {
    return dim.terms_ ? dim.terms_->terms : std::span<const Term>();
  }
  static int64_t constant_of(const Dim& dim) { return dim.constant_; }
  static Dim with_constant(Dim dim, int64_t constant);
  // Null unless the Dim is one atom and nothing else.
  static const Atom* atom_of(const Dim& dim);
  static Bounds bounds_of(const Dim& dim);
  // How many atoms it takes to write down.
  static int64_t weight_of(const Dim& dim) { return dim.terms_ ? dim.terms_->weight : 0; }
  // A total order on how Dims are written.
  static int compare(const Dim& a, const Dim& b);
};

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
int64_t floor_quotient(int64_t a, int64_t b);  // 0 if b is 0
Bounds operator*(Bounds a, Bounds b);

}  // namespace treadle::core
