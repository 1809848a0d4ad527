#pragma once

#include <string_view>
#include <vector>

#include "ir/attrs.h"
#include "ir/op_handles.h"

namespace treadle {
struct CustomOp;
}

namespace treadle::core {

class AxisMapping;
class Builder;
class Inference;
class Node;
class Operands;
class Value;

enum OpTrait : uint32_t {
  // Each output element depends on the same element of the inputs, which broadcast as in NumPy.
  kElementwise = 1U << 0,
  kCommutative = 1U << 1,
  // The output is input 0's data under another shape. It needs no kernel, not even a reference one.
  kView = 1U << 2,
  // The size of the outputs depends on the data, so kernels call Operands::allocate.
  kSizesItself = 1U << 3,
  // Reads its inputs' shapes and never their data.
  kShapeOnly = 1U << 4,
};

// Before the name of a user's op, so that no later built-in op can clash with it.
inline constexpr std::string_view kCustomPrefix = "custom:";
inline constexpr int kVariadic = 1 << 20;

template <class... Index>
constexpr uint32_t input_mask(Index... indices) {
  return ((1U << indices) | ...);
}

// Everything about one op. Printing, hashing, checking and saving work from this.
struct OpDef {
  std::string_view name;
  // Inputs from `min_inputs` on may be null or left off, except in a variadic op that does not say so.
  int min_inputs = 1;
  int max_inputs = 1;
  // Every attribute, with its default.
  Attrs attrs = {};
  uint32_t traits = 0;
  // Inputs whose values are sizes, axes or the like. They are kept on the host and are never narrowed, and they
  // are constants when the shape rule runs on concrete shapes. The rule may read the value of no other input.
  uint32_t size_inputs = 0;
  // Inputs that must be lists; all others must be tensors. Ops with regions take either.
  uint32_t list_inputs = 0;
  // Sets the type of every output, and rejects whatever the kernels could not run safely: attributes and types
  // may come from a damaged file.
  void (*infer)(Inference&) = nullptr;
  // Plain and exact: accumulates in double and shares no code with fast kernels. Null for a back end's own ops.
  void (*reference)(Operands&) = nullptr;
  // Says how each output axis depends on the inputs' axes. Without it, every axis counts as mixed.
  void (*map_axes)(AxisMapping&) = nullptr;
  // The node's outputs from simpler ops, for a back end that has no kernel for it.
  std::vector<Value*> (*decompose)(Builder&, const Node&) = nullptr;
  int regions = 0;
  // Tells apart the ops of a family that share functions.
  int code = 0;
  // Raised when the meaning changes; engine files record it.
  int version = 1;
  // Null unless the user defined the op.
  const CustomOp* custom = nullptr;

  OpHandle handle() const { return OpHandle(name); }
  bool has(OpTrait trait) const { return (traits & trait) != 0; }
  bool is_size_input(int index) const { return index < 32 && (size_inputs >> index & 1U) != 0; }
};

// A family's file holds one static instance, which makes its ops known by name.
struct OpRegistration {
  explicit OpRegistration(std::vector<OpDef> ops);
  OpRegistration(std::initializer_list<OpDef> ops);
};

// At any time, from any thread. Throws if the name is taken.
const OpDef& add_op(OpDef op);
const OpDef* find_op(std::string_view name);  // null if unknown
std::vector<const OpDef*> all_ops();          // sorted by name

}  // namespace treadle::core
