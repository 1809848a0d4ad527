#include "ir/formula.h"

#include <algorithm>
#include <array>

#include "ir/polynomial.h"

namespace treadle::core {
namespace {

using enum formula_code::Instruction;

// Each level of atoms holds at most a sum, a product and a left operand, and inference bounds their weight.
constexpr int kMaxStack = 1024;

bool encode_atom(const std::shared_ptr<const Atom>& atom, const VariableOf& variable, Ints& code) {
  if (atom->kind == Atom::kSymbol) {
    const std::optional<int64_t> number = variable(Polynomial::make({{1, {atom}}}, 0));
    code.insert(code.end(), {kVariable, number.value_or(0)});
    return number.has_value();
  }
  if (!encode_formula(atom->a, variable, code) || !encode_formula(atom->b, variable, code)) return false;
  code.push_back(kFloorDiv + (atom->kind - Atom::kFloorDiv));
  return true;
}

int64_t apply(int64_t instruction, int64_t a, int64_t b) {
  switch (instruction) {
    case kAdd: return checked_add(a, b);
    case kMultiply: return checked_multiply(a, b);
    case kFloorDiv: return floor_quotient(a, b);
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    default: return a == 1 ? b : a;
  }
}

Dim apply(int64_t instruction, const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return apply(instruction, a.value(), b.value());
  switch (instruction) {
    case kAdd: return a + b;
    case kMultiply: return a * b;
    case kFloorDiv: return b == 0 ? b : floor_div(a, b);
    case kMin: return min(a, b);
    case kMax: return max(a, b);
    default: return broadcast(a, b);
  }
}

}  // namespace

bool encode_formula(const Dim& dim, const VariableOf& variable, Ints& code) {
  const int64_t constant = Polynomial::constant_of(dim);
  bool has_sum = constant != 0 || dim.is_constant();
  if (has_sum) code.insert(code.end(), {kConstant, constant});
  for (const Term& term : Polynomial::terms_of(dim)) {
    bool has_product = term.coefficient != 1;
    if (has_product) code.insert(code.end(), {kConstant, term.coefficient});
    for (const auto& atom : term.factors) {
      if (!encode_atom(atom, variable, code)) return false;
      if (has_product) code.push_back(kMultiply);
      has_product = true;
    }
    if (has_sum) code.push_back(kAdd);
    has_sum = true;
  }
  return true;
}

Dims decode_formulas(std::span<const int64_t> code, const Dims& variables) {
  Dims stack;
  for (size_t i = 0; i < code.size(); ++i) {
    const int64_t instruction = code[i];
    if (instruction == kConstant || instruction == kVariable) {
      require(++i < code.size() && (instruction == kConstant || static_cast<size_t>(code[i]) < variables.size()),
              "a size formula has a bad operand");
      stack.push_back(instruction == kConstant ? Dim(code[i]) : variables[code[i]]);
      continue;
    }
    require(instruction >= kAdd && instruction <= kBroadcast && stack.size() >= 2, "a size formula is malformed");
    const Dim b = stack.back();
    stack.pop_back();
    stack.back() = apply(instruction, stack.back(), b);
    require(Polynomial::weight_of(stack.back()) <= kMaxStack, "a size formula is too long");
  }
  return stack;
}

int64_t evaluate_formula(std::span<const int64_t> code, const int64_t* variables) {
  std::array<int64_t, kMaxStack> stack;
  int top = -1;
  for (size_t i = 0; i < code.size(); ++i) {
    if (code[i] <= kVariable) {
      require(++top < kMaxStack, "a size formula is too long");
      stack[top] = code[i] == kConstant ? code[i + 1] : variables[code[i + 1]];
      ++i;
    } else {
      --top;
      stack[top] = apply(code[i], stack[top], stack[top + 1]);
    }
  }
  return stack[0];
}

}  // namespace treadle::core
