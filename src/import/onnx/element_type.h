#pragma once

#include <cstdint>
#include <string_view>

#include "base/dtype.h"

namespace treadle::core::onnx {

// One of ONNX's element types. Those that Treadle has no dtype for (int4, the float8 family...) are "narrow": their
// values are held exactly in a wider dtype.
struct ElementType {
  // Which codes of a narrow float are not numbers.
  enum class Specials : uint8_t { none, ieee, all_ones_is_nan, negative_zero_is_nan };

  int number;
  std::string_view name;
  DType dtype;
  int narrow_bits = 0;
  // Of a narrow float.
  int mantissa_bits = 0, exponent_bias = 0;
  Specials specials = Specials::none;

  bool is_narrow() const { return narrow_bits != 0; }
  // The value of a narrow type's bit pattern.
  double decode(unsigned code) const;
  // The finite range of a narrow type or an integer.
  double lowest() const;
  double highest() const;
};

const ElementType& element_type(int64_t number);  // throws on strings, complex numbers and unknown numbers
const ElementType& element_type(DType dtype);

}  // namespace treadle::core::onnx
