#pragma once

#include "import/tensorflow/source_node.h"
#include "ir/type.h"

// Cutting a graph after ops that cannot be converted, such as those that decode images or parse examples.
namespace treadle::core::tensorflow {

// With a new symbol for each size of -1.
Type type_of(DType dtype, const std::optional<Ints>& sizes);

// What the op and its attributes say of one of its outputs; float32 if they say nothing. Throws if it is not numbers.
Type noted_type(Edge edge);

// The names, as a Converter has them, of the outputs of such an op; empty if it is not known to have several.
std::string_view unconverted_outputs(std::string_view op);

// The flags that cut the graph at the first tensors of numbers after these inputs of strings; empty if there is no
// such cut. The nodes' uses must be up to date.
std::string flags_to_cut_after(const SourceNodes& text_inputs, const Edges& outputs);

}  // namespace treadle::core::tensorflow
