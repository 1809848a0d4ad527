// Sequences are the IR's lists, and an optional is a list of at most one element.

#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

Value* list_of(Builder& b, DType dtype, const Values& elements) {
  Value* list = b.op("ListNew", {b.integer(0)}, {{"dtype", dtype}});
  for (Value* element : elements) list = b.op("ListInsert", {list, element});
  return list;
}

Values split_to_sequence(Builder& b, SourceNode& n) {
  const int64_t axis = n.integer("axis", 0);
  Value* sizes = n.optional(1) ? n.in(1) : b.integer(1);
  // The standard ignores keepdims if there are sizes, but PyTorch's unbind gives a size of 1 and relies on it.
  if (!n.flag("keepdims", true) && sizes->type.contents == Dims{1} && sizes->rank() == 0)
    return {b.op("ListFromTensor", {move_axis(b, n.in(0), axis, 0)})};
  return {b.op("ListSplit", {n.in(0), sizes}, {{"axis", axis}})};
}

Values concat_from_sequence(Builder& b, SourceNode& n) {
  const int64_t axis = n.integer("axis");
  return {n.flag("new_axis") ? move_axis(b, b.op("ListStack", {n.in(0)}), 0, axis)
                             : b.op("ListConcat", {n.in(0)}, {{"axis", axis}})};
}

Values optional(Builder& b, SourceNode& n) {
  return {n.optional(0) ? list_of(b, n.in(0)->dtype(), {n.in(0)}) : list_of(b, n.tensor_type("type"), {})};
}

// The ops that read an optional also take a tensor or a sequence, which is always there.
Values has_element(Builder& b, SourceNode& n) {
  if (n.is_optional(0)) return {less(b, b.integer(0), b.op("ListLength", {n.in(0)}))};
  return {b.scalar(DType::boolean, n.optional(0) ? 1 : 0)};
}

Values get_element(Builder& b, SourceNode& n) {
  return {n.is_optional(0) ? b.op("ListGet", {n.in(0), b.integer(0)}) : n.in(0)};
}

constexpr OpEntry kEntries[] = {
    {"ConcatFromSequence", concat_from_sequence},
    {"Optional", optional, "Only of a tensor"},
    {"OptionalGetElement", get_element},
    {"OptionalHasElement", has_element},
    {"SequenceAt", [](Builder& b, SourceNode& n) { return Values{b.op("ListGet", {n.in(0), n.in(1)})}; }},
    {"SequenceConstruct", [](Builder& b, SourceNode& n) { return Values{list_of(b, n.in(0)->dtype(), n.inputs())}; }},
    {"SequenceEmpty",
     [](Builder& b, SourceNode& n) { return Values{list_of(b, element_type(n.integer("dtype", 1)).dtype, {})}; }},
    {"SequenceErase", [](Builder& b, SourceNode& n) { return Values{b.op("ListErase", {n.in(0), n.optional(1)})}; }},
    {"SequenceInsert",
     [](Builder& b, SourceNode& n) { return Values{b.op("ListInsert", {n.in(0), n.in(1), n.optional(2)})}; }},
    {"SequenceLength", [](Builder& b, SourceNode& n) { return Values{b.op("ListLength", {n.in(0)})}; }},
    {"SplitToSequence", split_to_sequence},
};
const OpFamily kFamily("Sequences and optionals", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
