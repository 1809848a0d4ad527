#pragma once

#include <functional>
#include <span>

#include "ir/dim.h"

// Sizes as postfix code over numbered variables: the form in which they are saved, and evaluated at run time.
namespace treadle::core {

// Engine files store these numbers: append only. The first two are followed by their operand.
namespace formula_code {
enum Instruction : int64_t { kConstant, kVariable, kAdd, kMultiply, kFloorDiv, kMin, kMax, kBroadcast };
}

// Appends the code for `dim`. `variable` numbers a symbol, or declines to.  False if it declined one.
using VariableOf = std::function<std::optional<int64_t>(const Dim& symbol)>;
bool encode_formula(const Dim& dim, const VariableOf& variable, Ints& code);

// Every size that the code computes. Throws on malformed code.
Dims decode_formulas(std::span<const int64_t> code, const Dims& variables);

// The one size that trusted code computes. Does not allocate; throws on overflow.
int64_t evaluate_formula(std::span<const int64_t> code, const int64_t* variables);

}  // namespace treadle::core
