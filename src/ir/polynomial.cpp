#include "ir/polynomial.h"

#include <algorithm>
#include <atomic>

namespace treadle::core {
namespace {

// Inference gives a size a symbol of its own long before this, so only one absurd node can get here.
constexpr int64_t kMaxWeight = 1 << 14;
constexpr int64_t kUnbounded = Bounds::kUnbounded;
constexpr const char* kOverflow = "a size overflows 64 bits";

std::atomic<int64_t> symbol_count{0};

int64_t saturate(__int128 value) { return static_cast<int64_t>(std::clamp<__int128>(value, -kUnbounded, kUnbounded)); }

Bounds operator+(Bounds a, Bounds b) {
  return {std::min(a.low, b.low) <= -kUnbounded ? -kUnbounded : saturate(__int128{a.low} + b.low),
          std::max(a.high, b.high) == kUnbounded ? kUnbounded : saturate(__int128{a.high} + b.high)};
}

template <class T>
int order(T a, T b) {
  return (a > b) - (a < b);
}

int compare_atoms(const Atom& x, const Atom& y) {
  if (&x == &y) return 0;
  if (x.kind != y.kind) return order(x.kind, y.kind);
  if (x.kind == Atom::kSymbol) return order(x.id, y.id);
  const int first = Polynomial::compare(x.a, y.a);
  return first != 0 ? first : Polynomial::compare(x.b, y.b);
}

int compare_factors(const Term& x, const Term& y) {
  if (x.factors.size() != y.factors.size()) return order(y.factors.size(), x.factors.size());
  for (size_t i = 0; i < x.factors.size(); ++i)
    if (const int result = compare_atoms(*x.factors[i], *y.factors[i])) return result;
  return 0;
}

void append_scaled(std::vector<Term>& terms, const Dim& dim, int64_t scale) {
  for (const Term& term : Polynomial::terms_of(dim))
    terms.push_back({checked_multiply(term.coefficient, scale), term.factors});
}

void collect_symbols(const Dim& dim, Dims& found) {
  for (const Term& term : Polynomial::terms_of(dim)) {
    for (const auto& atom : term.factors) {
      collect_symbols(atom->a, found);
      collect_symbols(atom->b, found);
      const auto is_same = [&](const Dim& symbol) { return symbol.symbol_id() == atom->id; };
      if (atom->kind == Atom::kSymbol && std::none_of(found.begin(), found.end(), is_same))
        found.push_back(Polynomial::make({{1, {atom}}}, 0));
    }
  }
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) throw Error(kOverflow);
  return a;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) throw Error(kOverflow);
  return a;
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return checked_multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

Bounds operator*(Bounds a, Bounds b) {
  const auto [low, high] = std::minmax(
      {__int128{a.low} * b.low, __int128{a.low} * b.high, __int128{a.high} * b.low, __int128{a.high} * b.high});
  return {saturate(low), saturate(high)};
}

Dim Polynomial::make(std::vector<Term> terms, int64_t constant) {
  std::sort(terms.begin(), terms.end(), [](const Term& x, const Term& y) { return compare_factors(x, y) < 0; });
  Polynomial sum;
  for (Term& term : terms) {
    if (!sum.terms.empty() && compare_factors(sum.terms.back(), term) == 0)
      sum.terms.back().coefficient = checked_add(sum.terms.back().coefficient, term.coefficient);
    else
      sum.terms.push_back(std::move(term));
    if (sum.terms.back().coefficient == 0) sum.terms.pop_back();
  }
  for (const Term& term : sum.terms) {
    Bounds bounds{term.coefficient, term.coefficient};
    for (const auto& atom : term.factors) {
      bounds = bounds * atom->bounds;
      sum.weight += 1 + weight_of(atom->a) + weight_of(atom->b);
    }
    sum.bounds = sum.bounds + bounds;
  }
  require(sum.weight <= kMaxWeight, "a size expression has more than {} parts", kMaxWeight);
  Dim dim(constant);
  if (!sum.terms.empty()) dim.terms_ = std::make_shared<const Polynomial>(std::move(sum));
  return dim;
}

Dim Polynomial::make(Atom atom) { return make({{1, {std::make_shared<const Atom>(std::move(atom))}}}, 0); }

Dim Polynomial::with_constant(Dim dim, int64_t constant) {
  dim.constant_ = constant;
  return dim;
}

const Atom* Polynomial::atom_of(const Dim& dim) {
  const auto terms = terms_of(dim);
  return dim.constant_ == 0 && terms.size() == 1 && terms[0].coefficient == 1 ? terms[0].single() : nullptr;
}

Bounds Polynomial::bounds_of(const Dim& dim) {
  const Bounds constant{dim.constant_, dim.constant_};
  return dim.terms_ ? dim.terms_->bounds + constant : constant;
}

int Polynomial::compare(const Dim& a, const Dim& b) {
  if (a.terms_ != b.terms_) {
    const auto x = terms_of(a), y = terms_of(b);
    if (x.size() != y.size()) return order(x.size(), y.size());
    for (size_t i = 0; i < x.size(); ++i) {
      if (const int result = compare_factors(x[i], y[i])) return result;
      if (x[i].coefficient != y[i].coefficient) return order(x[i].coefficient, y[i].coefficient);
    }
  }
  return order(a.constant_, b.constant_);
}

Dim Dim::symbol(std::string name) {
  return Polynomial::make(Atom{.id = symbol_count++, .name = std::move(name), .bounds = {0, kMaxDimension}});
}

int64_t Dim::next_symbol_id() { return symbol_count; }

int64_t Dim::value() const {
  require(is_constant(), "the size {} must be a constant here; fix it with --shape", *this);
  return constant_;
}

std::optional<int64_t> Dim::symbol_id() const {
  const Atom* atom = Polynomial::atom_of(*this);
  return atom && atom->kind == Atom::kSymbol ? std::optional(atom->id) : std::nullopt;
}

Dims Dim::symbols() const {
  Dims found;
  collect_symbols(*this, found);
  return found;
}

bool Dim::operator==(const Dim& other) const {
  return constant_ == other.constant_ && Polynomial::compare(*this, other) == 0;
}

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t constant = checked_add(Polynomial::constant_of(a), Polynomial::constant_of(b));
  if (a.is_constant() || b.is_constant()) return Polynomial::with_constant(a.is_constant() ? b : a, constant);
  std::vector<Term> terms;
  append_scaled(terms, a, 1);
  append_scaled(terms, b, 1);
  return Polynomial::make(std::move(terms), constant);
}

Dim operator-(const Dim& a) { return a * -1; }

Dim operator-(const Dim& a, const Dim& b) { return a == b ? Dim(0) : a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  const int64_t ca = Polynomial::constant_of(a), cb = Polynomial::constant_of(b);
  if (a.is_constant() && b.is_constant()) return checked_multiply(ca, cb);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const auto xs = Polynomial::terms_of(a), ys = Polynomial::terms_of(b);
  require(xs.size() * ys.size() <= kMaxWeight, "a size expression has more than {} parts", kMaxWeight);
  std::vector<Term> terms;
  append_scaled(terms, a, cb);
  append_scaled(terms, b, ca);
  for (const Term& x : xs) {
    for (const Term& y : ys) {
      Term& term = terms.emplace_back(Term{checked_multiply(x.coefficient, y.coefficient), {}});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors),
                 [](const auto& p, const auto& q) { return compare_atoms(*p, *q) < 0; });
    }
  }
  return Polynomial::make(std::move(terms), checked_multiply(ca, cb));
}

}  // namespace treadle::core
