// The elementwise ops of two operands. Integer arithmetic is exact, and wraps.

#include "ops/binary.h"

#include <algorithm>
#include <cmath>

#include "ir/operands.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

// Holds every int64 and uint64, so that one function serves both.
__extension__ using Wide = __int128;
using Symbolic = std::optional<Dim>;

enum Property : uint8_t { kCommutes = 1, kTakesBool = 2, kGivesBool = 4 };

// A function that is null is not defined for that kind of operand.
struct BinaryFunction {
  std::string_view name;
  double (*real)(double, double);
  Wide (*integer)(Wide, Wide);
  Symbolic (*symbolic)(const Dim&, const Dim&) = nullptr;
  int properties = 0;
};

Wide wrapped_product(Wide a, Wide b) {
  const uint64_t low_bits = static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
  return low_bits;
}

Wide floor_remainder(Wide a, Wide b) {
  const Wide rest = b == 0 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double floor_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Wide power(Wide base, Wide exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  Wide result = 1;
  for (Wide rest = exponent < 0 ? -exponent : exponent; rest != 0; rest /= 2, base = wrapped_product(base, base))
    if (rest % 2 != 0) result = wrapped_product(result, base);
  return result;
}

// For a divisor that is not negative.
Symbolic floor_quotient(const Dim& a, const Dim& b) {
  return b.lower_bound() >= 0 ? Symbolic(floor_div(a, b)) : std::nullopt;
}

Symbolic truncated_quotient(const Dim& a, const Dim& b) {
  if (b.lower_bound() < 0) return std::nullopt;
  return a.lower_bound() >= 0 ? floor_div(a, b) : floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

template <Symbolic (*kQuotient)(const Dim&, const Dim&)>
Symbolic remainder_of(const Dim& a, const Dim& b) {
  return b.lower_bound() > 0 ? Symbolic(a - *kQuotient(a, b) * b) : std::nullopt;
}

Symbolic proved(Truth truth) { return truth == Truth::unknown ? std::nullopt : Symbolic(truth == Truth::yes); }

Symbolic if_flags(const Dim& a, const Dim& b, const Dim& result) {
  const auto is_flag = [](const Dim& dim) { return dim.lower_bound() >= 0 && dim.upper_bound() <= 1; };
  return is_flag(a) && is_flag(b) ? Symbolic(result) : std::nullopt;
}

using D = const Dim&;

// In the order of the enum.
constexpr BinaryFunction kFunctions[] = {
    {"Add", [](double a, double b) { return a + b; }, [](Wide a, Wide b) { return a + b; },
     [](D a, D b) -> Symbolic { return a + b; }, kCommutes},
    {"Sub", [](double a, double b) { return a - b; }, [](Wide a, Wide b) { return a - b; },
     [](D a, D b) -> Symbolic { return a - b; }},
    {"Mul", [](double a, double b) { return a * b; }, wrapped_product, [](D a, D b) -> Symbolic { return a * b; },
     kCommutes},
    {"Div", [](double a, double b) { return a / b; }, [](Wide a, Wide b) { return b == 0 ? 0 : a / b; },
     truncated_quotient},
    {"FloorDiv", [](double a, double b) { return std::floor(a / b); },
     [](Wide a, Wide b) { return b == 0 ? 0 : (a - floor_remainder(a, b)) / b; }, floor_quotient},
    {"Mod", floor_remainder, floor_remainder, remainder_of<floor_quotient>},
    {"Fmod", [](double a, double b) { return std::fmod(a, b); }, [](Wide a, Wide b) { return b == 0 ? 0 : a % b; },
     remainder_of<truncated_quotient>},
    {"Pow", [](double a, double b) { return std::pow(a, b); }, power},
    {"Min", [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); },
     [](Wide a, Wide b) { return std::min(a, b); }, [](D a, D b) -> Symbolic { return min(a, b); },
     kCommutes | kTakesBool},
    {"Max", [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); },
     [](Wide a, Wide b) { return std::max(a, b); }, [](D a, D b) -> Symbolic { return max(a, b); },
     kCommutes | kTakesBool},
    {"PRelu", [](double a, double b) { return a < 0 ? a * b : a; },
     [](Wide a, Wide b) { return a < 0 ? wrapped_product(a, b) : a; }},
    {"Atan2", [](double a, double b) { return std::atan2(a, b); }, nullptr},
    {"And", nullptr, [](Wide a, Wide b) { return a & b; }, [](D a, D b) { return if_flags(a, b, min(a, b)); },
     kCommutes | kTakesBool},
    {"Or", nullptr, [](Wide a, Wide b) { return a | b; }, [](D a, D b) { return if_flags(a, b, max(a, b)); },
     kCommutes | kTakesBool},
    {"Xor", nullptr, [](Wide a, Wide b) { return a ^ b; }, [](D a, D b) { return if_flags(a, b, max(a - b, b - a)); },
     kCommutes | kTakesBool},
    {"ShiftLeft", nullptr, [](Wide a, Wide b) { return b < 0 || b >= 64 ? 0 : a << b; }},
    {"ShiftRight", nullptr, [](Wide a, Wide b) { return a >> (b < 0 || b >= 64 ? 64 : b); }},
    {"Equal", [](double a, double b) -> double { return a == b; }, [](Wide a, Wide b) -> Wide { return a == b; },
     [](D a, D b) { return proved(equal(a, b)); }, kCommutes | kTakesBool | kGivesBool},
    {"Less", [](double a, double b) -> double { return a < b; }, [](Wide a, Wide b) -> Wide { return a < b; },
     [](D a, D b) { return proved(at_least(b, a + 1)); }, kTakesBool | kGivesBool},
    {"LessOrEqual", [](double a, double b) -> double { return a <= b; }, [](Wide a, Wide b) -> Wide { return a <= b; },
     [](D a, D b) { return proved(at_least(b, a)); }, kTakesBool | kGivesBool},
};
static_assert(std::size(kFunctions) == static_cast<size_t>(Binary::LessOrEqual) + 1);

bool accepts(const BinaryFunction& function, DType dtype) {
  if (dtype == DType::boolean) return (function.properties & kTakesBool) != 0;
  return is_float(dtype) ? function.real != nullptr : function.integer != nullptr;
}

void infer_binary(Inference& in) {
  const BinaryFunction& function = kFunctions[in.node().op().code];
  in.require_same_dtype(0, 1);
  require(accepts(function, in.dtype(0)), "{} is not defined for {}", function.name, in.dtype(0));
  Type result = broadcast_type(in, (function.properties & kGivesBool) != 0 ? DType::boolean : in.dtype(0));
  const std::optional<Dims> a = broadcast_contents(in.in(0), result), b = broadcast_contents(in.in(1), result);
  // A uint64 past the range of int64 would look negative.
  if (a && b && function.symbolic && in.dtype(0) != DType::u64)
    set_contents(result, [&](int64_t i) { return function.symbolic((*a)[i], (*b)[i]); });
  in.set(std::move(result));
}

Wide load_wide(const View& view, int64_t index) {
  return view.dtype == DType::u64 ? Wide{view.as<uint64_t>()[index]} : Wide{view.get_int(index)};
}

inline void apply(const BinaryFunction& function, const View& a, int64_t i, const View& b, int64_t j,
                  const View& result, int64_t k) {
  if (is_float(a.dtype))
    store(result, k, function.real(load(a, i), load(b, j)));
  else
    result.set_int(k, static_cast<int64_t>(function.integer(load_wide(a, i), load_wide(b, j))));
}

void run_binary(Operands& op) {
  const BinaryFunction& function = kFunctions[op.node().op().code];
  const View &a = op.in(0), &b = op.in(1), &y = op.out();
  for (RowWalk row(y.shape, {a.shape.broadcast_strides(y.rank()), b.shape.broadcast_strides(y.rank())}); row;
       row.next())
    for (int64_t i = 0; i < row.length(); ++i) apply(function, a, row.at(0, i), b, row.at(1, i), y, row.start() + i);
}

std::vector<OpDef> binary_ops() {
  std::vector<OpDef> ops;
  for (const BinaryFunction& function : kFunctions)
    ops.push_back({.name = function.name,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .traits = kElementwise | ((function.properties & kCommutes) != 0 ? kCommutative : 0U),
                   .infer = infer_binary,
                   .reference = run_binary,
                   .code = static_cast<int>(ops.size())});
  return ops;
}

const OpRegistration kRegistration(binary_ops());

}  // namespace

std::string_view op_name(Binary function) { return kFunctions[static_cast<int>(function)].name; }

std::optional<Binary> as_binary(const Node& node) {
  if (node.op().infer != infer_binary) return std::nullopt;
  return static_cast<Binary>(node.op().code);
}

void combine(Binary function, const View& a, int64_t i, const View& b, int64_t j, const View& result, int64_t k) {
  apply(kFunctions[static_cast<int>(function)], a, i, b, j, result, k);
}

}  // namespace treadle::core
