// Float32 arithmetic runs on the vector routines, and common work on integers and bools as plain typed loops. What
// is left goes element by element through the ops' own definitions.
#include "cpu/instruction.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "ops/binary.h"

namespace treadle::core::cpu {
namespace {

using Step = lower::Elementwise::Step;
using Operands = Instruction::Operands;
using Loop = Instruction::Loop;

template <class T>
const T* as(const void* data) {
  return static_cast<const T*>(data);
}

View view_of(DType dtype, const void* data) { return {dtype, {}, const_cast<void*>(data)}; }

void vector_unary(const Instruction& self, const Operands& in, void* result, int64_t count) {
  self.routines->unary(self.step.unary, {as<float>(in[0])}, {static_cast<float*>(result)}, 1, count);
}

void vector_binary(const Instruction& self, const Operands& in, void* result, int64_t count) {
  self.routines->binary(self.step.binary, as<float>(in[0]), as<float>(in[1]), static_cast<float*>(result), count);
}

void any_unary(const Instruction& self, const Operands& in, void* result, int64_t count) {
  const View x = view_of(self.operand_dtype, in[0]), y = view_of(self.step.dtype, result);
  for (int64_t i = 0; i < count; ++i) y.set(i, evaluate(self.step.unary, x.get(i)));
}

void any_binary(const Instruction& self, const Operands& in, void* result, int64_t count) {
  const View a = view_of(self.operand_dtype, in[0]), b = view_of(self.operand_dtype, in[1]);
  const View y = view_of(self.step.dtype, result);
  for (int64_t i = 0; i < count; ++i) combine(self.step.binary, a, i, b, i, y, i);
}

void any_cast(const Instruction& self, const Operands& in, void* result, int64_t count) {
  const View x = view_of(self.operand_dtype, in[0]), y = view_of(self.step.dtype, result);
  const bool is_real = is_float(x.dtype) || is_float(y.dtype);
  for (int64_t i = 0; i < count; ++i) is_real ? y.set(i, x.get(i)) : y.set_int(i, x.get_int(i));
}

template <class From, class To, class Function = std::identity>
void map_unary(const Instruction&, const Operands& in, void* result, int64_t count) {
  const From* x = as<From>(in[0]);
  for (int64_t i = 0; i < count; ++i) static_cast<To*>(result)[i] = static_cast<To>(Function{}(x[i]));
}

template <class From, class To, class Function>
void map_binary(const Instruction&, const Operands& in, void* result, int64_t count) {
  const From *a = as<From>(in[0]), *b = as<From>(in[1]);
  for (int64_t i = 0; i < count; ++i) static_cast<To*>(result)[i] = static_cast<To>(Function{}(a[i], b[i]));
}

template <class T>
void choose(const Instruction&, const Operands& in, void* result, int64_t count) {
  const uint8_t* condition = as<uint8_t>(in[0]);
  const T *a = as<T>(in[1]), *b = as<T>(in[2]);
  for (int64_t i = 0; i < count; ++i) {
    const T yes = a[i], no = b[i];
    static_cast<T*>(result)[i] = condition[i] != 0 ? yes : no;
  }
}

struct Power {
  float operator()(float a, float b) const { return std::pow(a, b); }
};
struct Least {
  auto operator()(auto a, auto b) const { return std::min(a, b); }
};
struct Greatest {
  auto operator()(auto a, auto b) const { return std::max(a, b); }
};
struct Cube {
  float operator()(float x) const { return x * x * x; }
};
template <class To>
struct Saturating {
  To operator()(float x) const {
    constexpr To kLowest = std::numeric_limits<To>::min(), kHighest = std::numeric_limits<To>::max();
    if (x > static_cast<float>(kLowest) && x < static_cast<float>(kHighest)) [[likely]]
      return static_cast<To>(x);
    return x > 0 ? kHighest : x < 0 ? kLowest : 0;
  }
};
struct FromHalf {
  float operator()(uint16_t bits) const { return half_to_float(bits); }
};
struct ToHalf {
  uint16_t operator()(float value) const { return float_to_half(value); }
};

template <class T>
Loop comparison_loop(Binary function) {
  switch (function) {
    case Binary::Equal: return map_binary<T, bool, std::equal_to<>>;
    case Binary::Less: return map_binary<T, bool, std::less<>>;
    case Binary::LessOrEqual: return map_binary<T, bool, std::less_equal<>>;
    default: return any_binary;
  }
}

template <class T>
Loop integer_loop(Binary function) {
  using Wrapping = std::make_unsigned_t<T>;
  switch (function) {
    case Binary::Add: return map_binary<Wrapping, Wrapping, std::plus<>>;
    case Binary::Sub: return map_binary<Wrapping, Wrapping, std::minus<>>;
    case Binary::Mul: return map_binary<Wrapping, Wrapping, std::multiplies<>>;
    case Binary::Min: return map_binary<T, T, Least>;
    case Binary::Max: return map_binary<T, T, Greatest>;
    default: return comparison_loop<T>(function);
  }
}

Loop binary_loop(Binary function, DType dtype) {
  switch (dtype) {
    case DType::f32:
      if (has_vector_form(function)) return vector_binary;
      return function == Binary::Pow ? map_binary<float, float, Power> : comparison_loop<float>(function);
    case DType::i32: return integer_loop<int32_t>(function);
    case DType::i64: return integer_loop<int64_t>(function);
    case DType::boolean:
      if (function == Binary::And) return map_binary<uint8_t, uint8_t, std::bit_and<>>;
      return function == Binary::Or ? map_binary<uint8_t, uint8_t, std::bit_or<>> : any_binary;
    default: return any_binary;
  }
}

template <class From>
Loop integer_cast_loop(DType to) {
  switch (to) {
    case DType::boolean: return map_unary<From, bool>;
    case DType::f32: return map_unary<From, float>;
    case DType::i32: return map_unary<From, int32_t>;
    case DType::i64: return map_unary<From, int64_t>;
    default: return any_cast;
  }
}

Loop float_cast_loop(DType to) {
  switch (to) {
    case DType::f16: return map_unary<float, uint16_t, ToHalf>;
    case DType::u8: return map_unary<float, uint8_t, Saturating<uint8_t>>;
    case DType::i8: return map_unary<float, int8_t, Saturating<int8_t>>;
    case DType::i32: return map_unary<float, int32_t, Saturating<int32_t>>;
    case DType::i64: return map_unary<float, int64_t, Saturating<int64_t>>;
    default: return any_cast;
  }
}

Loop cast_loop(DType from, DType to) {
  switch (from) {
    case DType::boolean:
    case DType::u8: return integer_cast_loop<uint8_t>(to);
    case DType::i8: return integer_cast_loop<int8_t>(to);
    case DType::i32: return integer_cast_loop<int32_t>(to);
    case DType::i64: return integer_cast_loop<int64_t>(to);
    case DType::f16: return to == DType::f32 ? map_unary<uint16_t, float, FromHalf> : any_cast;
    case DType::f32: return float_cast_loop(to);
    default: return any_cast;
  }
}

Loop where_loop(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return choose<uint8_t>;
    case 2: return choose<uint16_t>;
    case 4: return choose<uint32_t>;
    default: return choose<uint64_t>;
  }
}

Loop loop_of(const Step& step, DType operand) {
  switch (step.kind) {
    case Step::Kind::unary:
      if (operand == DType::boolean) return map_unary<uint8_t, bool, std::logical_not<>>;
      return step.dtype == DType::f32 ? vector_unary : any_unary;
    case Step::Kind::binary: return binary_loop(step.binary, operand);
    case Step::Kind::where: return where_loop(step.dtype);
    default: return cast_loop(operand, step.dtype);
  }
}

}  // namespace

Instruction::Instruction(const Routines& routines, const lower::Elementwise& program, int index)
    : routines(&routines),
      step(program.steps[index]),
      operand_dtype(program.steps[step.operands[0]].dtype),
      loop(loop_of(step, operand_dtype)) {
  if (step.kind != Step::Kind::binary || step.binary != Binary::Pow || step.dtype != DType::f32) return;
  const Step& exponent = program.steps[step.operands[1]];
  if (exponent.kind != Step::Kind::constant) return;
  if (exponent.value == 2) {
    step.binary = Binary::Mul;
    step.operands[1] = step.operands[0];
    loop = vector_binary;
  } else if (exponent.value == 3) {
    loop = map_unary<float, float, Cube>;
  } else if (exponent.value == 0.5 || exponent.value == -0.5) {
    step.unary = {exponent.value > 0 ? Unary::Sqrt : Unary::Rsqrt};
    loop = vector_unary;
  }
}

bool has_instruction(const Node& node) {
  const std::optional<Activation> unary = as_unary(node);
  if (!unary) return as_binary(node) || node.is(op::Where) || node.is(op::Cast);
  const DType dtype = node.input(0)->dtype();
  return is_float(dtype) || (dtype == DType::boolean && unary->function == Unary::Not);
}

}  // namespace treadle::core::cpu
