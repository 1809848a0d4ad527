#pragma once

#include <functional>

#include "import/tensorflow/source_node.h"
#include "ops/compose.h"

namespace treadle::core::tensorflow {

// What a converter sees: one source node, the values of its inputs, and where to build.
class Call {
 public:
  Call(Builder& builder, const SourceNode& node, const std::function<Value*(Edge)>& value_of)
      : b(builder), node(node), value_of_(value_of) {}

  Builder& b;
  const SourceNode& node;

  int count() const { return static_cast<int>(node.inputs.size()); }
  // A negative index counts from the end. Throws if there is no such input.
  Value* in(int index) const;
  Values inputs(int first, int last) const;
  Values inputs() const { return inputs(0, count()); }
  // Of an input that must be known when the model is built.
  const Tensor& constant(int index) const;
  Ints ints(int index) const;  // a few: axes, sizes or steps
  int64_t integer(int index) const;
  // The elements of an integer vector input, as int64 scalars. Those that were packed from constants are constants
  // even if the others are not.
  Values elements(int index) const;

  Edge edge(int index) const;
  Value* value(Edge edge) const { return value_of_(edge); }
  Call with(const SourceNode& other) const { return {b, other, value_of_}; }

 private:
  const std::function<Value*(Edge)>& value_of_;
};

// How to build one or more of TensorFlow's ops.
struct Converter {
  // Both lists are separated by spaces. `outputs` has TensorFlow's names for them, by which functions refer to them;
  // "name*attr" is as many outputs as that attribute says. The converter may leave off the last ones.
  Converter(std::string_view ops, Value* (*one)(Call&)) : ops(ops), one(one) {}
  Converter(std::string_view ops, Values (*many)(Call&), std::string_view outputs)
      : ops(ops), many(many), outputs(outputs) {}

  std::string_view ops;
  Value* (*one)(Call&) = nullptr;
  Values (*many)(Call&) = nullptr;
  std::string_view outputs;
};

// A family's file holds one static instance.
struct ConverterRegistration {
  ConverterRegistration(std::initializer_list<Converter> converters);
};

const Converter* find_converter(std::string_view op);  // null if the op is not supported
// The index of the first output with this name, and the number of outputs. An unknown op counts as having one.
int output_offset(const SourceNode& node, std::string_view output);
int output_count(const SourceNode& node);

// The size of an axis, which must be known when the model is built.
int64_t fixed_size(const Value* x, int64_t axis);

}  // namespace treadle::core::tensorflow
