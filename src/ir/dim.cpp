// Division, min, max and broadcast of sizes, and what can be proved about them.
#include "ir/dim.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "ir/polynomial.h"

namespace treadle::core {
namespace {

using P = Polynomial;
constexpr int64_t kUnbounded = Bounds::kUnbounded;

bool is_modest(const Dim& dim) {
  constexpr int64_t kModest = int64_t{1} << 44;
  const Bounds bounds = P::bounds_of(dim);
  return bounds.low > -kModest && bounds.high < kModest;
}

// Interval arithmetic forgets that W and floor(W/2) move together. Opening atoms up recovers that.
int64_t lowest(const Dim& dim, int depth) {
  const int64_t plain = P::bounds_of(dim).low;
  if (depth == 0 || !is_modest(dim)) return plain;
  for (const Term& term : P::terms_of(dim)) {
    const Atom* atom = term.single();
    const int64_t k = term.coefficient;
    if (!atom || atom->kind == Atom::kSymbol || std::abs(k) > 4096 || !is_modest(atom->a) || !is_modest(atom->b))
      continue;
    const Dim rest = dim - P::make({term}, 0);
    if (atom->kind == Atom::kFloorDiv) {
      if (!atom->b.is_constant() || atom->b.value() > 4096) continue;
      const int64_t c = atom->b.value();
      const int64_t scaled = lowest(rest * c + (atom->a - (k > 0 ? c - 1 : 0)) * k, depth - 1);
      return std::max(plain, -floor_quotient(-scaled, c));
    }
    const int64_t x = lowest(rest + atom->a * k, depth - 1), y = lowest(rest + atom->b * k, depth - 1);
    const bool takes_larger = atom->kind != Atom::kBroadcast && (atom->kind == Atom::kMax) == (k > 0);
    return std::max(plain, takes_larger ? std::max(x, y) : std::min(x, y));
  }
  return plain;
}

Dim quotient_atom(const Dim& a, const Dim& b) {
  const Bounds x = P::bounds_of(a);
  Bounds bounds{-kUnbounded, kUnbounded};
  if (b.is_constant()) {
    if (x.low > -kUnbounded) bounds.low = floor_quotient(x.low, b.value());
    if (x.high < kUnbounded) bounds.high = floor_quotient(x.high, b.value());
  } else if (P::bounds_of(b).low >= 0) {
    bounds = {std::min<int64_t>(x.low, 0), std::max<int64_t>(x.high, 0)};
  }
  return bounds.low == bounds.high ? Dim(bounds.low) : P::make(Atom{Atom::kFloorDiv, a, b, 0, {}, bounds});
}

// c > 1
Dim divide_by_constant(const Dim& a, int64_t c) {
  std::vector<Term> whole, rest;
  int64_t common = c;
  for (const Term& term : P::terms_of(a)) {
    common = std::gcd(common, term.coefficient % c);
    if (term.coefficient % c == 0)
      whole.push_back({term.coefficient / c, term.factors});
    else
      rest.push_back(term);
  }
  const int64_t constant = P::constant_of(a), remainder = constant % c + (constant % c < 0 ? c : 0);
  Dim quotient = P::make(std::move(whole), floor_quotient(constant, c));
  if (rest.empty()) return quotient;
  for (Term& term : rest) term.coefficient /= common;
  const Dim terms = P::make(std::move(rest), 0);
  const int64_t offset = remainder / common, divisor = c / common;
  // floor((floor(x / d) + k) / c) is floor((x + k d) / (c d)), so a stack of strided layers stays one division.
  const Atom* inner = P::atom_of(terms);
  if (inner && inner->kind == Atom::kFloorDiv && inner->b.is_constant() && is_modest(inner->a) &&
      inner->b.value() <= kMaxDimension / divisor)
    return quotient + floor_div(inner->a + inner->b * offset, inner->b * divisor);
  return quotient + quotient_atom(terms + offset, divisor);
}

// a / b, if b is one product that divides every term of a.
std::optional<Dim> divide_exactly(const Dim& a, const Dim& b) {
  if (P::terms_of(b).size() != 1 || P::constant_of(a) != 0 || P::constant_of(b) != 0) return std::nullopt;
  const Term& divisor = P::terms_of(b)[0];
  if (divisor.coefficient < 0) return std::nullopt;
  Dim quotient;
  for (Term term : P::terms_of(a)) {
    for (const auto& factor : divisor.factors) {
      const Dim wanted = P::make({{1, {factor}}}, 0);
      const auto match = std::find_if(term.factors.begin(), term.factors.end(),
                                      [&](const auto& atom) { return P::make({{1, {atom}}}, 0) == wanted; });
      if (match == term.factors.end()) return std::nullopt;
      term.factors.erase(match);
    }
    quotient = quotient + (term.factors.empty() ? Dim(term.coefficient) : P::make({term}, 0));
  }
  return floor_div(quotient, divisor.coefficient);
}

bool absorbs(const Dim& outer, const Dim& inner, Atom::Kind kind) {
  const Atom* atom = P::atom_of(outer);
  return outer == inner ||
         (atom && atom->kind == kind && (absorbs(atom->a, inner, kind) || absorbs(atom->b, inner, kind)));
}

// Whether `capped` is the lesser of `size` and a positive constant.
bool is_capped(const Dim& capped, const Dim& size) {
  const Atom* atom = P::atom_of(capped);
  const auto is_cap = [](const Dim& dim) { return dim.is_constant() && dim.value() > 0; };
  return atom && atom->kind == Atom::kMin &&
         ((atom->a == size && is_cap(atom->b)) || (atom->b == size && is_cap(atom->a)));
}

// For the kinds that give one of their two operands, in either order.
Dim choice(Atom::Kind kind, const Dim& a, const Dim& b, Bounds bounds) {
  if (absorbs(a, b, kind)) return a;
  if (absorbs(b, a, kind)) return b;
  const bool ordered = P::compare(a, b) < 0;
  return P::make(Atom{kind, ordered ? a : b, ordered ? b : a, 0, {}, bounds});
}

std::string to_string(const Atom& atom) {
  constexpr const char* kNames[] = {"", "floor", "min", "max", "broadcast"};
  if (atom.kind == Atom::kSymbol) return atom.name.empty() ? fmt::format("?{}", atom.id) : atom.name;
  if (atom.kind != Atom::kFloorDiv) return fmt::format("{}({}, {})", kNames[atom.kind], atom.a, atom.b);
  const auto operand = [](const Dim& dim) {
    return dim.is_constant() || P::atom_of(dim) ? to_string(dim) : fmt::format("({})", dim);
  };
  return fmt::format("floor({}/{})", operand(atom.a), operand(atom.b));
}

}  // namespace

int64_t Dim::lower_bound() const { return lowest(*this, 3); }

int64_t Dim::upper_bound() const { return is_modest(*this) ? -lowest(-*this, 3) : P::bounds_of(*this).high; }

Dim floor_div(const Dim& a, const Dim& b) {
  if (!b.is_constant()) {
    if (a == b) return 1;
    const std::optional<Dim> exact = divide_exactly(a, b);
    return exact ? *exact : quotient_atom(a, b);
  }
  require(b.value() != 0, "a size is divided by zero");
  if (a.is_constant()) return floor_quotient(a.value(), b.value());
  if (b.value() < 0) return floor_div(-a, -b);
  return b.value() == 1 ? a : divide_by_constant(a, b.value());
}

Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + (b - 1), b); }

Dim min(const Dim& a, const Dim& b) {
  if (at_least(b, a) == Truth::yes) return a;
  if (at_least(a, b) == Truth::yes) return b;
  const Bounds x = P::bounds_of(a), y = P::bounds_of(b);
  return choice(Atom::kMin, a, b, {std::min(x.low, y.low), std::min(x.high, y.high)});
}

Dim max(const Dim& a, const Dim& b) {
  if (at_least(a, b) == Truth::yes) return a;
  if (at_least(b, a) == Truth::yes) return b;
  const Bounds x = P::bounds_of(a), y = P::bounds_of(b);
  return choice(Atom::kMax, a, b, {std::max(x.low, y.low), std::max(x.high, y.high)});
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == 1 || (b.is_constant() && b != 1)) return b;
  if (b == 1 || a.is_constant()) return a;
  // A table that is cut to a length, as of positions, either has that length or does not broadcast with it.
  if (is_capped(b, a)) return a;
  if (is_capped(a, b)) return b;
  const Bounds x = P::bounds_of(a), y = P::bounds_of(b);
  return choice(Atom::kBroadcast, a, b, {std::min(x.low, y.low), std::max(x.high, y.high)});
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

Truth equal(const Dim& a, const Dim& b) {
  if (a == b) return Truth::yes;
  return at_least(a, b) == Truth::no || at_least(b, a) == Truth::no ? Truth::no : Truth::unknown;
}

Truth at_least(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.value() >= b.value() ? Truth::yes : Truth::no;
  // Open ends arrive as the extremes of int64, which must not be subtracted.
  const Bounds x = P::bounds_of(a), y = P::bounds_of(b);
  if (x.low >= y.high) return Truth::yes;
  if (x.high < y.low) return Truth::no;
  const Dim difference = a - b;
  if (difference.lower_bound() >= 0) return Truth::yes;
  return difference.upper_bound() < 0 ? Truth::no : Truth::unknown;
}

Dims to_dims(const Shape& shape) { return {shape.begin(), shape.end()}; }

std::optional<Ints> to_ints(const Dims& dims) {
  Ints values;
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.value());
  }
  return values;
}

std::string to_string(const Dim& dim) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& factors) {
    std::string number = std::to_string(coefficient).substr(coefficient < 0);
    if (!factors.empty()) number = number == "1" ? "" : number + "*";
    const std::string sign = coefficient < 0 ? "-" : text.empty() ? "" : "+";
    text += (text.empty() ? sign : " " + sign + " ") + number + factors;
  };
  for (const Term& term : P::terms_of(dim)) {
    std::vector<std::string> factors;
    for (const auto& atom : term.factors) factors.push_back(to_string(*atom));
    append(term.coefficient, joined(factors, "*"));
  }
  if (text.empty() || P::constant_of(dim) != 0) append(P::constant_of(dim), "");
  return text;
}

std::string to_string(const Dims& dims) { return "[" + joined(dims) + "]"; }

}  // namespace treadle::core
